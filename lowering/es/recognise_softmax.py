"""Softmax. Without the subtraction of its peak it overflows, so that formula is left alone."""

from typing import Any

from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.tensor import Tensor
from milliner.lowering.es.patterns import one_of, pattern
from milliner.lowering.es.scope import es
from milliner.lowering.passes import rule_pass


def _formula(x: Any, axes: Any) -> Tensor:
    powers = es.Exp(x - es.ReduceMax(x, axes, keepdims=True))
    total = es.ReduceSum(powers, axes, keepdims=True)
    return one_of(powers / total, powers * (1 / total))


@pattern(_formula)
def softmax(x: Tensor, axes: Shape) -> Tensor | None:
    """`exp(x - max(x))` over its sum, along one axis."""
    return es.Softmax(x, axes[0] - x.ndim) if len(axes) == 1 else None


@pattern(lambda x, there, axis, back: es.Transpose(es.Softmax(es.Transpose(x, there), axis), back))
def transposed_softmax(x: Tensor, there: Shape, axis: int, back: Shape) -> Tensor | None:
    """ONNX's older opsets reach an inner axis by moving it to the end, and back."""
    restores = [there[each] for each in back] == list(range(x.ndim))
    return es.Softmax(x, there[axis] - x.ndim) if restores else None


rule_pass("es-recognise-softmax", "Replace the formulas for softmax.", softmax, transposed_softmax)
