"""Element types, and what NumPy, C and each dialect call them."""

from __future__ import annotations

import builtins
from enum import Enum
from functools import cache, cached_property
from typing import Any

import numpy as np
from mlir import ir

from milliner.dialects.errors import UnsupportedError


class ScalarType(Enum):
    """The type of an array element or a scalar."""

    bool = "i1"
    int8 = "i8"
    int16 = "i16"
    int32 = "i32"
    int64 = "i64"
    uint8 = "ui8"
    uint16 = "ui16"
    uint32 = "ui32"
    uint64 = "ui64"
    index = "index"
    float16 = "f16"
    bfloat16 = "bf16"
    float32 = "f32"
    float64 = "f64"
    void = "none"
    undefined = "undefined"

    @staticmethod
    def from_numpy(dtype: Any) -> ScalarType:
        """The type that holds the same values as a NumPy dtype, or the name of one."""
        is_named = isinstance(dtype, str) and dtype == "bfloat16"  # NumPy may not know it yet.
        name = "bfloat16" if is_named else np.dtype(dtype).name
        if name == "void" or name not in ScalarType.__members__:
            raise UnsupportedError(f"elements of type {name} are not supported")
        return ScalarType[name]

    @staticmethod
    @cache
    def from_mlir(element: ir.Type) -> ScalarType:
        """Read an element type; a signless integer counts as signed."""
        try:
            return ScalarType(str(element))
        except ValueError:
            raise UnsupportedError(f"elements of type {element} are not supported") from None

    @property
    def is_float(self) -> builtins.bool:
        return "f" in self.value[:2]

    @property
    def is_unsigned(self) -> builtins.bool:
        return self.value.startswith("ui") or self is ScalarType.bool

    @property
    def bytes(self) -> int:
        return 2 if self is ScalarType.bfloat16 else self.numpy.itemsize

    @property
    def numpy(self) -> np.dtype[Any]:
        if self is not ScalarType.bfloat16:
            return np.dtype("int64" if self is ScalarType.index else self.name)
        from ml_dtypes import bfloat16  # Some of its releases are slow to import.

        dtype: np.dtype[Any] = np.dtype(bfloat16)
        return dtype

    @property
    def c_name(self) -> str:
        plain = {"bool": "bool", "float32": "float", "float64": "double", "index": "int64_t"}
        return plain.get(self.name, f"{self.name}_t")

    @cached_property
    def in_tensor(self) -> ir.Type:
        """The MLIR type in `es`, where an integer carries its signedness."""
        return ir.Type.parse(self.value)

    @cached_property
    def in_register(self) -> ir.Type:
        """The MLIR type that `arith` computes on: integers are signless."""
        return ir.Type.parse(self.value.removeprefix("u"))

    @property
    def in_memory(self) -> ir.Type:
        """The MLIR type in a buffer. A bool takes a byte, as a vector of `i1` would not."""
        return (ScalarType.int8 if self is ScalarType.bool else self).in_register
