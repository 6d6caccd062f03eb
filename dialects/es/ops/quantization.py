"""Ops between numbers and the few bits that stand for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mlir.ir import Value

from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics
from milliner.dialects.es.ops.base import Elementwise, TensorOp
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    TENSOR,
    Array,
    DTypes,
    dtype_of,
    shape_of,
    tensor_of,
)
from milliner.dialects.kit import op, operand
from milliner.dialects.scalar_type import ScalarType

_NUMBER = tensor_of("a tensor of floats or integers", NUMBERS.members)
_CODE = tensor_of(
    "a tensor of integers of 8 or 16 bits", frozenset(x for x in INTEGERS.members if x.bytes <= 2)
)


@op("es")
class Quantize(Elementwise):
    """`round(x / scale) + zero_point`, in the type of `zero_point`. Ties go to the even number.

    The result saturates at the two `limits`, by default those of its type. NaN gives the lower.
    """

    TAKES = FLOATS

    x: Value = operand(TENSOR)
    scale: Value = operand(TENSOR)
    zero_point: Value = operand(_CODE)
    limits: Sequence[int] = ()

    def normalise(self) -> None:
        if not self.limits and _CODE.accepts(self.zero_point.type):
            self.limits = tuple(map(int, numerics.extremes(self.result_dtype())))

    def check(self) -> None:
        super().check()
        least, greatest = numerics.extremes(dtype := self.result_dtype())
        if len(self.limits) != 2 or not least <= self.limits[0] <= self.limits[1] <= greatest:
            raise InputError(f"'limits' must be two values of {dtype.name}, the lower first")

    def result_dtype(self) -> ScalarType:
        return dtype_of(self.zero_point)

    def evaluate(self, x: Array, scale: Array, zero_point: Array) -> Any:
        code = np.rint(numerics.wide(np.asarray(x / scale))) + zero_point
        return np.minimum(np.fmax(code, self.limits[0]), self.limits[1])


@op("es")
class Dequantize(Elementwise):
    """`(x - zero_point) * scale`, in the type of `scale`. The difference does not wrap.

    `zero_point` has the type of `x` or of `scale`. A constant `x` stays narrow in the library.
    """

    TAKES = DTypes("floats or int32", FLOATS.members | {ScalarType.int32})

    x: Value = operand(_NUMBER)
    scale: Value = operand(TENSOR)
    zero_point: Value | None = operand(_NUMBER, default=None)

    def check(self) -> None:
        super().check()
        own, wanted = dtype_of(self.x), dtype_of(self.scale)
        if own.bytes > 4 or (own.is_float and not wanted.is_float):
            raise InputError(f"cannot make {wanted.name} from {own.name}")
        if self.zero_point is not None and dtype_of(self.zero_point) not in (own, wanted):
            raise InputError(f"'zero_point' must be {own.name} or {wanted.name}")

    def evaluate(self, x: Array, scale: Array, zero_point: Array | None) -> Any:
        working = (
            np.promote_types(scale.dtype, np.float32) if numerics.is_float(scale) else np.int32
        )
        if zero_point is not None:
            are_whole = not (numerics.is_float(x) or numerics.is_float(zero_point))
            exact = np.int64 if are_whole else working
            x = x.astype(exact) - zero_point.astype(exact)
        return x.astype(working) * scale.astype(working)


@op("es")
class Unpack(TensorOp):
    """The fields of 1, 2 or 4 `bits` in each byte of `x`, lowest first, along a new last axis.

    They are signed if `x` is.
    """

    TAKES = DTypes("int8 or uint8", frozenset([ScalarType.int8, ScalarType.uint8]))

    x: Value = operand(TENSOR)
    bits: int = 4

    def check(self) -> None:
        super().check()
        if self.bits not in (1, 2, 4):
            raise InputError(f"'bits' must be 1, 2 or 4, not {self.bits}")

    def result_shape(self) -> Shape:
        return *shape_of(self.x), 8 // self.bits

    def evaluate(self, x: Array) -> Any:
        spare = 8 - self.bits
        return np.stack([x << spare - start >> spare for start in range(0, 8, self.bits)], -1)


def packed(fields: Array, bits: int) -> Array:
    """The bytes that `Unpack` turns into `fields`."""
    whole = np.zeros(fields.shape[:-1], fields.dtype)
    for number, start in enumerate(range(0, 8, bits)):
        whole |= (fields[..., number] & (1 << bits) - 1) << start
    return whole
