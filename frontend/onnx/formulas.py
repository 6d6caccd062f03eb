"""The elements of small tensors as formulas over open sizes. This is how shapes travel as data.

An integer or a bool is a `Dim`, and a float a `_Ratio`. What needs a kernel is a `Datum`.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from mlir import ir

from milliner.dialects.es import numerics, ops, shapes
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of, shape_of, tensor_op
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, always, bounds, maximum, minimum

MAX_FOLLOWED = 2 * shapes.MAX_RANK  # As many elements as the pads of any tensor.

_MAX_DENOMINATOR = 1024
_HARMLESS = Fraction(1, 2**25)  # An error this small cannot move a float32 off a whole number.


@dataclass(frozen=True)
class Datum:
    """The element at a row-major position of a tensor."""

    value: ir.Value
    position: int


@dataclass(frozen=True)
class _Ratio:
    """A float. Unless it `is_exact`, it was rounded, though never to or from a whole number."""

    numerator: Dim
    denominator: int = 1
    is_exact: bool = True

    def floor(self) -> Dim:
        return self.numerator // self.denominator

    def __neg__(self) -> "_Ratio":
        return _Ratio(-self.numerator, self.denominator, self.is_exact)


_Element: TypeAlias = Dim | _Ratio | Datum


class Formulas:
    def __init__(self, known_value: Callable[[ir.Value], Array | None]) -> None:
        self._known_value = known_value
        self._elements: dict[ir.Value, Array] = {}

    def of(self, value: ir.Value) -> Array:
        """An array of objects in the shape of `value`, which `is_followed`."""
        pending = [value]
        while pending:
            if (current := pending.pop()) in self._elements:
                continue
            op = tensor_op(current)
            inputs = list(op.inputs()) if op else []
            if not all(map(is_followed, inputs)):
                op = None
            elif missing := [each for each in inputs if each not in self._elements]:
                pending += [current, *missing]
                continue
            self._elements[current] = self._computed(current, op)
        return self._elements[value]

    def _computed(self, value: ir.Value, op: ops.TensorOp | None) -> Array:
        if (array := self._known_value(value)) is not None:
            found = _each(_from_number, array.astype(float) if dtype_of(value).is_float else array)
        else:
            found = _evaluate(op, [self._elements[x] for x in op.inputs()]) if op else None
        elements = np.empty(tuple(map(int, shape_of(value))), object)
        elements[...] = found
        for position, element in enumerate(elements.flat):
            if element is None:
                elements.flat[position] = Datum(value, position)
        return elements


def is_followed(value: ir.Value) -> bool:
    if not isinstance(value.type, ir.RankedTensorType) or not value.type.has_static_shape:
        return False
    return math.prod(max(size, 1) for size in value.type.shape) <= MAX_FOLLOWED


def as_number(element: _Element) -> float | None:
    """The element, if it is the same at every call."""
    if isinstance(element, _Ratio) and element.is_exact and isinstance(element.numerator, int):
        return element.numerator / element.denominator
    return element if isinstance(element, int) else None


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*(np.asarray(x, object) for x in arrays))


def _from_number(number: float) -> _Element | None:
    if not isinstance(number, float):
        return int(number)
    if not abs(number) <= shapes.MAX_ELEMENTS:
        return None
    near = Fraction(number).limit_denominator(_MAX_DENOMINATOR)
    if abs(near - Fraction(number)) > abs(near) * _HARMLESS or (
        not number and str(number) != "0.0"
    ):
        return None
    return _Ratio(near.numerator, near.denominator, near == number)


def _evaluate(op: ops.TensorOp, operands: list[Array]) -> Any:
    """The elements of the result, with None for each that has no formula."""
    match op:
        case ops.SizeValue():
            return op.size
        case ops.Slice() if any(isinstance(start, Size) for start in op.starts):
            return None
        case ops.View():
            return op.evaluate(*operands)
        case ops.Concat():
            return op.evaluate(operands)
        case ops.Gather() | ops.Scatter(reduction="none"):
            x, indices, *updates = operands
            if not all(isinstance(index, int) for index in indices.flat):
                return None
            try:
                return op.evaluate(x, indices.astype(np.int64), *updates)
            except ops.IndexOutOfRangeError:
                return None
        case ops.Elementwise():
            return _each(lambda *elements: _element(op, elements), *operands)
        case ops.Reduction() if type(op) in _FOLDS and operands[0].size:
            (x,), axes = operands, shapes.axes(op.axes, operands[0].ndim)
            if not all(isinstance(element, Dim) for element in x.flat):
                return None
            fold = np.frompyfunc(_FOLDS[type(op)], 2, 1)
            x = reduce(lambda x, axis: fold.reduce(x, axis, keepdims=True), axes, x)
            return _each(lambda total: _within(total, dtype_of(op.y)), x.reshape(op.y.type.shape))
    return None


def _element(op: ops.Elementwise, operands: tuple[Any, ...]) -> _Element | None:
    dtype = dtype_of(op.y)
    if isinstance(op, ops.Where) and isinstance(operands[0], int):
        chosen: _Element = operands[1 if operands[0] else 2]
        return chosen
    if any(isinstance(each, Datum) for each in operands) or (dtype.is_float and dtype.bytes < 4):
        return None
    if isinstance(op, ops.Cast):
        return _cast(operands[0], dtype)
    if any(isinstance(each, _Ratio) for each in operands):
        return _of_floats(op, *operands)
    table = _OF_BOOLS if dtype_of(op.data()[0]) is ScalarType.bool else {}
    function = table.get(type(op)) or _OF_INTEGERS.get(type(op))
    return None if function is None else _within(function(*operands), dtype)


def _within(number: Dim | None, dtype: ScalarType) -> Dim | None:
    """`number`, unless the type may wrap it. Sizes are taken to fit in 32 bits or more."""
    if number is None or dtype is ScalarType.bool:
        return number
    least, greatest = numerics.extremes(dtype)
    if isinstance(number, Size) and dtype.bytes >= 4:
        is_modest = all(abs(factor) < greatest // 2 for factor in number.terms.values())
        return number if is_modest and (least < 0 or always(number)) else None
    low, high = bounds(number)
    return number if least <= low and high <= greatest else None


def _cast(x: Dim | _Ratio, dtype: ScalarType) -> _Element | None:
    if isinstance(x, _Ratio):
        if dtype.is_float:
            return x
        if dtype is not ScalarType.bool:
            return _within(_truncated(x.numerator, x.denominator), dtype)
        x = x.numerator
    if dtype is ScalarType.bool:
        return 1 - _equal(x, 0)
    if dtype.is_float:
        return _Ratio(x) if isinstance(x, Size) or abs(x) <= 2**24 else None
    return _within(x, dtype)


def _of_floats(op: ops.Elementwise, a: Any, b: Any = None, *others: Any) -> _Element | None:
    match op:
        case ops.Floor():
            return _Ratio(a.floor())
        case ops.Ceil():
            return -_Ratio((-a).floor())
        case ops.Neg():
            negated: _Ratio = -a
            return negated
        case ops.Mul() if _is_product_sound(a, b) or _is_product_sound(b, a):
            numerator, denominator = a.numerator * b.numerator, a.denominator * b.denominator
            return _reduced(numerator, denominator, a.is_exact and b.is_exact)
        case ops.Div() if a.is_exact and b.is_exact and as_number(b):
            sign = 1 if b.numerator > 0 else -1
            return _reduced(sign * a.numerator * b.denominator, a.denominator * abs(b.numerator))
        case ops.Add() | ops.Sub() | ops.Min() | ops.Max() | ops.Comparison():
            is_exact = a.is_exact and b.is_exact
            is_moved_by_whole = any(x.is_exact and x.denominator == 1 for x in (a, b))
            # Only a quotient is exact where it is whole. A factor such as 0.1 has no such places.
            if is_exact or (is_moved_by_whole and isinstance(a.numerator * b.numerator, Size)):
                found = _OF_INTEGERS[type(op)](
                    a.numerator * b.denominator, b.numerator * a.denominator
                )
                if isinstance(op, ops.Comparison) or found is None:
                    return found
                return _reduced(found, a.denominator * b.denominator, is_exact)
    return None


def _is_product_sound(a: _Ratio, b: _Ratio) -> bool:
    """A rounded factor must be a constant such as 0.1, whose error is known to be harmless."""
    return a.is_exact and (b.is_exact or isinstance(b.numerator, int))


def _reduced(numerator: Dim, denominator: int, is_exact: bool = True) -> _Ratio | None:
    factors = numerator.terms.values() if isinstance(numerator, Size) else [numerator]
    common = math.gcd(denominator, *factors)
    numerator, denominator = numerator // common, denominator // common
    is_exact = is_exact and denominator.bit_count() == 1
    if denominator > _MAX_DENOMINATOR or (isinstance(numerator, int) and not is_exact):
        return None
    return _Ratio(numerator, denominator, is_exact)


def _less(a: Dim, b: Dim) -> Dim:
    return minimum(maximum(b - a, 0), 1)


def _equal(a: Dim, b: Dim) -> Dim:
    return 1 - _less(a, b) - _less(b, a)


def _truncated(a: Dim, b: Dim) -> Dim | None:
    if not always(b):
        return _truncated(-a, -b) if always(-b) else None
    return maximum(a, 0) // b - maximum(-a, 0) // b


def _remainder(a: Dim, b: Dim) -> Dim | None:
    quotient = _truncated(a, b) if always(b - 1) else None
    return None if quotient is None else a - quotient * b


_OF_INTEGERS: dict[type, Callable[..., Dim | None]] = {
    ops.Abs: lambda x: maximum(x, -x),
    ops.Add: operator.add,
    ops.Div: lambda a, b: 0 if b == 0 else _truncated(a, b),
    ops.Equal: _equal,
    ops.Less: _less,
    ops.LessOrEqual: lambda a, b: 1 - _less(b, a),
    ops.Max: maximum,
    ops.Min: minimum,
    ops.Mul: operator.mul,
    ops.Neg: operator.neg,
    ops.Relu: lambda x: maximum(x, 0),
    ops.Rem: _remainder,
    ops.Sub: operator.sub,
    ops.Where: lambda holds, a, b: b + holds * (a - b),
}

_OF_BOOLS: dict[type, Callable[..., Dim | None]] = {
    ops.And: minimum,
    ops.Not: lambda x: 1 - x,
    ops.Or: maximum,
    ops.Xor: lambda a, b: maximum(a, b) - minimum(a, b),
}

_FOLDS: dict[type, Callable[[Dim, Dim], Dim]] = {
    ops.ReduceMax: maximum,
    ops.ReduceMin: minimum,
    ops.ReduceProd: operator.mul,
    ops.ReduceSum: operator.add,
}
