"""The parts of convolution and pooling that `es` has no operator for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.es.slicing import Span
from milliner.dialects.size import Dim, Size, maximum, minimum
from milliner.es import Tensor
from milliner.importing.common import (
    along,
    cut,
    padded_along,
    positions,
    window,
)

_MAX_SEARCHED = 1024


@dataclass
class Window:
    """How a window slides over an image, with one entry for each spatial axis."""

    sizes: shapes.Shape
    window: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]

    def axes(self) -> list[tuple[Dim, int, int]]:
        """The size, span and stride of each."""
        spans = map(shapes.span, self.window, self.dilations)
        return list(zip(self.sizes, spans, self.strides, strict=True))


def framed(x: Tensor, pads: list[Dim], value: float = 0) -> Tensor:
    if set(pads) == {0}:
        return x
    return es.Pad(x, [0, 0, *pads[: x.ndim - 2]], [0, 0, *pads[x.ndim - 2 :]], value)


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias.reshape(y.shape[1:2] + (1,) * (y.ndim - 2))


def conv_transposed(
    x: Tensor, w: Tensor, how: Window, group: int, full: Sequence[Dim], pads: Sequence[Dim]
) -> Tensor:
    """Its `full` sizes lose `pads`: begins, then ends."""
    y = _scatter_windows(x, w, how, group)
    for axis, (size, begin, end) in enumerate(zip(full, pads, pads[len(full) :], strict=False), 2):
        y = padded_along(y, axis, maximum(-begin, 0), maximum(size - end - y.shape[axis], 0))
        y = cut(y, axis, maximum(begin, 0), size - begin - end)
    return y


def _scatter_windows(x: Tensor, w: Tensor, how: Window, group: int) -> Tensor:
    """One convolution makes a channel for each phase of the strides; a shuffle interleaves them."""
    if group < 1:
        raise InputError(f"there cannot be {group} groups")
    (channels, filters), rank = w.shape[:2], len(how.sizes)
    taps = [-(-span // step) for _, span, step in how.axes()]
    for axis, (count, step, gap) in enumerate(
        zip(taps, how.strides, how.dilations, strict=True), 2
    ):
        spaced = padded_along(w[(*[slice(None)] * (axis + 1), None)], axis + 1, 0, gap - 1)
        w = spaced.reshape(shapes.resized(w.shape, axis, w.shape[axis] * gap))
        w = along(padded_along(w, axis, 0, step), axis, slice(count * step))
    pairs = [size for pair in zip(taps, how.strides, strict=True) for size in pair]
    w = w.reshape((group, channels // group, filters, *pairs))
    w = w.transpose((0, 2, *range(4, w.ndim, 2), 1, *range(3, w.ndim, 2)))
    w = w.reshape((group * filters * math.prod(how.strides), channels // group, *taps))
    flipped = w[(..., *[slice(None, None, -1)] * rank)]
    y = es.Conv(x, flipped, pads=[count - 1 for count in taps] * 2, group=group)
    front, sizes = (y.shape[0], group * filters), y.shape[2:]
    order = [axis for at in range(2, 2 + rank) for axis in (at + rank, at)]
    y = y.reshape((*front, *how.strides, *sizes)).transpose((0, 1, *order))
    return y.reshape((*front, *(n * step for n, step in zip(sizes, how.strides, strict=True))))


def first_match(peaks: Tensor, x: Tensor, places: Tensor, how: Window) -> Tensor:
    """The place of the first element of each window that is its peak, and is not padding."""
    if math.prod(how.window) > _MAX_SEARCHED:
        raise UnsupportedError(f"indices need a window of at most {_MAX_SEARCHED} elements")
    found = x.builder.constant(-1)
    for offsets in reversed(list(np.ndindex(*how.window))):
        axes = zip(offsets, how.dilations, how.strides, peaks.shape[2:], strict=True)
        spans = [Span(at * gap, n, step) for at, gap, step, n in axes]
        element, place = (
            window(y, [*(Span(0, n) for n in y.shape[:2]), *spans]) for y in (x, places)
        )
        found = es.Where(((element == peaks) | (element != element)) & (place >= 0), place, found)
    return found


def to_last_window(how: Window, pads: list[Dim]) -> list[Dim]:
    """Longer ends, for a last window that starts before the padding but runs past it."""
    begins, ends = pads[: len(how.sizes)], pads[len(how.sizes) :]
    for axis, (size, span, step) in enumerate(how.axes()):
        room = begins[axis] + size + ends[axis] - span
        if isinstance(room, Size):  # Enough at any size, and never enough for one window more.
            ends[axis] = maximum(ends[axis], minimum(ends[axis] + step - 1, span - 1))
        elif room + -room % step < begins[axis] + size:
            ends[axis] += -room % step
    return begins + ends


def window_counts(how: Window, pads: list[Dim], total: Tensor, with_pads: bool) -> Tensor:
    """How many elements each window averages."""
    counts = []
    for axis, size in enumerate(how.sizes):
        begin, end = pads[axis :: len(how.sizes)]
        low, high = (0, begin + size + end) if with_pads else (begin, begin + size)
        starts, gap = positions(total, axis + 2) * how.strides[axis], how.dilations[axis]
        skipped, reached = (
            es.Min((es.Max(edge - starts, 0) + (gap - 1)) / gap, how.window[axis])
            for edge in (low, high)
        )
        counts.append((reached - skipped).astype(total.dtype))
    return reduce(es.Mul, counts)
