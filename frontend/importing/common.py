"""Small pieces that several operators are made of."""

import math
from collections.abc import Sequence

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import broadcasting, ops, shapes
from milliner.dialects.es.conditions import demand
from milliner.dialects.es.functions import emitter_of
from milliner.dialects.es.slicing import Span, window_of
from milliner.dialects.es.tensor import Builder
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import (
    Dim,
    Size,
)
from milliner.es import Tensor

MAX_KNOWN_ELEMENTS = 2**24


def counting(count: int) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    """0, 1, 2 and so on."""
    if count > MAX_KNOWN_ELEMENTS:
        raise UnsupportedError(f"a table of {count} indices is past the limit of 2**24")
    return np.arange(count, dtype=np.int64)


def iota(builder: Builder, count: Dim) -> Tensor:
    """0, 1, 2 and so on. A long one of fixed size is the sum of two short tables."""
    if isinstance(count, Size):
        return builder.arange(count)
    if count <= MAX_KNOWN_ELEMENTS:
        return builder.constant(counting(count))
    digits = builder.constant(counting(base := math.isqrt(count) + 1))
    return (digits[:, None] * base + digits).reshape(-1)[:count]


def table(x: Tensor) -> Tensor:
    """`x` as one constant, if it is known."""
    return x if (array := x.known_value()) is None else x.builder.constant(array)


def accumulated(x: Tensor, axis: int, reduction: str = "add") -> Tensor:
    return x.emitter.apply(ops.Accumulate, x=x, axis=axis, reduction=reduction)


def require(like: Tensor, message: str, *conditions: Dim) -> None:
    """None of `conditions` may be negative. Those that depend on open sizes wait for the call."""
    with like.emitter.checking():
        demand(lambda: message, *conditions)


def require_shape(x: Tensor, shape: Sequence[Dim], message: str) -> None:
    with x.emitter.checking():
        shapes.alike(lambda: message, x.shape, tuple(shape))


def shaped(x: Tensor, shape: Sequence[Dim], message: str) -> Tensor:
    """`x`, which must turn out to have `shape`, under those formulas."""
    require_shape(x, shape, message)
    return x if x.shape == tuple(shape) else es.Slice(x, [0] * x.ndim, shape, [1] * x.ndim)


def common_shape(like: Tensor, *given: shapes.Shape) -> shapes.Shape:
    """The shape to which all of `given` must broadcast."""
    with (emitter := emitter_of("broadcast", like)).checking():
        return broadcasting.common_shape(emitter.knowledge, *given)


def positions(like: Tensor, axis: int) -> Tensor:
    """Each element's position along `axis`, in a shape that broadcasts to `like`."""
    size = like.shape[axis]
    shape = shapes.resized((1,) * like.ndim, axis % like.ndim, size)
    return iota(like.builder, size).reshape(shape)


def filled(like: Tensor, shape: shapes.Shape, value: float = 0) -> Tensor:
    return es.Expand(like.builder.constant(value, like.dtype), shape)


def along(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * axis, part)]


def window(x: Tensor, spans: Sequence[Span]) -> Tensor:
    """A span of each axis. Unlike `x[a:b]` it does not clamp, so open sizes stay simple."""
    taken = window_of(spans)
    return x if taken == window_of([Span(0, size) for size in x.shape]) else es.Slice(x, *taken)


def cut(x: Tensor, axis: int, start: Dim, size: Dim) -> Tensor:
    return window(
        x, [Span(*(start, size) if at == axis else (0, n)) for at, n in enumerate(x.shape)]
    )


def padded_along(x: Tensor, axis: int, before: Dim, after: Dim) -> Tensor:
    ends = [shapes.resized((0,) * x.ndim, axis, count) for count in (before, after)]
    return es.Pad(x, ends[0], ends[1]) if (before, after) != (0, 0) else x


def padded_with(value: Tensor, x: Tensor, begins: list[Dim], ends: list[Dim]) -> Tensor:
    if set(begins + ends) <= {0}:
        return x
    if (known := value.known_value()) is not None and float(known) == known.item():
        return es.Pad(x, begins, ends, float(known))
    return es.Where(
        es.Pad(es.Expand(x.builder.constant(True), x.shape), begins, ends),
        es.Pad(x, begins, ends),
        value,
    )


def precise(x: Tensor) -> Tensor:
    """`x` in a float type that is wide enough for the steps of a formula."""
    if not x.dtype.is_float:
        return x.astype(ScalarType.float64)
    return x.astype(ScalarType.float32) if x.dtype.bytes < 4 else x


def with_rank(x: Tensor, least: int, most: int = shapes.MAX_RANK) -> Tensor:
    if not least <= x.ndim <= most:
        raise InputError(f"it cannot take a tensor of shape {list(x.shape)}")
    return x


def channels_first(x: Tensor) -> Tensor:
    return x.transpose(0, with_rank(x, 3).ndim - 1, *range(1, x.ndim - 1))


def channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.ndim), 1)


def expm1(x: Tensor) -> Tensor:
    half = es.Tanh(x * 0.5)
    return es.Where(abs(x) < 0.5, 2 * half / (1 - half), es.Exp(x) - 1)


def log1p(x: Tensor) -> Tensor:
    """The logarithm of the rounded sum, corrected by what the rounding changed."""
    total = x + 1
    corrected = es.Where(total == 1, x, es.Log(total) * (x / (total - 1)))
    return es.Where(x < 1, corrected, es.Log(total))
