"""What a generated Python module imports. Modules that exist depend on these names."""

from collections.abc import Callable
from dataclasses import replace
from inspect import getdoc
from typing import Any, TypeVar, cast

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.custom.operators import Operator
from milliner.dialects.es.prototypes.model import REQUIRED
from milliner.dialects.es.prototypes.parser import parse_prototype

__all__ = ["REQUIRED", "declared", "require_format"]

FORMAT = 1

_F = TypeVar("_F", bound=Callable[..., Any])


def require_format(version: int) -> None:
    if version > FORMAT:
        raise UnsupportedError("this module needs a newer Milliner: upgrade, or generate it again")


def declared(prototype: str, outputs: type | None = None) -> Callable[[_F], _F]:
    """Put the operator in the place of a function, which is there for editors to read."""

    def declare(function: _F) -> _F:
        made = Operator(replace(parse_prototype(prototype), doc=getdoc(function) or ""), outputs)
        made.__module__ = function.__module__
        return cast(_F, made)

    return declare
