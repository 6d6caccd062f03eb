"""Convolution and pooling."""

import math
from functools import reduce

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import numerics, shapes
from milliner.dialects.es.slicing import Span
from milliner.dialects.size import (
    Dim,
    Size,
    maximum,
    minimum,
    product,
)
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.common import (
    along,
    cut,
    filled,
    iota,
    padded_along,
    positions,
    precise,
    window,
    with_rank,
)

_MAX_SEARCHED = 1024


class _Window:
    """The attributes that these operators share, with one entry for each spatial axis."""

    def __init__(self, node: Node, window: shapes.Shape = ()) -> None:
        self.sizes = with_rank(node[0], 3).shape[2:]
        if (rank := len(self.sizes)) > 3:
            raise UnsupportedError("an image has at most 3 spatial axes")
        self.window = shapes.fixed(node.attribute("kernel_shape") or window)
        if window and shapes.fixed(window) != self.window:
            raise InputError(f"'kernel_shape' is not that of the weights, {list(window)}")
        self.strides = node.attribute("strides") or [1] * rank
        self.dilations = node.attribute("dilations") or [1] * rank
        self.pads = node.attribute("pads") or [0, 0] * rank
        self.mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        if self.mode != "NOTSET":
            self.pads = [0, 0] * rank
        steps = self.window, self.strides, self.dilations
        if len(self.pads) != 2 * rank or any(len(each) != rank or min(each) < 1 for each in steps):
            raise InputError(f"the window, its steps or its pads do not fit {rank} spatial axes")
        self.spans = list(map(shapes.span, self.window, self.dilations))

    def axes(self) -> list[tuple[Dim, int, int]]:
        """The size, span and stride of each."""
        return list(zip(self.sizes, self.spans, self.strides, strict=True))

    def split(self, totals: list[Dim]) -> list[Dim]:
        """Begins, then ends. A negative total lengthens the output, at its end."""
        begins = [maximum(x // 2 if self.mode == "SAME_UPPER" else x - x // 2, 0) for x in totals]
        return begins + [total - begin for total, begin in zip(totals, begins, strict=True)]

    def padding(self) -> list[Dim]:
        if not self.mode.startswith("SAME"):
            return list(self.pads)
        return self.split([maximum(span - 1 - (n - 1) % step, 0) for n, span, step in self.axes()])


@converts("Conv")
def conv(node: Node) -> Tensor:
    return _with_bias(convolved(node, node[0], node[1]), node.optional(2))


def convolved(node: Node, x: Tensor, w: Tensor) -> Tensor:
    """`x` has the shape of the node's first input."""
    how = _Window(node, with_rank(w, 3).shape[2:])
    if not shapes.is_fixed(pads := how.padding()):
        x, pads = _framed(x, pads), []
    return es.Conv(x, w, how.strides, how.dilations, shapes.fixed(pads), node.attribute("group"))


def _framed(x: Tensor, pads: list[Dim], value: float = 0) -> Tensor:
    if set(pads) == {0}:
        return x
    return es.Pad(x, [0, 0, *pads[: x.ndim - 2]], [0, 0, *pads[x.ndim - 2 :]], value)


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias.reshape(y.shape[1:2] + (1,) * (y.ndim - 2))


@converts("ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    x, w = node[0], with_rank(node[1], node[0].ndim, node[0].ndim)
    how, rank = _Window(node, w.shape[2:]), x.ndim - 2
    extra, wanted = node.attribute("output_padding") or [0] * rank, node.attribute("output_shape")
    if how.mode.startswith("SAME") and not wanted:
        wanted = [size * step for size, _, step in how.axes()]
    if len(extra) != rank or (wanted and len(wanted) < rank):
        raise InputError(f"the output's shape or padding does not fit {rank} spatial axes")
    full = [(n - 1) * step + span + e for (n, span, step), e in zip(how.axes(), extra, strict=True)]
    pads = how.pads
    if wanted:
        totals = [size - kept for size, kept in zip(full, wanted[-rank:], strict=True)]
        pads = how.split(totals)
    y = _scatter_windows(x, w, how, node.attribute("group"))
    for axis, (size, begin, end) in enumerate(zip(full, pads, pads[rank:], strict=False), 2):
        y = padded_along(y, axis, maximum(-begin, 0), maximum(size - end - y.shape[axis], 0))
        y = cut(y, axis, maximum(begin, 0), size - begin - end)
    return _with_bias(y, node.optional(2))


def _scatter_windows(x: Tensor, w: Tensor, how: _Window, group: int) -> Tensor:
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


@converts("MaxPool", "AveragePool", "LpPool")
def pool(node: Node) -> Tensor | list[Tensor]:
    x, how = node[0], _Window(node)
    pads = how.padding()
    rounds_up = node.attribute("ceil_mode") and how.mode == "NOTSET"
    reach = _to_last_window(how, pads) if rounds_up else pads

    def padded(x: Tensor, value: float = 0) -> Tensor:
        return _framed(x, reach, value)

    steps = how.window, how.strides, how.dilations
    if node.op_type == "MaxPool":
        by_columns = node.attribute("storage_order")
        framed = padded(x, numerics.extremes(x.dtype)[0])
        peaks = es.MaxPool(framed, *steps)
        if node.output_count == 1:
            return peaks
        pixels = product(how.sizes)
        places = iota(x.builder, pixels)
        places = places.reshape(how.sizes[::-1]).T if by_columns else places.reshape(how.sizes)
        found = _first_match(peaks, framed, padded(places[None, None], -1), how)
        return [peaks, found + (positions(x, 0) * x.shape[1] + positions(x, 1)) * pixels]
    if node.op_type == "LpPool":
        p = node.attribute("p")
        return _root(es.SumPool(padded(abs(precise(x)) ** p), *steps), p).astype(x.dtype)
    with_pads = node.attribute("count_include_pad")
    if with_pads and reach != pads and max(how.dilations) > 1:
        raise UnsupportedError(
            "ONNX and its runtimes disagree on count_include_pad with ceil_mode and dilations"
        )
    total = es.SumPool(padded(precise(x)), *steps)
    if (reach == pads and with_pads) or set(reach) == {0}:
        return (total / math.prod(how.window)).astype(x.dtype)
    return (total / _counts(how, pads, total, with_pads)).astype(x.dtype)


def _first_match(peaks: Tensor, x: Tensor, places: Tensor, how: _Window) -> Tensor:
    """The place of the first element of each window that is its peak, and is not padding."""
    if math.prod(how.window) > _MAX_SEARCHED:
        raise UnsupportedError(f"indices need a window of at most {_MAX_SEARCHED} elements")
    found = x.builder.constant(-1)
    for offsets in reversed(list(np.ndindex(how.window))):
        axes = zip(offsets, how.dilations, how.strides, peaks.shape[2:], strict=True)
        spans = [Span(at * gap, n, step) for at, gap, step, n in axes]
        element, place = (
            window(y, [*(Span(0, n) for n in y.shape[:2]), *spans]) for y in (x, places)
        )
        found = es.Where(((element == peaks) | (element != element)) & (place >= 0), place, found)
    return found


@converts("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x, how = node[0], _Window(node)
    ends = zip(how.axes(), how.pads, how.pads[len(how.sizes) :], strict=False)
    sizes = [(n - 1) * step + span - begin - end for (n, span, step), begin, end in ends]
    given = [] if node.optional(2) is None else node.dims("output_shape", 2)
    shape = shapes.checked(given or (*x.shape[:2], *sizes))
    return es.Scatter(filled(x, (product(shape),)), node[1], x).reshape(shape)


def _to_last_window(how: _Window, pads: list[Dim]) -> list[Dim]:
    """Longer ends, for a last window that starts before the padding but runs past it."""
    begins, ends = pads[: len(how.sizes)], pads[len(how.sizes) :]
    for axis, (size, span, step) in enumerate(how.axes()):
        room = begins[axis] + size + ends[axis] - span
        if isinstance(room, Size):  # Enough at any size, and never enough for one window more.
            ends[axis] = maximum(ends[axis], minimum(ends[axis] + step - 1, span - 1))
        elif room + -room % step < begins[axis] + size:
            ends[axis] += -room % step
    return begins + ends


def _counts(how: _Window, pads: list[Dim], total: Tensor, with_pads: bool) -> Tensor:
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


def _root(x: Tensor, degree: float) -> Tensor:
    if degree <= 0:
        raise InputError(f"'p' must be positive, not {degree}")
    return x ** (1 / degree)


@converts("GlobalLpPool")
def global_lp_pool(node: Node) -> Tensor:
    x, p = with_rank(node[0], 2), node.attribute("p")
    total = es.ReduceSum(abs(precise(x)) ** p, range(2, x.ndim), keepdims=True)
    return _root(total, p).astype(x.dtype)


@converts("LRN")
def local_response_normalization(node: Node) -> Tensor:
    x, size = precise(with_rank(node[0], 2)), node.attribute("size")
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], product(x.shape[2:]))
    total = es.SumPool(padded_along(squares, 2, (size - 1) // 2, size // 2), (size, 1))
    base = node.attribute("bias") + node.attribute("alpha") / size * total.reshape(x.shape)
    return (x / es.Pow(base, node.attribute("beta"))).astype(node[0].dtype)
