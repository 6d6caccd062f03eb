"""Reductions, running sums and sorting."""

import math
from collections.abc import Sequence
from typing import Any

from milliner import es
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, product
from milliner.es import Tensor
from milliner.importing.common import precise
from milliner.importing.functions import scanned
from milliner.importing.indexing import position_of, top
from milliner.pytorch.call import Call, converts
from milliner.pytorch.operators.arithmetic import numbers
from milliner.pytorch.operators.indexing import with_axis

_REDUCTIONS = {
    "amax": es.ReduceMax,
    "amin": es.ReduceMin,
    "any": es.ReduceMax,
    "max": es.ReduceMax,
    "mean": es.ReduceMean,
    "min": es.ReduceMin,
    "prod": es.ReduceProd,
    "sum": es.ReduceSum,
}


def _axes(x: Tensor, given: int | Sequence[int] | None) -> list[int]:
    listed = [given] if isinstance(given, int) else given or range(x.ndim)
    return sorted({axis % x.ndim for axis in listed if x.ndim})


def _ordered(x: Tensor) -> Tensor:
    return x.astype(ScalarType.uint8) if x.dtype is ScalarType.bool else x


@converts(*_REDUCTIONS, "any.dim", "any.dims", "mean.dim", "prod.dim_int", "sum.dim_IntList")
def reduction(
    call: Call, x: Tensor, axes: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    if call.name == "any":
        x = x.astype(ScalarType.bool)
        if axes == []:  # For the others, that is all of them.
            return x
    if call.dtype is ScalarType.bool and call.name == "sum":
        return es.ReduceMax(_ordered(call.tensor(x)), _axes(x, axes), keepdims)
    (x,) = numbers(call, call.tensor(x))
    return _REDUCTIONS[call.name](x, _axes(x, axes), keepdims)


@converts("var.correction")
def variance(
    call: Call, x: Tensor, given: Sequence[int] | None, correction: float | None, keepdims: bool
) -> Tensor:
    x, axes = precise(x), _axes(x, given)
    centred = x - es.ReduceMean(x, axes, keepdims=True)
    count = call.tensor(product(x.shape[axis] for axis in axes), x.dtype)
    freedom = es.Relu(count - (1 if correction is None else correction))
    return es.ReduceSum(centred * centred, axes, keepdims) / freedom


@converts("var_mean.correction")
def variance_and_mean(call: Call, x: Tensor, *how: Any) -> list[Tensor]:
    return [variance(call, x, *how), es.ReduceMean(x, _axes(x, how[0]), how[2])]


@converts("linalg_vector_norm")
def norm(call: Call, x: Tensor, p: float, given: Sequence[int] | None, keepdims: bool) -> Tensor:
    x, axes = abs(call.promoted(x)[0]), _axes(x, given)
    if math.isinf(p):
        return (es.ReduceMax if p > 0 else es.ReduceMin)(x, axes, keepdims)
    if p == 0:
        return es.ReduceSum((x != 0).astype(x.dtype), axes, keepdims)
    total = es.ReduceSum(x**p, axes, keepdims)
    return es.Sqrt(total) if p == 2 else total ** (1 / p)


@converts("argmax", "argmin", "max.dim", "min.dim")
def extreme(call: Call, x: Tensor, axis: int | None, keepdims: bool) -> Tensor | list[Tensor]:
    x, axis = (x.reshape(product(x.shape)), 0) if axis is None else (with_axis(x), axis)
    x, axis = _ordered(x), axis % x.ndim
    peak = _REDUCTIONS[call.name.removeprefix("arg")](x, axis, keepdims=True)
    place = position_of(peak, x, axis).reshape(call.shape)
    return place if call.name.startswith("arg") else [peak.reshape(call.shape), place]


@converts("cumsum", "cumprod")
def running(call: Call, x: Tensor, axis: int) -> Tensor:
    (x,) = numbers(call, with_axis(call.tensor(x)))
    return scanned(x, axis % x.ndim, "add" if call.name == "cumsum" else "mul").reshape(call.shape)


@converts("topk")
def top_k(
    call: Call, x: Tensor, k: Dim, axis: int, largest: bool, is_sorted: bool = True
) -> list[Tensor]:
    x = _ordered(with_axis(x))
    return [each.reshape(call.shape) for each in top(x, k, axis % x.ndim, largest)]


@converts("sort", "sort.stable")
def sort(call: Call, x: Tensor, axis: int, descending: bool) -> list[Tensor]:
    return top_k(call, x, with_axis(x).shape[axis], axis, descending)


@converts("_cdist_forward")
def distances(call: Call, a: Tensor, b: Tensor, p: float, method: int | None) -> Tensor:
    return norm(call, a[..., None, :] - b[..., None, :, :], p, [-1], keepdims=False)
