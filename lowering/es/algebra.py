"""Identities that hold bit for bit, at NaN, the infinities and both zeros too."""

import math
from typing import Any

from milliner.dialects.es import shapes
from milliner.dialects.es.shapes import Axes
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.patterns import named, number, one_of, pattern, shared
from milliner.lowering.framework.rules import rule
from milliner.lowering.framework.scope import Node, es, producer

_REDUCTIONS = es.ReduceSum, es.ReduceMean, es.ReduceMax, es.ReduceMin, es.ReduceProd
_ROUNDINGS = es.Floor, es.Ceil, es.Round


def _is_bool(x: Tensor) -> bool:
    return x.dtype is ScalarType.bool


def _with_neutral_operand(x: Any) -> Tensor:
    arithmetic = x + -0.0, x - 0, x * 1, x / 1, x**1, es.Max(x, -math.inf), es.Min(x, math.inf)
    return one_of(*arithmetic, x | 0, x ^ 0, x << 0, x >> 0, x.where(_is_bool) & True)


@pattern(_with_neutral_operand)
def neutral_operand(x: Tensor) -> Tensor:
    """`x * 1` and its like. For floats `x + 0` is not among them, as it turns -0 into 0."""
    return x


@pattern(lambda x, c: one_of(es.Max(x, x), es.Min(x, x), x & x, x | x, es.Where(c, x, x)))
def same_operands(x: Tensor, y: Tensor) -> Tensor:
    """There is nothing to choose between `x` and `x`."""
    return _expanded(x, y)


@pattern(lambda x: one_of(-shared(-x), ~shared(~x)))
def double_negation(x: Tensor) -> Tensor:
    """Two negations cancel."""
    return x


@pattern(lambda a, b, c: one_of(a + shared(-b), a - shared(-c)))
def negated_operand(a: Tensor, b: Tensor | None, c: Tensor) -> Tensor:
    """`a + -b` is `a - b`, and `a - -c` is `a + c`."""
    return a + c if b is None else a - b


@rule(es.Abs, es.Relu, *_ROUNDINGS)
def idempotent(op: Node) -> Tensor | None:
    """These change nothing the second time, and no rounding changes a whole number."""
    done = _ROUNDINGS if op.function in _ROUNDINGS else (op.function,)
    return op.x if producer(op.x, *done) else None


@pattern(lambda x: abs(shared(-x)))
def magnitude_of_negation(x: Tensor) -> Tensor | None:
    """`|-x|` is `|x|`, unless `-x` wraps round to another unsigned number."""
    return None if x.dtype.is_unsigned else abs(x)


@pattern(lambda x: x**2)
def square(x: Tensor) -> Tensor:
    """A product is quicker than `pow`."""
    return x * x


@pattern(lambda x: x**0.5)
def square_root(x: Tensor) -> Tensor:
    """`pow(x, 0.5)` is `sqrt(x)`, except that it gives 0 for -0 and inf for -inf."""
    return abs(es.Where(x == -math.inf, x, es.Sqrt(x)))


@pattern(lambda condition, a, b: es.Where(shared(~condition), a, b))
def negated_condition(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Swap the branches instead."""
    return es.Where(condition, b, a)


@pattern(lambda holds, a, b: es.Where(number(holds), a, b))
def known_condition(holds: bool, a: Tensor, b: Tensor, y: Tensor) -> Tensor:
    """A condition that is the same everywhere takes one branch."""
    return _expanded(a if holds else b, y)


@rule(*_REDUCTIONS)
def no_axes(op: Node) -> Tensor | None:
    """A reduction along no axes changes nothing."""
    return None if op.axes else op.x


@pattern(
    lambda x, axes, reduced, shape: es.Reshape(
        named(reduced, one_of(*(reduction(x, axes) for reduction in _REDUCTIONS))), shape
    )
)
def restored_axes(x: Tensor, axes: Axes, reduced: Tensor, y: Tensor) -> Tensor | None:
    """A reshape that puts the reduced axes back is `keepdims`."""
    op = producer(reduced, *_REDUCTIONS)
    restores = y.shape == shapes.reduce(x.shape, axes, keepdims=True)
    return op.function(x, axes, keepdims=True) if op and restores else None


def _expanded(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape == like.shape else es.Expand(x, like.shape)


RULES = (
    *(neutral_operand, same_operands, double_negation, negated_operand, idempotent),
    *(magnitude_of_negation, square, square_root, negated_condition, known_condition),
    *(no_axes, restored_axes),
)
