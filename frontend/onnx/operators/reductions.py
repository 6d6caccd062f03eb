"""Reductions and running sums."""

import math
from collections.abc import Callable, Sequence

from milliner import es
from milliner.dialects.es import shapes
from milliner.dialects.size import (
    Size,
    maximum,
    minimum,
    product,
)
from milliner.es import Tensor
from milliner.importing.common import (
    along,
    precise,
    require,
    with_rank,
)
from milliner.importing.functions import (
    delayed,
    scanned,
)
from milliner.importing.indexing import position_of
from milliner.onnx.node import Node, converts


def _mean(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    if x.dtype.is_float:
        return es.ReduceMean(x, axes, keepdims)
    total = es.ReduceSum(x.astype("uint64" if x.dtype.is_unsigned else "int64"), axes, keepdims)
    return total / product(x.shape[axis] for axis in axes)


def _sum_square(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    return es.ReduceSum(x * x, axes, keepdims)


def _log_sum_exp(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    peak = es.ReduceMax(x := precise(x), axes, keepdims=True)
    peak = es.Where(abs(peak) < math.inf, peak, 0)
    total = es.ReduceSum(es.Exp(x - peak), axes, keepdims)
    return es.Log(total) + peak.reshape(total.shape)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceL1": lambda x, *how: es.ReduceSum(abs(x), *how),
    "ReduceL2": lambda x, *how: es.Sqrt(_sum_square(precise(x), *how)),
    "ReduceLogSum": lambda x, *how: es.Log(es.ReduceSum(precise(x), *how)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": es.ReduceMax,
    "ReduceMean": _mean,
    "ReduceMin": es.ReduceMin,
    "ReduceProd": es.ReduceProd,
    "ReduceSum": es.ReduceSum,
    "ReduceSumSquare": _sum_square,
}


@converts(*_REDUCTIONS)
def reduction(node: Node) -> Tensor:
    x = node[0]
    default = () if node.attribute("noop_with_empty_axes") else range(x.ndim)
    axes = sorted({shapes.axis(axis, x.ndim) for axis in node.integers("axes", 1) or default})
    return _REDUCTIONS[node.op_type](x, axes, bool(node.attribute("keepdims"))).astype(x.dtype)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Tensor:
    pool = es.ReduceMax if node.op_type == "GlobalMaxPool" else es.ReduceMean
    return pool(with_rank(node[0], 2), range(2, node[0].ndim), keepdims=True)


@converts("ArgMax", "ArgMin")
def arg_extreme(node: Node) -> Tensor:
    x, axis = node[0], node.attribute("axis")
    peak = (es.ReduceMax if node.op_type == "ArgMax" else es.ReduceMin)(x, axis, keepdims=True)
    if isinstance(size := x.shape[shapes.axis(axis, x.ndim)], Size):
        require(x, "an empty axis has no peak", maximum(size - 1, -product(peak.shape)))
    found = position_of(peak, x, axis, last=node.attribute("select_last_index"))
    return found.reshape(shapes.reduce(x.shape, [axis], node.attribute("keepdims")))


@converts("CumSum", "CumProd")
def running(node: Node) -> Tensor:
    """An axis that is not known until run time chooses among the results for all."""
    x = with_rank(node[0], 1)
    if node[1].known_value() is not None:
        return _running(node, x, shapes.axis(int(node.scalar(1)), x.ndim))
    choices = es.Concat([_running(node, x, axis)[None] for axis in range(x.ndim)], 0)
    return es.Gather(choices, node[1].reshape(()))


def _running(node: Node, x: Tensor, axis: int) -> Tensor:
    reduction = "add" if node.op_type == "CumSum" else "mul"
    direction = slice(None, None, -1 if node.attribute("reverse") else 1)
    x = along(precise(x) if x.dtype.is_float else x, axis, direction)
    if node.attribute("exclusive"):
        x = delayed(x, axis, minimum(x.shape[axis], 1), reduction)
    x = scanned(x, axis, reduction)
    return along(x, axis, direction).astype(node[0].dtype)
