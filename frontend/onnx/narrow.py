"""ONNX's 8-bit floats and narrower types, which `es` holds as one code in each byte.

The code of an integer is its value, and that of a float is its bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx

from milliner import es
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.ops.quantization import packed
from milliner.dialects.es.tensor import Builder
from milliner.dialects.es.types import Array
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor

_MAX_UNPACKED = 2**16  # A vector of no more elements takes a byte for each.


@dataclass(frozen=True)
class NarrowType:
    name: str  # As in `onnx.TensorProto`.
    bits: int

    @property
    def numpy(self) -> np.dtype[Any]:
        code = onnx.TensorProto.DataType.Value(self.name.upper())
        return onnx.helper.tensor_dtype_to_np_dtype(code)

    @property
    def is_float(self) -> bool:
        return self.name.startswith("float")

    @property
    def storage(self) -> ScalarType:
        return ScalarType.int8 if self.name.startswith("int") else ScalarType.uint8

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest code."""
        least = 0 if self.storage.is_unsigned else -(2 ** (self.bits - 1))
        return least, least + 2**self.bits - 1


NARROW_TYPES = {
    name: NarrowType(name, bits)
    for bits, names in {
        8: "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float8e8m0",
        6: "float6e2m3 float6e3m2",
        4: "float4e2m1 int4 uint4",
        2: "int2 uint2",
    }.items()
    for name in names.split()
}

ElementType: TypeAlias = ScalarType | NarrowType


class NarrowTensor(Tensor):
    """The codes of a narrow type. An op on them gives a plain tensor."""

    def __init__(self, codes: Tensor, kind: NarrowType) -> None:
        super().__init__(codes.builder, codes.ir_value)
        self.kind = kind


def type_of(x: Tensor) -> ElementType:
    return x.kind if isinstance(x, NarrowTensor) else x.dtype


def storage_of(kind: ElementType) -> ScalarType:
    return kind.storage if isinstance(kind, NarrowType) else kind


def bits_of(kind: ElementType) -> int:
    return kind.bits if isinstance(kind, NarrowType) else 8 * kind.bytes


def typed(codes: Tensor, kind: ElementType) -> Tensor:
    """`codes`, which are those of `kind`, marked as such."""
    if isinstance(kind, NarrowType):
        return NarrowTensor(codes, kind)
    return Tensor(codes.builder, codes.ir_value)


def from_low_bits(x: Tensor, kind: ElementType) -> Tensor:
    """The elements of `kind` that the lowest bits of `x` spell."""
    x = x.astype(storage_of(kind))
    if isinstance(kind, NarrowType) and (spare := 8 - kind.bits):
        x = x << spare >> spare
    return typed(x, kind)


def refuse(tensors: Sequence[Tensor | None], place: str = "its inputs") -> None:
    for x in tensors:
        if isinstance(x, NarrowTensor):
            raise UnsupportedError(f"{place} cannot be of type {x.kind.name}")


def to_codes(array: Array) -> Array:
    """An array of one of `ml_dtypes`' narrow types as compiled code has it. Others stay."""
    if (kind := kind_of(array)) is None:
        return array
    return array.view(np.uint8) if kind.is_float else array.astype(kind.storage.numpy)


def from_codes(codes: Array, kind: NarrowType) -> Array:
    return codes.view(kind.numpy) if kind.is_float else codes.astype(kind.numpy)


def constant(builder: Builder, array: Array) -> Tensor:
    """A constant of any type. Elements of 2 or 4 bits stay packed."""
    if (kind := kind_of(array)) is None:
        return builder.constant(array)
    codes = to_codes(array)
    is_short_vector = max(array.shape, default=1) == array.size <= _MAX_UNPACKED
    if kind.bits > 4 or is_short_vector or not array.size:
        return typed(builder.constant(codes), kind)
    count = 8 // kind.bits
    if array.shape[-1] % count:
        codes = np.pad(codes.reshape(-1), (0, -array.size % count))
    whole = builder.constant(packed(codes.reshape(*codes.shape[:-1], -1, count), kind.bits))
    fields = unpacked(whole, kind.bits)
    if fields.shape != array.shape:
        fields = fields[: array.size].reshape(array.shape)
    return typed(fields, kind)


def unpacked(x: Tensor, bits: int) -> Tensor:
    """The fields of the bytes in each row of `x`, in one row."""
    return x if bits == 8 else es.Unpack(x, bits).reshape(*x.shape[:-1], x.shape[-1] * (8 // bits))


def kind_of(array: Array) -> NarrowType | None:
    # ml_dtypes writes float8e8m0 as float8_e8m0fnu, and float4e2m1 as float4_e2m1fn.
    name = array.dtype.name.replace("_", "")
    return NARROW_TYPES.get(name) or NARROW_TYPES.get(name.rpartition("fn")[0])
