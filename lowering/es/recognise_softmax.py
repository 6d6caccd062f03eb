"""Softmax. Without the subtraction of its peak it overflows, so that formula is left alone."""

from typing import Any

from milliner.dialects.es.shapes import Axes
from milliner.dialects.es.tensor import Tensor
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.patterns import one_of, pattern
from milliner.lowering.framework.scope import es, producer


def _formula(x: Any, axes: Any) -> Tensor:
    powers = es.Exp(x - es.ReduceMax(x, axes, keepdims=True))
    total = es.ReduceSum(powers, axes, keepdims=True)
    return one_of(powers / total, powers * (1 / total))


@pattern(_formula)
def softmax(x: Tensor, axes: Axes) -> Tensor | None:
    """`exp(x - max(x))` over its sum, along one axis."""
    return es.Softmax(x, axes[0] - x.ndim) if len(axes) == 1 else None


@pattern(lambda x, there, axis, back: es.Transpose(es.Softmax(es.Transpose(x, there), axis), back))
def transposed_softmax(x: Tensor, there: Axes, axis: int, back: Axes) -> Tensor | None:
    """ONNX's older opsets reach an inner axis by moving it to the end, and back."""
    restores = [there[each] for each in back] == list(range(x.ndim))
    return es.Softmax(x, there[axis] - x.ndim) if restores else None


@pattern(lambda shifted, axes: es.Log(es.ReduceSum(es.Exp(shifted), axes, keepdims=True)))
def log_of_softmax_sum(shifted: Tensor, axes: Axes) -> Tensor | None:
    """Log-softmax keeps the peak's term of 1 out of the sum, where it would absorb tiny ones."""
    difference = producer(shifted, es.Sub)
    peak = difference and producer(difference.b, es.ReduceMax)
    if not (difference and peak and peak.x is difference.a and peak.keepdims and peak.axes == axes):
        return None
    x = shifted.astype("float32") if shifted.dtype.bytes < 4 else shifted
    ties = es.ReduceSum((x == 0).astype(x.dtype), axes, keepdims=True) - 1
    rest = es.ReduceSum(es.Where(x == 0, 0, es.Exp(x)), axes, keepdims=True) + ties
    total = rest + 1  # Its logarithm is corrected by what this rounding changed.
    return es.Where(total == 1, rest, es.Log(total) * (rest / (total - 1))).astype(shifted.dtype)


rule_pass(
    "es-recognise-softmax",
    "Replace the formulas for softmax.",
    softmax,
    transposed_softmax,
    log_of_softmax_sum,
)
