"""Small pieces that several operators are made of."""

import math

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.es.tensor import Builder
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.onnx.node import MAX_KNOWN_ELEMENTS


def counting(count: int) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    """0, 1, 2 and so on."""
    if count > MAX_KNOWN_ELEMENTS:
        raise UnsupportedError(f"a table of {count} indices is past the limit of 2**24")
    return np.arange(count, dtype=np.int64)


def iota(builder: Builder, count: int) -> Tensor:
    """0, 1, 2 and so on. A long one is the sum of two short tables."""
    if count <= MAX_KNOWN_ELEMENTS:
        return builder.constant(counting(count))
    digits = builder.constant(counting(base := math.isqrt(count) + 1))
    return (digits[:, None] * base + digits).reshape(-1)[:count]


def positions(like: Tensor, axis: int) -> Tensor:
    """Each element's position along `axis`, in a shape that broadcasts to `like`."""
    size = like.shape[axis]
    shape = shapes.resized((1,) * like.ndim, axis % like.ndim, size)
    return iota(like.builder, size).reshape(shape)


def filled(like: Tensor, shape: shapes.Shape, value: float = 0) -> Tensor:
    return es.Expand(like.builder.constant(value, like.dtype), shape)


def along(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * axis, part)]


def padded_along(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    ends = [shapes.resized((0,) * x.ndim, axis, count) for count in (before, after)]
    return es.Pad(x, ends[0], ends[1]) if before or after else x


def precise(x: Tensor) -> Tensor:
    """`x` in a float type that is wide enough for the steps of a formula."""
    if not x.dtype.is_float:
        return x.astype(ScalarType.float64)
    return x.astype(ScalarType.float32) if x.dtype.bytes < 4 else x


def with_rank(x: Tensor, least: int, most: int = shapes.MAX_RANK) -> Tensor:
    if not least <= x.ndim <= most:
        raise InputError(f"it cannot take a tensor of shape {list(x.shape)}")
    return x


def expm1(x: Tensor) -> Tensor:
    half = es.Tanh(x * 0.5)
    return es.Where(abs(x) < 0.5, 2 * half / (1 - half), es.Exp(x) - 1)


def log1p(x: Tensor) -> Tensor:
    """The logarithm of the rounded sum, corrected by what the rounding changed."""
    total = x + 1
    corrected = es.Where(total == 1, x, es.Log(total) * (x / (total - 1)))
    return es.Where(x < 1, corrected, es.Log(total))
