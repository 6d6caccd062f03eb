"""Elementwise ops of one operand."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mlir.ir import Value

from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics
from milliner.dialects.es.numerics import wide
from milliner.dialects.es.ops.base import Elementwise, family
from milliner.dialects.es.types import (
    BITS,
    FLOATS,
    NUMBERS,
    TENSOR,
    Array,
    dtype_of,
)
from milliner.dialects.kit import op, operand
from milliner.dialects.scalar_type import ScalarType


@family
class Unary(Elementwise):
    x: Value = operand(TENSOR)


@op("es")
class Neg(Unary):
    """`-x`. Integers wrap."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.negative)


@op("es")
class Abs(Unary):
    """`|x|`. The least signed integer stays as it is."""

    TAKES = NUMBERS

    evaluate = staticmethod(np.abs)


@op("es")
class Exp(Unary):
    """e to the power `x`."""

    TAKES = FLOATS

    evaluate = staticmethod(np.exp)


@op("es")
class Log(Unary):
    """The natural logarithm."""

    TAKES = FLOATS

    evaluate = staticmethod(np.log)


@op("es")
class Sqrt(Unary):
    """The square root."""

    TAKES = FLOATS

    evaluate = staticmethod(np.sqrt)


@op("es")
class Erf(Unary):
    """The error function."""

    TAKES = FLOATS

    def evaluate(self, x: Array) -> Any:
        return numerics.erf(wide(x))


@op("es")
class Tanh(Unary):
    """The hyperbolic tangent."""

    TAKES = FLOATS

    evaluate = staticmethod(np.tanh)


@op("es")
class Sin(Unary):
    """The sine of `x` radians."""

    TAKES = FLOATS

    evaluate = staticmethod(np.sin)


@op("es")
class Cos(Unary):
    """The cosine of `x` radians."""

    TAKES = FLOATS

    evaluate = staticmethod(np.cos)


@op("es")
class Atan(Unary):
    """The angle, in radians, whose tangent is `x`."""

    TAKES = FLOATS

    evaluate = staticmethod(np.arctan)


@op("es")
class Floor(Unary):
    """Round down."""

    TAKES = FLOATS

    evaluate = staticmethod(np.floor)


@op("es")
class Ceil(Unary):
    """Round up."""

    TAKES = FLOATS

    evaluate = staticmethod(np.ceil)


@op("es")
class Round(Unary):
    """Round to the nearest whole number; ties go to the even one."""

    TAKES = FLOATS

    evaluate = staticmethod(np.rint)


@op("es")
class Relu(Unary):
    """`max(x, 0)`. NaN stays NaN."""

    TAKES = NUMBERS

    def evaluate(self, x: Array) -> Any:
        return np.maximum(x, x.dtype.type(0))


@op("es")
class Sigmoid(Unary):
    """`1 / (1 + exp(-x))`."""

    TAKES = FLOATS

    def evaluate(self, x: Array) -> Any:
        return 1 / (1 + np.exp(-wide(x)))


@op("es")
class Silu(Unary):
    """`x * sigmoid(x)`."""

    TAKES = FLOATS

    def evaluate(self, x: Array) -> Any:
        return wide(x) / (1 + np.exp(-wide(x)))


@op("es")
class Not(Unary):
    """Flip a bool, or each bit of an integer."""

    TAKES = BITS

    evaluate = staticmethod(np.invert)


@op("es")
class Gelu(Unary):
    """`x / 2 * (1 + erf(x / sqrt(2)))`, or if `approximate` the usual formula with tanh."""

    TAKES = FLOATS

    approximate: bool = False

    def evaluate(self, x: Array) -> Any:
        x = wide(x)
        if self.approximate:
            return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        return x / 2 * (1 + numerics.erf(x / math.sqrt(2)))


@op("es")
class Cast(Unary):
    """Convert as C does. A float outside an integer type's range saturates; NaN gives 0."""

    to: ScalarType

    def result_dtype(self) -> ScalarType:
        return self.to

    def evaluate(self, x: Array) -> Any:
        return numerics.cast(x, self.to)


@op("es")
class Widen(Cast):
    """A cast that each kernel does as it reads, so that `x` is never stored in the wider type.

    `bounds` may promise the least and the greatest element, and the most in size that two
    neighbours along a product's sum add up to.
    """

    bounds: Sequence[int] = ()


@op("es")
class Bitcast(Unary):
    """The same bits, read as another type of the same width."""

    TAKES = NUMBERS

    to: ScalarType

    def check(self) -> None:
        super().check()
        if self.to not in NUMBERS.members or self.to.bytes != dtype_of(self.x).bytes:
            raise InputError(f"cannot read the bits of {dtype_of(self.x).name} as {self.to.name}")

    def result_dtype(self) -> ScalarType:
        return self.to

    def evaluate(self, x: Array) -> Any:
        return x.view(self.to.numpy)
