"""Which types convert to which without a `cast`."""

import math
from typing import Any

import numpy as np

from milliner.dialects.errors import InputError
from milliner.dialects.nest.language.sites import TraceError
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType

_PYTHON_TYPES = {float: ScalarType.float32, int: ScalarType.int64, bool: ScalarType.bool}
_SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
SIGNED_BY_BYTES = {size: ScalarType[f"int{8 * size}"] for size in (1, 2, 4, 8)}


def scalar_type(given: Any) -> ScalarType:
    """Read the `element_type` of an array, scalar, cast or cache."""
    found = _PYTHON_TYPES.get(given, given) if isinstance(given, type) else given
    if not isinstance(found, ScalarType) or found in (ScalarType.void, ScalarType.undefined):
        raise InputError(f"expected float, int or a ScalarType that has values, not {given!r}")
    return found


def type_size_bytes(element_type: Any) -> int:
    """How many bytes an element of this type takes in memory."""
    return scalar_type(element_type).bytes


def converts(source: ScalarType, wanted: ScalarType) -> bool:
    if source is wanted or source is ScalarType.bool:
        return True
    if source is ScalarType.index or wanted is ScalarType.bool:
        return False
    if source.is_float:
        return wanted.is_float and wanted.bytes >= source.bytes
    return wanted.bytes >= source.bytes or wanted is ScalarType.float32


def joined(left: ScalarType, right: ScalarType) -> ScalarType:
    """The type in which two operands meet."""
    if converts(left, right):
        return right
    if converts(right, left):
        return left
    raise TraceError(f"{left.name} and {right.name} do not mix; convert one with cast(value, type)")


def limits(dtype: ScalarType) -> tuple[int, int]:
    """The least and greatest value of an integer type."""
    if dtype is ScalarType.bool:
        return 0, 1
    found = np.iinfo(dtype.numpy)
    return int(found.min), int(found.max)


def literal_type(number: float) -> ScalarType:
    """The type of a Python number that meets no other."""
    if isinstance(number, bool | float):
        return _PYTHON_TYPES[type(number)]
    for dtype in (*SIGNED_BY_BYTES.values(), ScalarType.uint64):
        if literal_fits(number, dtype):
            return dtype
    return ScalarType.float32


def literal_fits(number: float, dtype: ScalarType) -> bool:
    if dtype.is_float:
        return True
    least, greatest = limits(dtype)
    return number % 1 == 0 and least <= number <= greatest


def literal_loss(number: float, dtype: ScalarType) -> float | None:
    """What a Python number turns into in `dtype`, if that is worse than rounding."""
    if dtype.is_float:
        with np.errstate(all="ignore"):
            held = float(np.array(float(number)).astype(dtype.numpy))
        return held if held != number and (held == 0 or math.isinf(held)) else None
    if literal_fits(number, dtype):
        return None
    least, greatest = limits(dtype)
    if isinstance(number, float):
        return 0 if math.isnan(number) else int(min(max(number, least), greatest))
    return (number - least) % (greatest - least + 1) + least


def is_bit_pattern(number: float, dtype: ScalarType) -> bool:
    """Whether it names the bits of an integer type, as -1 and 0xFFFFFFFF do for 32 of them."""
    half = 1 << (8 * dtype.bytes - 1)
    return isinstance(number, int) and not dtype.is_float and -half <= number < 2 * half


def literal(number: float, dtype: ScalarType) -> Number:
    """A constant, converted as `Number.cast` would convert it at run time."""
    if isinstance(number, float) and not dtype.is_float and dtype is not ScalarType.bool:
        number = number if (held := literal_loss(number, dtype)) is None else held
    return Number.constant(number, dtype)


def holds_every_value(wide: ScalarType, narrow: ScalarType) -> bool:
    if narrow.is_float:
        return wide is narrow or (wide.is_float and wide.bytes > narrow.bytes)
    least, greatest = limits(narrow)
    if wide.is_float:
        return max(-least, greatest) <= 1 << _SIGNIFICANT_BITS[wide.name]
    return literal_fits(least, wide) and literal_fits(greatest, wide)
