"""What users pass to the builder, as the arrays and attributes that ops hold."""

import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics
from milliner.dialects.es.types import Array
from milliner.dialects.scalar_type import ScalarType

DType: TypeAlias = ScalarType | DTypeLike


def as_dtype(given: DType) -> ScalarType:
    if isinstance(given, ScalarType):
        return given
    try:
        if given is not None:
            return ScalarType.from_numpy(given)
    except TypeError:
        pass
    raise InputError(f"{given!r} is not an element type, such as 'float32'")


def as_integers(given: Any) -> tuple[int, ...]:
    several = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
    try:
        return tuple(map(operator.index, given if several else [given]))
    except TypeError:
        raise InputError(f"expected whole numbers, not {given!r}") from None


def as_attribute(name: str, given: Any, hint: Any) -> Any:
    if hint is ScalarType:
        return as_dtype(given)
    if hint == Sequence[int]:
        return as_integers(given)
    kinds = {bool: numbers.Integral | np.bool_, int: numbers.Integral, float: numbers.Real}
    if not isinstance(given, kinds.get(hint, hint)):
        raise InputError(f"'{name}' must be of type {hint.__name__}, not {given!r}")
    return hint(given)


def as_array(given: Any, dtype: ScalarType | None) -> Array:
    """An array that nobody else can change. Without a `dtype`, Python's floats are float32."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError("the rows of a constant must have equal lengths") from None
    if array.dtype.kind in "OSU":
        raise InputError(f"expected a tensor, an array or a number, not {given!r:.60}")
    own = ScalarType.from_numpy(array.dtype)
    if dtype is None:
        from_numpy = isinstance(given, np.ndarray | np.generic)
        dtype = ScalarType.float32 if own.is_float and not from_numpy else own
    if array.dtype == dtype.numpy and _is_immutable(array):
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype.numpy, order="C")
    if (
        not dtype.is_float
        and own is not dtype
        and (lost := converted != numerics.wide(array)).any()
    ):
        raise InputError(f"{array[lost][0]} is not a value of {dtype.name}: cast the tensor first")
    return converted


def _is_immutable(array: Array) -> bool:
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, bytes)
