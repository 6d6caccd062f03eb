"""What NumPy lacks, or does otherwise than compiled code."""

import math

import numpy as np

from milliner.dialects.es.types import Array
from milliner.dialects.scalar_type import ScalarType


def is_float(x: Array) -> bool:
    return x.dtype.kind not in "biu"  # NumPy does not count bfloat16 among its floats.


def wide(x: Array) -> Array:
    """Floats as float64, so that a long computation rounds only once."""
    return x.astype(np.float64, copy=False) if is_float(x) else x


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def mean(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """Unlike `np.mean`, gives NaN for no elements without a warning."""
    return np.asarray(x.sum(axes, keepdims=keepdims) / math.prod(x.shape[axis] for axis in axes))


def extremes(dtype: ScalarType) -> tuple[float, float]:
    """The least and the greatest value of a type."""
    if dtype.is_float:
        return -math.inf, math.inf
    if dtype is ScalarType.bool:
        return False, True
    limits = np.iinfo(dtype.numpy)
    return limits.min, limits.max


def cast(x: Array, dtype: ScalarType) -> Array:
    if not is_float(x) or dtype.is_float or dtype is ScalarType.bool:
        return x.astype(dtype.numpy)
    low, high = extremes(dtype)
    x = wide(x)
    too_high, too_low = x >= float(high + 1), x < float(low)
    result = np.where(too_high | too_low | np.isnan(x), 0, x).astype(dtype.numpy)
    result[too_high], result[too_low] = high, low
    return result
