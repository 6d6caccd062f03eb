"""What users pass to the builder, as the arrays and attributes that ops hold."""

import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics
from milliner.dialects.es.prototypes.dtypes import CODES
from milliner.dialects.es.prototypes.model import AttributeKind
from milliner.dialects.es.types import ANY, Array
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, UndecidedError

DType: TypeAlias = ScalarType | DTypeLike

_FOREIGN_DTYPES = CODES.keys() - {dtype.name for dtype in ANY.members}
_SCALARS: dict[AttributeKind, tuple[type, Any]] = {
    AttributeKind.INT: (int, numbers.Integral),
    AttributeKind.FLOAT: (float, numbers.Real),
    AttributeKind.BOOL: (bool, numbers.Integral | np.bool_),
    AttributeKind.STRING: (str, str),
}


def as_list(given: Any) -> Sequence[Any]:
    """A list or a tuple as it is, and anything else as a list of one."""
    return given if isinstance(given, list | tuple) else [given]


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


def as_sizes(given: Any) -> tuple[Dim, ...]:
    """Like `as_integers`, where some may be open."""
    several = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
    try:
        sizes = given if several else [given]
        return tuple(x if isinstance(x, Size) else operator.index(x) for x in sizes)
    except TypeError:
        raise InputError(f"expected whole numbers, not {given!r}") from None


def as_attribute(name: str, given: Any, kind: AttributeKind) -> Any:
    """Lists become tuples. An element type that cannot be compiled stays a name."""
    if isinstance(given, Size):
        raise UndecidedError(f"'{name}' must be fixed, but {given} is not known until the call")
    if kind is AttributeKind.LIST_INT:
        return as_integers(given)
    if kind.element:
        if isinstance(given, str | bytes) or not isinstance(given, Iterable):
            raise InputError(f"'{name}' must be a list, not {given!r}")
        return tuple(as_attribute(name, item, kind.element) for item in given)
    if kind is AttributeKind.TYPE:
        is_foreign = isinstance(given, str) and given in _FOREIGN_DTYPES
        return given if is_foreign else as_dtype(given)
    if kind is AttributeKind.TENSOR:
        return None if given is None else as_array(given, None)
    if kind is AttributeKind.ANY and isinstance(given, list | tuple):
        return tuple(as_attribute(name, item, kind) for item in given)
    if kind is AttributeKind.ANY and (own := kind_of(given)):
        return as_attribute(name, given, own)
    if kind is AttributeKind.ANY:
        raise InputError(f"'{name}' must be a number, a bool, text or a list, not {given!r}")
    convert, accepted = _SCALARS[kind]
    if not isinstance(given, accepted):
        raise InputError(f"'{name}' must be of type {convert.__name__}, not {given!r}")
    return convert(given)


def kind_of(given: Any) -> AttributeKind | None:
    """The narrowest kind of attribute that holds a number, a bool or text."""
    if isinstance(given, bool | np.bool_):
        return AttributeKind.BOOL
    return next((kind for kind, (_, types) in _SCALARS.items() if isinstance(given, types)), None)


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
