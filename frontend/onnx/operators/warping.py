"""Reading an image between its pixels, and laying patches back into one."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.slicing import Span
from milliner.dialects.size import Dim, product
from milliner.es import Tensor
from milliner.importing.common import (
    channels_first,
    channels_last,
    counting,
    filled,
    iota,
    positions,
    precise,
    require,
    shaped,
    window,
    with_rank,
)
from milliner.importing.indexing import pick
from milliner.importing.windows import with_bias
from milliner.onnx.node import Node, converts

_CUBIC = -0.75


def _taps(at: Tensor, mode: str) -> list[tuple[Tensor, Tensor]]:
    """The pixels that a place is read from, and their weights."""
    if mode == "nearest":
        return [(es.Round(at), filled(at, (), 1))]
    t = at - (low := es.Floor(at))
    if mode == "linear":
        return [(low, 1 - t), (low + 1, t)]
    near = (((_CUBIC + 2) * x - (_CUBIC + 3)) * x * x + 1 for x in (t, 1 - t))
    before, after = (_CUBIC * (((x - 5) * x + 8) * x - 4) for x in (t + 1, 2 - t))
    return [(low + n, weight) for n, weight in enumerate([before, *near, after], -1)]


def _sampled(x: Tensor, taps: Sequence[Sequence[tuple[Tensor, Tensor]]]) -> Tensor:
    """`x` is [images, *sizes, channels], and is 0 beyond its edges. Each axis has its taps."""
    terms = []
    for corner in itertools.product(*taps):
        places, weights = zip(*corner, strict=True)
        pixels = [
            es.Min(es.Max(at.astype("int64"), 0), size - 1)
            for at, size in zip(places, x.shape[1:], strict=False)
        ]
        is_inside = reduce(
            es.And, (a == b.astype(a.dtype) for a, b in zip(places, pixels, strict=True))
        )
        term = pick(x, [positions(pixels[0], 0), *pixels]) * reduce(es.Mul, weights)[..., None]
        terms.append(es.Where(is_inside[..., None], term, 0))
    return reduce(es.Add, terms)


@converts("GridSample")
def grid_sample(node: Node) -> Tensor:
    x = precise(channels_last(with_rank(node[0], 3, 5)))
    grid, sizes = precise(with_rank(node[1], x.ndim, x.ndim)), x.shape[1:-1]
    wanted = x.shape[0], *grid.shape[1:-1], len(sizes)
    grid = shaped(grid, wanted, f"the grid must have the shape {list(wanted)}")
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic").removeprefix(
        "bi"
    )
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    margin = 0 if node.attribute("align_corners") else 0.5

    def taps(axis: int) -> list[tuple[Tensor, Tensor]]:
        last = node.builder.constant(sizes[axis] - 1).astype(grid.dtype)
        span = last + 2 * margin
        at = (grid[..., len(sizes) - 1 - axis] + 1) * span / 2 - margin

        def clamped(at: Tensor) -> Tensor:
            return es.Min(es.Max(at, 0), last)

        def padded(at: Tensor) -> Tensor:
            if padding == "reflection":
                at = span - abs(es.Rem(abs(at + margin), es.Max(2 * span, 1)) - span) - margin
            return at if padding == "zeros" else clamped(at)

        at = clamped(at) if padding == "border" and mode != "cubic" else at
        return [(padded(pixel), weight.astype(x.dtype)) for pixel, weight in _taps(at, mode)]

    return channels_first(_sampled(x, [*map(taps, range(len(sizes)))])).astype(node[0].dtype)


def _patches(
    node: Node, sizes: Sequence[Dim], block: Sequence[int]
) -> tuple[list[Tensor], list[Dim], list[int]]:
    """For each axis the places, as [taps, *patches], and the count of patches; then the pads."""
    rank = len(sizes)
    strides, dilations = (node.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    pads, steps = node.attribute("pads") or [0, 0] * rank, (block, strides, dilations)
    if (
        len(pads) != 2 * rank
        or any(len(x) != rank or min(x, default=0) < 1 for x in steps)
        or min(pads) < 0
    ):
        raise InputError(f"the window, its steps or its pads do not fit {rank} spatial axes")
    places, counts = [], []
    taps = np.unravel_index(counting(math.prod(block)), block)
    for axis, (size, width, stride, gap) in enumerate(zip(sizes, *steps, strict=True)):
        room = size + pads[axis] + pads[rank + axis] - shapes.span(width, gap)
        require(node[0], "the window is larger than the image", room)
        counts.append(room // stride + 1)
        starts = iota(node.builder, counts[-1]).reshape(
            shapes.resized((1,) * rank, axis, counts[-1])
        )
        places.append(starts * stride + (taps[axis] * gap - pads[axis]).reshape(-1, *[1] * rank))
    return places, counts, pads


@converts("DeformConv")
def deform_conv(node: Node) -> Tensor:
    """The samples are laid out as columns, for one product with the weights."""
    x = precise(with_rank(node[0], 3, 5))
    w = precise(with_rank(node[1], x.ndim, x.ndim))
    (batch, channels, *sizes), block = x.shape, shapes.fixed(w.shape[2:])
    if tuple(node.attribute("kernel_shape") or block) != block:
        raise InputError(f"'kernel_shape' is not that of the weights, {list(block)}")
    groups, sets, taps = node.attribute("group"), node.attribute("offset_group"), math.prod(block)
    misfit = f"{channels} channels do not fit its groups and its weights"
    require(
        x, misfit, groups - 1, sets - 1, -(channels % max(sets, 1)), -(w.shape[0] % max(groups, 1))
    )
    require(x, misfit, channels - groups * w.shape[1], groups * w.shape[1] - channels)
    places, counts, _ = _patches(node, sizes, block)

    def per_tap(name: str, *numbers: int) -> Tensor:
        wanted = batch, sets * taps * math.prod(numbers), *counts
        given = shaped(node[name], wanted, f"'{name}' must have the shape {list(wanted)}")
        return precise(given).reshape(batch * sets, taps, *numbers, *counts)

    offsets = per_tap("offset", len(sizes))
    moved = [_taps(offsets[:, :, n] + at.astype(x.dtype), "linear") for n, at in enumerate(places)]
    columns = _sampled(channels_last(x.reshape(batch * sets, channels // sets, *sizes)), moved)
    columns = columns if node.optional("mask") is None else columns * per_tap("mask")[..., None]
    depth = w.shape[1] * taps
    columns = channels_first(columns).reshape(batch, groups, depth, product(counts))
    y = (w.reshape(groups, w.shape[0] // groups, depth) @ columns).reshape(
        batch, w.shape[0], *counts
    )
    return with_bias(y.astype(node[0].dtype), node.optional("B"))


@converts("Col2Im")
def col2im(node: Node) -> Tensor:
    sizes, block = node.dims("image_shape", 1), node.required_integers("block_shape", 2)
    places, counts, pads = _patches(node, sizes, block)
    (batch, rows, _), taps = with_rank(node[0], 3, 3).shape, math.prod(block)
    wanted = batch, rows // taps * taps, product(counts)
    x = shaped(node[0], wanted, f"its patches must have the shape {list(wanted)}")
    x = x.reshape(batch * (rows // taps), taps, *counts)
    full, flat = [], node.builder.constant(0)
    for size, at, before, after in zip(sizes, places, pads, pads[len(sizes) :], strict=False):
        full.append(before + size + after)
        flat = flat * full[-1] + at + before
    x = precise(x) if x.dtype.is_float else x
    y = es.Scatter(
        filled(x, (product(full), x.shape[0])), flat, x.transpose(*range(1, x.ndim), 0), "add"
    )
    spans = [Span(0, batch), Span(0, rows // taps), *map(Span, pads, sizes)]
    return window(y.T.reshape(batch, rows // taps, *full), spans).astype(node[0].dtype)
