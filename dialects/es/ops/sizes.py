"""Ops between open sizes and tensors, and the test that sizes fit."""

import numpy as np
from mlir.ir import Value

from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.ops.base import Elementwise, TensorOp
from milliner.dialects.es.types import INDICES, Array, shape_of
from milliner.dialects.kit import Op, op, operand
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, Symbol, product


class BadSizeError(InputError):
    """What evaluation raises where compiled code returns `MILLINER_BAD_SIZE`."""


@op("es", "size")
class SizeValue(Elementwise):
    """The value of `size`, as an int64 tensor of rank 0."""

    size: Dim

    def result_shape(self) -> shapes.Shape:
        return ()

    def result_dtype(self) -> ScalarType:
        return ScalarType.int64

    def evaluate(self) -> Array:
        if not -(2**63) <= (value := int(self.size)) < 2**63:
            raise BadSizeError(f"the size {value} does not fit in 64 bits")
        return np.array(value)


@op("es")
class Iota(TensorOp):
    """0, 1, 2 and so on: `size` numbers of type int64."""

    size: Dim

    def result_shape(self) -> shapes.Shape:
        return shapes.checked([self.size])

    def result_dtype(self) -> ScalarType:
        return ScalarType.int64

    def evaluate(self) -> Array:
        return np.arange(int(self.size))


@op("es")
class Measure(Op):
    """Defines the named `size`, for the rest of its block, as the one element of `x`.

    A value outside the bounds of `size` makes the call fail.
    """

    x: Value = operand(INDICES)
    size: Size

    @property
    def symbol(self) -> Symbol:
        assert isinstance(self.size.atom, Symbol)
        return self.size.atom

    def check(self) -> None:
        if not isinstance(self.size, Size) or not isinstance(self.size.atom, Symbol):
            raise InputError(f"defines one named size, not {self.size}")
        if product(shape := shape_of(self.x)) != 1:
            raise InputError(f"a size is one element, not the shape {list(shape)}")


@op("es")
class Require(Op):
    """Makes the call fail if `size` is negative. The ops after it rely on that."""

    size: Dim
    message: str
