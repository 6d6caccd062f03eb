"""Core ATen, and the layers that are worth keeping whole, each in a few lines of `es`."""

from milliner.pytorch.call import CONVERTERS
from milliner.pytorch.operators import (
    arithmetic,
    constants,
    control,
    indexing,
    layers,
    reductions,
    reshaping,
    windows,
)

__all__ = [
    "CONVERTERS",
    "arithmetic",
    "constants",
    "control",
    "indexing",
    "layers",
    "reductions",
    "reshaping",
    "windows",
]
