"""An import path that programs written for Accera use."""

from milliner.dialects.nest.language.enums import AUTO, inf, k_dynamic_size

__all__ = ["AUTO", "inf", "k_dynamic_size"]
