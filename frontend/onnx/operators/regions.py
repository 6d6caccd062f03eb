"""Pooling over regions of interest, whose boxes are not known until run time."""

import math

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.common import counting, precise, with_rank


def _columns(boxes: Tensor, count: int) -> list[Tensor]:
    """Each as [regions, 1, 1]. Tables of weights or masks are [regions, bins, pixels]."""
    if with_rank(boxes, 2, 2).shape[1] != count:
        raise InputError(f"a region is {count} numbers, not {boxes.shape[1]}")
    return [precise(boxes)[:, at, None, None] for at in range(count)]


def _numbers(like: Tensor, count: int) -> Tensor:
    return like.builder.constant(counting(count), like.dtype)


@converts("RoiAlign")
def roi_align(node: Node) -> Tensor:
    """The mean of bilinear samples is a product of the image with a matrix on each side."""
    x, scale = precise(with_rank(node[0], 4, 4)), node.attribute("spatial_scale")
    node.choice("mode", "avg")
    if (samples := node.attribute("sampling_ratio")) < 1:
        raise UnsupportedError("a sampling_ratio that adapts to each region is not supported")
    way = node.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel")
    shift = 0.5 if way == "half_pixel" else 0
    left, top, right, bottom = (each * scale - shift for each in _columns(node[1], 4))

    def weights(start: Tensor, end: Tensor, bins: int, size: int) -> Tensor:
        length = end - start if shift else es.Max(end - start, 1)
        at = start + (_numbers(x, bins * samples)[:, None] + 0.5) * (length / (bins * samples))
        nearness = es.Relu(1 - abs(es.Min(es.Relu(at), size - 1) - _numbers(x, size)))
        each = es.Where((at >= -1) & (at <= size), nearness, 0)
        return es.ReduceMean(each.reshape(each.shape[0], 1, bins, samples, size), 3)

    rows = weights(top, bottom, node.attribute("output_height"), x.shape[2])
    columns = weights(left, right, node.attribute("output_width"), x.shape[3])
    return (rows @ es.Gather(x, node[2]) @ columns.transpose(0, 1, 3, 2)).astype(node[0].dtype)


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

    def mask(start: Tensor, last: Tensor, count: int, size: int) -> Tensor:
        step = es.Max(last - start + 1, 1) / count
        number, at = _numbers(start, count)[:, None], _numbers(start, size) - start
        return (es.Floor(number * step) <= at) & (at < es.Ceil((number + 1) * step))

    rows, columns = mask(top, bottom, bins[0], x.shape[2]), mask(left, right, bins[1], x.shape[3])
    y = es.Gather(x, image[:, 0, 0].astype("int64"))
    y = es.ReduceMax(es.Where(rows[:, None, :, :, None], y[:, :, None], -math.inf), 3)
    y = es.ReduceMax(es.Where(columns[:, None, None], y[:, :, :, None], -math.inf), 4)
    is_filled = es.ReduceMax(rows, 2)[:, None, :, None] & es.ReduceMax(columns, 2)[:, None, None]
    return es.Where(is_filled, y, 0)
