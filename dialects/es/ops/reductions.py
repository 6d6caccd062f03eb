"""Ops that combine the elements along some axes."""

from collections.abc import Sequence
from typing import Any

from mlir.ir import Value

from milliner.dialects.es import numerics, shapes
from milliner.dialects.es.numerics import wide
from milliner.dialects.es.ops.base import TensorOp, family
from milliner.dialects.es.types import FLOATS, NUMBERS, TENSOR, Array, dtype_of, shape_of
from milliner.dialects.kit import op, operand


@family
class Reduction(TensorOp):
    """With no `axes`, nothing is reduced. With `keepdims`, each stays as an axis of size 1."""

    x: Value = operand(TENSOR)
    axes: Sequence[int]
    keepdims: bool = False

    def result_shape(self) -> shapes.Shape:
        return shapes.reduce(shape_of(self.x), self.axes, self.keepdims)


@op("es")
class ReduceSum(Reduction):
    """The sum along `axes`."""

    TAKES = NUMBERS

    def evaluate(self, x: Array) -> Any:
        return wide(x).sum(tuple(self.axes), keepdims=self.keepdims)


@op("es")
class ReduceMean(Reduction):
    """The mean along `axes`. That of no elements is NaN."""

    TAKES = FLOATS

    def evaluate(self, x: Array) -> Any:
        return numerics.mean(wide(x), tuple(self.axes), self.keepdims)


@op("es")
class ReduceMax(Reduction):
    """The greatest along `axes`, or NaN if any is. That of no elements is the type's least."""

    def evaluate(self, x: Array) -> Any:
        least, _ = numerics.extremes(dtype_of(self.x))
        return wide(x).max(tuple(self.axes), keepdims=self.keepdims, initial=least)


@op("es")
class ReduceMin(Reduction):
    """The least along `axes`, or NaN if any is. That of no elements is the type's greatest."""

    def evaluate(self, x: Array) -> Any:
        _, greatest = numerics.extremes(dtype_of(self.x))
        return wide(x).min(tuple(self.axes), keepdims=self.keepdims, initial=greatest)


@op("es")
class ReduceProd(Reduction):
    """The product along `axes`."""

    TAKES = NUMBERS

    def evaluate(self, x: Array) -> Any:
        return wide(x).prod(tuple(self.axes), keepdims=self.keepdims)
