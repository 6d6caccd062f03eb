"""Padding, and the ops that slide a window over images of shape [N, C, *spatial]."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from mlir.ir import Value

from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics, shapes
from milliner.dialects.es.numerics import wide
from milliner.dialects.es.ops.base import TensorOp, family
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import NUMBERS, TENSOR, Array, dtype_of, rank_of, shape_of
from milliner.dialects.kit import op, operand
from milliner.dialects.size import Dim


@op("es")
class Pad(TensorOp):
    """Put `before[i]` and `after[i]` elements equal to `value` at the ends of each axis `i`."""

    x: Value = operand(TENSOR)
    before: Sequence[Dim]
    after: Sequence[Dim]
    value: float = 0.0

    def check(self) -> None:
        dtype = dtype_of(self.x)
        least, greatest = numerics.extremes(dtype)
        if not dtype.is_float and (not least <= self.value <= greatest or self.value % 1):
            raise InputError(f"{self.value} is not a value of {dtype.name}")

    def result_shape(self) -> Shape:
        return shapes.pad(shape_of(self.x), self.before, self.after)

    def evaluate(self, x: Array) -> Array:
        return _padded(x, shapes.fixed(self.before), shapes.fixed(self.after), self.value)


@op("es")
class Conv(TensorOp):
    """Correlate the image `x`, padded with zeros, with the filters `w`, [M, C / group, *window].

    `pads` lists the begins of the spatial axes, then their ends. Left out, pads are 0, and strides
    and dilations 1.
    """

    TAKES = NUMBERS

    x: Value = operand(TENSOR)
    w: Value = operand(TENSOR)
    strides: Sequence[int] = ()
    dilations: Sequence[int] = ()
    pads: Sequence[int] = ()
    group: int = 1

    def normalise(self) -> None:
        ones = (1,) * (rank_of(self.x) - 2)
        self.strides, self.dilations = self.strides or ones, self.dilations or ones
        self.pads = self.pads or (0, 0) * len(ones)

    def result_shape(self) -> Shape:
        x, w = shape_of(self.x), shape_of(self.w)
        return shapes.conv(x, w, self.strides, self.dilations, self.pads, self.group)

    def evaluate(self, x: Array, w: Array) -> Any:
        filters, channels, *window = w.shape
        settings = self.strides, self.dilations, self.pads, self.group
        shape = shapes.fixed(shapes.conv(x.shape, w.shape, *settings))
        x = _padded(wide(x), *shapes.image_pads(self.pads), 0)
        w = wide(w).reshape(self.group, filters // self.group, channels, np.prod(window))
        grouped = shape[0], self.group, channels, np.prod(shape[2:])
        taps = enumerate(_taps(x, window, self.strides, self.dilations))
        return reduce(np.add, (w[..., at] @ tap.reshape(grouped) for at, tap in taps)).reshape(
            shape
        )


@family
class Pool(TensorOp):
    """Combines the elements of each `window`, channel by channel. A `Pad` supplies any padding."""

    TAKES = NUMBERS

    x: Value = operand(TENSOR)
    window: Sequence[int]
    strides: Sequence[int] = ()
    dilations: Sequence[int] = ()

    def normalise(self) -> None:
        ones = (1,) * len(self.window)
        self.strides, self.dilations = self.strides or ones, self.dilations or ones

    def result_shape(self) -> Shape:
        return shapes.pool(shape_of(self.x), self.window, self.strides, self.dilations)


@op("es")
class MaxPool(Pool):
    """The greatest in each `window` of an image, or NaN if any is. Steps are 1 if left out."""

    def evaluate(self, x: Array) -> Any:
        return reduce(np.maximum, _taps(x, self.window, self.strides, self.dilations))


@op("es")
class SumPool(Pool):
    """The sum of each `window` of an image. Steps are 1 if left out."""

    def evaluate(self, x: Array) -> Any:
        return reduce(np.add, _taps(wide(x), self.window, self.strides, self.dilations))


def _padded(x: Array, before: Sequence[int], after: Sequence[int], value: float) -> Array:
    result = np.full(shapes.fixed(shapes.pad(x.shape, before, after)), value, x.dtype)
    result[tuple(slice(at, at + size) for at, size in zip(before, x.shape, strict=True))] = x
    return result


def _taps(
    x: Array, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Iterator[Array]:
    """For each place in the window, in row-major order, the elements that it passes over."""
    sizes = shapes.fixed(shapes.pool(x.shape, window, strides, dilations)[2:])
    for place in np.ndindex(*window):
        steps = zip(place, dilations, sizes, strides, strict=True)
        key = [slice(at * d, at * d + shapes.span(n, s), s) for at, d, n, s in steps]
        yield x[:, :, *key]
