"""ONNX's operators, each in a few lines of `es`. One with a function body needs none."""

from milliner.onnx.node import CONVERTERS
from milliner.onnx.operators import (
    activations,
    arithmetic,
    constants,
    control,
    einsum,
    filtering,
    indexing,
    layers,
    recurrent,
    reductions,
    regions,
    reshaping,
    resize,
    sampling,
    windows,
)

__all__ = [
    "CONVERTERS",
    "activations",
    "arithmetic",
    "constants",
    "control",
    "einsum",
    "filtering",
    "indexing",
    "layers",
    "recurrent",
    "reductions",
    "regions",
    "reshaping",
    "resize",
    "sampling",
    "windows",
]
