"""Elementwise ops of several operands, which broadcast as in NumPy."""

from typing import Any

import numpy as np
from mlir.ir import Value

from milliner.dialects.es import numerics
from milliner.dialects.es.numerics import wide
from milliner.dialects.es.ops.base import Elementwise, family
from milliner.dialects.es.types import (
    BITS,
    CONDITION,
    FLOATS,
    INTEGERS,
    NUMBERS,
    TENSOR,
    Array,
)
from milliner.dialects.kit import op, operand
from milliner.dialects.scalar_type import ScalarType


@family
class Binary(Elementwise):
    a: Value = operand(TENSOR)
    b: Value = operand(TENSOR)


class Comparison(Binary):
    def result_dtype(self) -> ScalarType:
        return ScalarType.bool


@op("es")
class Add(Binary):
    """`a + b`. Integers wrap."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.add)


@op("es")
class Sub(Binary):
    """`a - b`. Integers wrap."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.subtract)


@op("es")
class Mul(Binary):
    """`a * b`. Integers wrap."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.multiply)


@op("es")
class Div(Binary):
    """`a / b`. Integers truncate toward zero, wrap, and give 0 for a zero divisor."""

    TAKES = NUMBERS

    def evaluate(self, a: Array, b: Array) -> Any:
        return a / b if numerics.is_float(a) else (a - np.fmod(a, b)) // b


@op("es")
class Rem(Binary):
    """The remainder of `a / b`, with the sign of `a`. Integers give 0 for a zero divisor."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.fmod)


@op("es")
class Pow(Binary):
    """`a` to the power `b`, as C's `pow`."""

    TAKES = FLOATS

    def evaluate(self, a: Array, b: Array) -> Any:
        # NumPy takes a square root for a lone exponent of 0.5, and so differs at -0 and -inf.
        return np.float_power(wide(a), wide(b))


@op("es")
class Max(Binary):
    """The greater of `a` and `b`, or NaN if either is."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.maximum)


@op("es")
class Min(Binary):
    """The lesser of `a` and `b`, or NaN if either is."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.minimum)


@op("es")
class And(Binary):
    """`a & b`."""

    TAKES = BITS

    evaluate = staticmethod(np.bitwise_and)


@op("es")
class Or(Binary):
    """`a | b`."""

    TAKES = BITS

    evaluate = staticmethod(np.bitwise_or)


@op("es")
class Xor(Binary):
    """`a ^ b`."""

    TAKES = BITS

    evaluate = staticmethod(np.bitwise_xor)


@op("es")
class ShiftLeft(Binary):
    """`a << b`. A negative `b`, or one of the width or more, shifts every bit out."""

    TAKES = INTEGERS

    evaluate = staticmethod(np.left_shift)


@op("es")
class ShiftRight(Binary):
    """`a >> b`, keeping the sign. A negative `b`, or the width or more, shifts every bit out."""

    TAKES = INTEGERS

    evaluate = staticmethod(np.right_shift)


@op("es")
class Equal(Comparison):
    """`a == b`."""

    evaluate = staticmethod(np.equal)


@op("es")
class Less(Comparison):
    """`a < b`."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.less)


@op("es")
class LessOrEqual(Comparison):
    """`a <= b`."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.less_equal)


@op("es")
class Where(Elementwise):
    """`a` where `condition` holds, and `b` elsewhere."""

    condition: Value = operand(CONDITION)
    a: Value = operand(TENSOR)
    b: Value = operand(TENSOR)

    evaluate = staticmethod(np.where)
