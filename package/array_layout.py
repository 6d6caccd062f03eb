"""Copying values into the element types and strides that a function's arguments have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from milliner.package.manifest import Argument


def in_type(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A number takes the type of its input, and float32 may stand in for a 16-bit float."""
    is_narrow = dtype.name in ("float16", "bfloat16")
    is_number = array.ndim == 0 and np.can_cast(
        array.dtype, float if is_narrow else dtype, "same_kind"
    )
    return array.astype(dtype) if is_number or (is_narrow and array.dtype == np.float32) else array


def laid_out(argument: Argument, value: Any) -> Any:
    """A file has no say in an array's strides, and a number none in its type."""
    array: NDArray[Any] = np.asarray(value)
    if argument.pointers == 0:
        return array[()]
    array = in_type(array, argument.dtype)
    if argument.strides is None or array.ndim != len(argument.strides) or not array.size:
        return np.array(array, order="F" if argument.column_major else "C")
    reaches = [(n - 1) * step for n, step in zip(array.shape, argument.strides, strict=True)]
    storage = np.zeros(1 + sum(map(abs, reaches)), array.dtype)
    first = -sum(reach for reach in reaches if reach < 0)
    strides = [step * array.itemsize for step in argument.strides]
    copy = np.lib.stride_tricks.as_strided(storage[first:], array.shape, strides)
    copy[...] = array
    return copy
