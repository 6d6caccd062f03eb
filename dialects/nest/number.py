"""Arithmetic on typed IR values, written with Python's operators.

Both sides must have one type, which a Python number adopts. A vector works lane by lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.scalar_type import ScalarType

Operand: TypeAlias = "Number | float"

# The `arith` op for floats, signed integers and unsigned integers.
_BINARY = {
    "add": ("addf", "addi", "addi"),
    "sub": ("subf", "subi", "subi"),
    "mul": ("mulf", "muli", "muli"),
    "div": ("divf", "divsi", "divui"),
    "rem": ("remf", "remsi", "remui"),
    "max": ("maximumf", "maxsi", "maxui"),
    "min": ("minimumf", "minsi", "minui"),
    "and": ("", "andi", "andi"),
    "or": ("", "ori", "ori"),
    "xor": ("", "xori", "xori"),
    "shl": ("", "shli", "shli"),
    "shr": ("", "shrsi", "shrui"),
}
# The predicate of `arith.cmpf` and `arith.cmpi`, likewise. Only `!=` holds for a NaN.
PREDICATES = {
    "==": (1, 0, 0),
    "!=": (13, 1, 1),
    "<": (4, 2, 6),
    "<=": (5, 3, 7),
    ">": (2, 4, 8),
    ">=": (3, 5, 9),
}


@dataclass(frozen=True, eq=False)
class Number:
    value: ir.Value
    dtype: ScalarType

    @staticmethod
    def constant(number: float, dtype: ScalarType) -> Number:
        element = dtype.in_register
        if dtype.is_float:
            attribute = ir.FloatAttr.get(element, float(number))
        elif dtype is ScalarType.bool:
            attribute = ir.BoolAttr.get(bool(number))
        else:
            half = 1 << (8 * dtype.bytes - 1)
            attribute = ir.IntegerAttr.get(element, (int(number) + half) % (2 * half) - half)
        return Number(emit.value("arith.constant", element, value=attribute), dtype)

    @staticmethod
    def load(buffer: ir.Value, subscripts: Sequence[ir.Value], dtype: ScalarType) -> Number:
        loaded = emit.value("memref.load", dtype.in_memory, buffer, *subscripts)
        if dtype is ScalarType.bool:
            return Number(loaded, ScalarType.uint8).cast(dtype)
        return Number(loaded, dtype)

    def store(self, buffer: ir.Value, subscripts: Sequence[ir.Value]) -> None:
        stored = self.cast(ScalarType.uint8) if self.dtype is ScalarType.bool else self
        emit.operation("memref.store", [stored.value, buffer, *subscripts])

    def like(self, other: Operand) -> Number:
        """`other` itself, or a Python number as a constant of this type and width."""
        if isinstance(other, Number):
            if other.dtype is not self.dtype:
                raise TypeError(f"{self.dtype.name} and {other.dtype.name} need a cast")
            return other
        constant = Number.constant(other, self.dtype)
        if isinstance(self.value.type, ir.VectorType):
            return self._apply("vector.broadcast", self.dtype, constant)
        return constant

    def binary(self, name: str, other: Operand) -> Number:
        arith_name = _BINARY[name][self._family]
        if not arith_name:
            raise TypeError(f"'{name}' takes integers, not {self.dtype.name}")
        return self._apply(f"arith.{arith_name}", self.dtype, self, self.like(other))

    def shift(self, name: str, count: Number) -> Number:
        """`shl` or `shr`. A count out of range, which is poison in LLVM, shifts every bit out."""
        last = 0 if self.dtype is ScalarType.bool else 8 * self.dtype.bytes - 1
        within = count.compare(">=", 0) & count.compare("<=", last)
        shifted = self.binary(name, within.select(count, last))
        keeps_sign = name == "shr" and not self.dtype.is_unsigned
        return shifted if keeps_sign else within.select(shifted, 0)

    def as_divisor(self) -> Number:
        """This integer, with 1 in place of 0 and -1, on which a processor may trap."""
        traps = self.compare("==", 0)
        if not self.dtype.is_unsigned:
            traps |= self.compare("==", -1)
        return traps.select(self.like(1), self)

    def compare(self, relation: str, other: Operand) -> Number:
        name = "arith.cmpf" if self.dtype.is_float else "arith.cmpi"
        operands = self.value, self.like(other).value
        predicate = PREDICATES[relation][self._family]
        flag = emit.value(name, self._shaped(ScalarType.bool), *operands, predicate=predicate)
        return Number(flag, ScalarType.bool)

    def math(self, name: str, *others: Operand) -> Number:
        """Apply the op `name` of the `math` dialect, such as `exp` or `fma`."""
        return self._apply(f"math.{name}", self.dtype, self, *map(self.like, others))

    def select(self, if_true: Number, if_false: Operand) -> Number:
        """Choose by this bool."""
        return if_true._apply("arith.select", if_true.dtype, self, if_true, if_true.like(if_false))

    def cast(self, dtype: ScalarType) -> Number:
        """Convert as C does. A float outside an integer type's range saturates; NaN gives 0."""
        source = self.dtype
        if dtype is source:
            return self
        if dtype is ScalarType.bool:
            return self.compare("!=", 0)
        if ScalarType.index in (source, dtype):
            if ScalarType.int64 in (source, dtype):
                return self._apply("arith.index_cast", dtype, self)
            return self.cast(ScalarType.int64).cast(dtype)
        if source.is_float and dtype.is_float:
            if source.bytes == dtype.bytes:
                return self.cast(ScalarType.float32).cast(dtype)
            name = "extf" if source.bytes < dtype.bytes else "truncf"
        elif source.is_float:
            return self._saturate(dtype)
        elif dtype.is_float:
            name = "uitofp" if source.is_unsigned else "sitofp"
        elif source.bytes < dtype.bytes or source is ScalarType.bool:
            name = "extui" if source.is_unsigned else "extsi"
        elif source.bytes > dtype.bytes:
            name = "trunci"
        else:
            return Number(self.value, dtype)
        return self._apply(f"arith.{name}", dtype, self)

    def bitcast(self, dtype: ScalarType) -> Number:
        return self._apply("arith.bitcast", dtype, self)

    def _saturate(self, dtype: ScalarType) -> Number:
        # LLVM's conversion is poison out of range, and that could reach a subscript.
        wide = self.cast(ScalarType.float32) if self.dtype.bytes < 4 else self
        bits = 8 * dtype.bytes
        low, end = (0, 2**bits) if dtype.is_unsigned else (-(2 ** (bits - 1)), 2 ** (bits - 1))
        exact = wide._apply("arith.fptoui" if dtype.is_unsigned else "arith.fptosi", dtype, wide)
        below = wide.compare("<", low).select(exact.like(low), 0)
        bounded_below = wide.compare(">=", low).select(exact, below)
        return wide.compare(">=", end).select(exact.like(end - 1), bounded_below)

    @property
    def _family(self) -> int:
        return 0 if self.dtype.is_float else 2 if self.dtype.is_unsigned else 1

    def _shaped(self, dtype: ScalarType) -> ir.Type:
        own = self.value.type
        if isinstance(own, ir.VectorType):
            return ir.VectorType.get(own.shape, dtype.in_register)
        return dtype.in_register

    def _apply(self, name: str, dtype: ScalarType, *operands: Number) -> Number:
        return Number(emit.value(name, self._shaped(dtype), *(o.value for o in operands)), dtype)

    def __add__(self, other: Operand) -> Number:
        return self.binary("add", other)

    def __sub__(self, other: Operand) -> Number:
        return self.binary("sub", other)

    def __mul__(self, other: Operand) -> Number:
        return self.binary("mul", other)

    def __truediv__(self, other: Operand) -> Number:
        """Integers truncate toward zero, and must not be divided by zero."""
        return self.binary("div", other)

    def __and__(self, other: Operand) -> Number:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Number:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Number:
        return self.binary("xor", other)

    def __lshift__(self, other: Operand) -> Number:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Number:
        return self.binary("shr", other)

    def __radd__(self, other: float) -> Number:
        return self.like(other) + self

    def __rsub__(self, other: float) -> Number:
        return self.like(other) - self

    def __rmul__(self, other: float) -> Number:
        return self.like(other) * self

    def __rtruediv__(self, other: float) -> Number:
        return self.like(other) / self

    def __neg__(self) -> Number:
        return self._apply("arith.negf", self.dtype, self) if self.dtype.is_float else 0 - self

    def __abs__(self) -> Number:
        if self.dtype.is_float:
            return self.math("absf")
        return self if self.dtype.is_unsigned else self.binary("max", -self)
