"""Dense layers, normalisations and softmax."""

from collections.abc import Callable

from milliner import es
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.es.conditions import may_equal
from milliner.dialects.size import (
    product,
)
from milliner.es import Tensor
from milliner.importing.common import positions, precise, require, with_rank
from milliner.importing.functions import (
    log_softmax,
    moments,
    per_channel,
)
from milliner.importing.indexing import position_of
from milliner.onnx.model import dtype_from_onnx
from milliner.onnx.node import Node, converts


@converts("Gemm")
def gemm(node: Node) -> Tensor:
    a, b, c = with_rank(node[0], 1), with_rank(node[1], 2, 2), node.optional(2)
    alpha, beta = node.attribute("alpha"), node.attribute("beta")
    if not a.dtype.is_float and (alpha % 1 or beta % 1):
        raise UnsupportedError("integers cannot be scaled by a fraction")
    if node.attribute("transA") and a.ndim > 1:
        a = a.transpose(shapes.swap_last_axes(a.ndim))
    y = a @ (b.T if node.attribute("transB") else b)
    y = y if alpha == 1 else y * alpha
    if c is None or beta == 0:
        return y
    with y.emitter.checking():
        shapes.expand(c.shape, y.shape)
    if not shapes.broadcasts_to(c.shape, y.shape):
        c = es.Expand(c, y.shape)
    return y + (c if beta == 1 else c * beta)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    first = position_of(es.ReduceMax(x, axis, keepdims=True), x, axis)
    return (positions(x, axis) == first).astype(x.dtype)


_SOFTMAXES = {"Softmax": es.Softmax, "LogSoftmax": log_softmax, "Hardmax": _hardmax}


@converts(*_SOFTMAXES)
def softmax(node: Node) -> Tensor:
    return along_rows(_SOFTMAXES[node.op_type], node[0], node.attribute("axis"), node.version)


def along_rows(function: Callable[..., Tensor], x: Tensor, axis: int, opset: int) -> Tensor:
    axis = shapes.axis(axis, x.ndim)
    if opset >= 13 or axis == x.ndim - 1:
        return function(x, axis)
    # Older opsets take all the axes from `axis` on as one.
    return function(x.reshape((*x.shape[:axis], product(x.shape[axis:]))), axis).reshape(x.shape)


@converts("LayerNormalization")
def layer_normalization(node: Node) -> list[Tensor]:
    x, epsilon = node[0], node.attribute("epsilon")
    axis, stash = shapes.axis(node.attribute("axis"), x.ndim), node.attribute("stash_type")
    y = es.LayerNorm(x, node[1], node.optional(2), axis, epsilon)
    if node.output_count == 1:
        return [y]
    mean, variance = moments(precise(x), list(range(axis, x.ndim)))
    statistics = mean, 1 / es.Sqrt(variance + epsilon)
    return [y, *(each.astype(dtype_from_onnx(stash)) for each in statistics)]


@converts("InstanceNormalization")
def instance_normalization(node: Node) -> Tensor:
    x = with_rank(node[0], 3)
    scale, bias = (per_channel(node[position], x) for position in (1, 2))
    return es.LayerNorm(x, scale, bias, 2, node.attribute("epsilon"))


@converts("GroupNormalization")
def group_normalization(node: Node) -> Tensor:
    """ONNX's own body takes the variance as a difference of squares, which can cancel."""
    node.ignore("stash_type")
    x, groups = with_rank(node[0], 2), node.attribute("num_groups")
    misfit = f"{x.shape[1]} channels do not make {groups} groups"
    require(x, misfit, groups - 1, -(x.shape[1] % max(groups, 1)))
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, product(x.shape[2:]))
    shape = groups, 1 if node.version < 21 else grouped.shape[2], 1
    scale, bias = (node[position].reshape(shape) for position in (1, 2))
    return es.LayerNorm(grouped, scale, bias, 2, node.attribute("epsilon")).reshape(x.shape)


@converts("MeanVarianceNormalization")
def mean_variance_normalization(node: Node) -> Tensor:
    x = precise(node[0])
    mean, variance = moments(x, list(node.attribute("axes") or range(x.ndim)))
    y: Tensor = (x - mean) / (es.Sqrt(variance) + node.attribute("epsilon", 1e-9))
    return y.astype(node[0].dtype)


@converts("BatchNormalization")
def batch_normalization(node: Node) -> list[Tensor]:
    node.choice("is_test", 1)
    training, momentum = node.attribute("training_mode"), node.attribute("momentum")
    if node.output_count > 1 and not training:
        raise UnsupportedError("training needs opset 14 or later")
    x = precise(with_rank(node[0], 1))
    scale, bias, *given = (each.astype(x.dtype) for each in node.inputs[1:])
    node.ignore("spatial")
    if (
        scale.ndim <= 1
        or scale.ndim != x.ndim - 1
        or not all(map(may_equal, scale.shape, x.shape[1:]))
    ):  # Before opset 9, each pixel may have its own.
        scale, bias, *given = (per_channel(each, x) for each in (scale, bias, *given))
    mean, variance = moments(x, [0, *range(2, x.ndim)]) if training else given
    y = (x - mean) * (scale / es.Sqrt(variance + node.attribute("epsilon"))) + bias
    running = [
        (old * momentum + new * (1 - momentum)).reshape(like.shape).astype(like.dtype)
        for old, new, like in zip(given, (mean, variance), node.inputs[3:], strict=True)
    ]
    return [y.astype(node[0].dtype), *running]


@converts("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    x, axis, p = precise(node[0]), node.attribute("axis"), node.choice("p", 2, 1)
    total = es.ReduceSum(abs(x) if p == 1 else x * x, axis, keepdims=True)
    norm = total if p == 1 else es.Sqrt(total)
    return es.Where(norm == 0, 0, x / norm).astype(node[0].dtype)
