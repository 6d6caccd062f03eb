"""Pooling over regions of interest, whose boxes are not known until run time."""

import math

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.size import (
    Dim,
)
from milliner.es import Tensor
from milliner.importing.common import (
    channels_first,
    channels_last,
    filled,
    iota,
    precise,
    shaped,
    table,
    with_rank,
)
from milliner.importing.indexing import pick
from milliner.onnx.node import Node, converts

_NEAR = 6  # Samples more than half a pixel apart: no more than these span two pixels.


def _columns(boxes: Tensor, count: int) -> list[Tensor]:
    """Each as [regions, 1, 1]. Tables of weights or masks are [regions, bins, pixels]."""
    regions, width = with_rank(boxes, 2, 2).shape
    boxes = shaped(boxes, (regions, count), f"a region is {count} numbers, not {width}")
    return [precise(boxes)[:, at, None, None] for at in range(count)]


def _numbers(like: Tensor, count: Dim) -> Tensor:
    return table(iota(like.builder, count).astype(like.dtype))


@converts("RoiAlign")
def roi_align(node: Node) -> Tensor:
    """The mean of bilinear samples is a product of the image with a matrix on each side."""
    x, scale = precise(with_rank(node[0], 4, 4)), node.attribute("spatial_scale")
    samples = node.attribute("sampling_ratio")
    way = node.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel")
    shift = 0.5 if way == "half_pixel" else 0
    left, top, right, bottom = (each * scale - shift for each in _columns(node[1], 4))

    def weights(start: Tensor, end: Tensor, bins: int, size: Dim) -> Tensor:
        length = end - start if shift else es.Max(end - start, 1)
        width, pixel = (length / bins)[..., None], _numbers(x, size)
        front = start[..., None] + _numbers(x, bins)[:, None, None] * width
        count = filled(x, (), samples) if samples > 0 else es.Max(es.Ceil(width), 1)
        number = _numbers(x, samples if samples > 0 else _NEAR)[:, None]
        if samples <= 0:  # There is a sample for each pixel or so, and a pixel feels only a few.
            number += es.Relu(es.Floor((pixel - 1 - front) / es.Max(width / count, 0.5) - 0.5))
            number = es.Where(width > 0, number, count)
        at = front + (number + 0.5) * (width / count)
        nearness = es.Relu(1 - abs(es.Min(es.Relu(at), size - 1) - pixel))
        each = es.Where((at >= -1) & (at <= size) & (number < count), nearness / count, 0)
        return es.ReduceSum(each, 2)[:, None]

    images = shaped(node[2], node[1].shape[:1], "needs an image's number for each region")

    def taps(start: Tensor, end: Tensor, bins: int, size: Dim) -> tuple[Tensor, Tensor]:
        """Pixels and their weights, as [regions, bins, taps]. A short bin repeats its last."""
        width = (end - start if shift else es.Max(end - start, 1)) / bins
        count = filled(x, (), samples) if samples > 0 else es.Ceil(width)
        most = samples
        if samples <= 0:
            longest = es.Max(es.ReduceMax(count.astype("int64"), (0, 1, 2)), 1)
            most = node.sizes.count(longest, "samples")
        number = es.Min(_numbers(x, most), count - 1)
        at = start + _numbers(x, bins)[:, None] * width + (number + 0.5) * width / count
        is_inside, at = (at >= -1) & (at <= size) & (count > 0), es.Min(es.Relu(at), size - 1)
        low, share = at.astype("int64"), at - es.Floor(at)
        shares = [es.Where(is_inside, each, 0) for each in (1 - share, share)]
        return es.Concat([low, es.Min(low + 1, size - 1)], 2), es.Concat(shares, 2)

    if node.choice("mode", "avg", "max") == "max":  # Of the four terms of each sample, not of sums.
        ys, downward = taps(top, bottom, node.attribute("output_height"), x.shape[2])
        xs, across = taps(left, right, node.attribute("output_width"), x.shape[3])
        tall, wide = np.s_[:, :, None, :, None], np.s_[:, None, :, None, :]
        pixels = pick(channels_last(x), [images[:, None, None, None, None], ys[tall], xs[wide]])
        y = es.ReduceMax(pixels * (downward[tall] * across[wide])[..., None], (3, 4))
        return channels_first(y).astype(node[0].dtype)
    rows = weights(top, bottom, node.attribute("output_height"), x.shape[2])
    columns = weights(left, right, node.attribute("output_width"), x.shape[3])
    return (rows @ es.Gather(x, images) @ columns.transpose(0, 1, 3, 2)).astype(node[0].dtype)


@converts("MaxRoiPool")
def max_roi_pool(node: Node) -> Tensor:
    x, bins = with_rank(node[0], 4, 4), node.attribute("pooled_shape")
    if len(bins) != 2 or min(bins) < 1:
        raise InputError(f"'pooled_shape' cannot be {bins}")
    image, *box = _columns(node[1], 5)
    scaled = [each * node.attribute("spatial_scale") for each in box]
    left, top, right, bottom = (
        es.Where(c < 0, es.Ceil(c - 0.5), es.Floor(c + 0.5)) for c in scaled
    )

    def mask(start: Tensor, last: Tensor, count: int, size: Dim) -> Tensor:
        step = es.Max(last - start + 1, 1) / count
        number, at = _numbers(start, count)[:, None], _numbers(start, size) - start
        return (es.Floor(number * step) <= at) & (at < es.Ceil((number + 1) * step))

    rows, columns = mask(top, bottom, bins[0], x.shape[2]), mask(left, right, bins[1], x.shape[3])
    y = es.Gather(x, image[:, 0, 0].astype("int64"))
    y = es.ReduceMax(es.Where(rows[:, None, :, :, None], y[:, :, None], -math.inf), 3)
    y = es.ReduceMax(es.Where(columns[:, None, None], y[:, :, :, None], -math.inf), 4)
    is_filled = es.ReduceMax(rows, 2)[:, None, :, None] & es.ReduceMax(columns, 2)[:, None, None]
    return es.Where(is_filled, y, 0)
