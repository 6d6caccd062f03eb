"""The loop-nest language: Python that is traced into the `nest` dialect."""

from milliner.dialects.nest.language.definition import define
from milliner.dialects.nest.language.function import Function

__all__ = ["Function", "define"]
