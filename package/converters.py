"""Checking Python values against a function's parameters, and turning them into C's."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from milliner.dialects.errors import InputError
from milliner.package.manifest import Argument, dense_strides

if TYPE_CHECKING:
    from numpy.typing import NDArray

Sizes: TypeAlias = dict[str, int]
Layout: TypeAlias = "tuple[Sequence[int | None], np.dtype[Any]]"  # None where the data decides.
Converter: TypeAlias = Callable[[Any, Sizes], Any]

# NumPy's ABI puts an array's address straight after the object's header. Reading it there is ten
# times faster than `array.ctypes`.
_ADDRESS_OFFSET = object.__basicsize__
_pointer_at = ctypes.c_void_p.from_address


class ArgumentError(InputError, TypeError):
    """A call does not fit the function, so nothing was run."""


def address_of(array: NDArray[Any]) -> ctypes.c_void_p:
    """The address of an array's first element. It is valid only while the array lives."""
    return _pointer_at(id(array) + _ADDRESS_OFFSET)


class Given:
    """The values of one call, and which of them each argument takes."""

    def __init__(self, values: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.values, self.named = values, named
        self.everything = *values, *named.values()
        self.places: dict[str, int] = {}  # In `everything`, by C name.

    def __getitem__(self, argument: Argument) -> Any:
        return self.everything[self.places[argument.name]]

    def bind(self, wanted: Sequence[Argument]) -> None:
        """The first values that are still free go to `wanted`, and then those with its names."""
        first, named = len(self.places), self.named
        count = len(self.values) - first
        if count == len(wanted) and not named:
            self.places |= {each.name: place for place, each in enumerate(wanted, first)}
            return
        keys = [x.source_name if x.source_name in named else x.name for x in wanted[count:]]
        if count > len(wanted) or set(keys) != named.keys():
            given = f"{count} by position" + f" and {', '.join(named)} by name" * bool(named)
            listed = ", ".join(map(str, wanted))
            raise ArgumentError(f"takes {len(wanted)} arguments ({listed}), but was given {given}")
        by_name = {name: place for place, name in enumerate(named, len(self.values))}
        places = [*range(first, len(self.values)), *map(by_name.__getitem__, keys)]
        self.places.update(zip((each.name for each in wanted), places, strict=True))


def limits_of(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def converter(argument: Argument) -> Converter:
    """A function that checks one value, and notes the run-time sizes that its shape gives."""
    if argument.pointers == 0:
        return _scalar_converter(argument)
    dtype, shape, written = argument.dtype, argument.shape, argument.written
    strides = (
        None if argument.strides is None else tuple(dtype.itemsize * s for s in argument.strides)
    )
    ndarray = np.ndarray

    def convert(array: Any, sizes: Sizes) -> Any:
        if not (
            type(array) is ndarray
            and array.dtype == dtype
            and array.shape == shape
            and array.strides == strides
            and (array.flags.behaved if written else array.flags.aligned)
        ):
            if isinstance(array, np.generic) and not written:
                copy = np.array(array)
                _check_array(argument, dtype, copy, sizes)
                return copy.ctypes.data_as(ctypes.c_void_p)  # This keeps the copy alive.
            _check_array(argument, dtype, array, sizes)
        return _pointer_at(id(array) + _ADDRESS_OFFSET)

    if not argument.offset:
        return convert
    # The array is what the function sees; C passes the start of the buffer around it.
    before = argument.offset * dtype.itemsize
    return lambda array, sizes: ctypes.c_void_p((convert(array, sizes).value or 0) - before)


def _check_array(argument: Argument, dtype: np.dtype[Any], array: Any, sizes: Sizes) -> None:
    name = f"'{argument.source_name}'"
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"{name} must be a NumPy array, not {type(array).__name__}")
    if array.dtype != dtype:
        raise ArgumentError(f"{name} must have the dtype {dtype}, not {array.dtype}")
    if argument.shape or (argument.is_array and not argument.written):
        _check_shape(argument, array.shape, sizes)
        _check_layout(argument, array)
    elif array.size != 1:
        raise ArgumentError(f"{name} must hold one element, not the shape {array.shape}")
    if not array.flags.aligned:
        raise ArgumentError(f"{name} must be aligned to its elements")
    if argument.written and not array.flags.writeable:
        raise ArgumentError(f"{name} is written to, but this array is read-only")


def _check_shape(argument: Argument, found: tuple[int, ...], sizes: Sizes) -> None:
    wanted = argument.shape
    if len(found) == len(wanted):
        wanted = tuple(
            size if isinstance(size, int) else sizes.setdefault(size, length) if size else length
            for size, length in zip(wanted, found, strict=True)
        )
    if found != wanted:
        known = [f"{s} = {sizes[s]}" for s in argument.shape if isinstance(s, str) and s in sizes]
        raise ArgumentError(
            f"'{argument.source_name}' must have the shape {wanted}, not {found}"
            + f", since {' and '.join(known)}" * bool(known)
        )


def _check_layout(argument: Argument, array: NDArray[Any]) -> None:
    shape = array.shape
    dense = array.flags.f_contiguous if argument.column_major else array.flags.c_contiguous
    if dense and argument.strides is None:
        return
    strides = argument.strides or dense_strides(shape, argument.column_major)
    wanted = tuple(stride * array.itemsize for stride in strides)
    if array.size and any(
        n > 1 and a != b for n, a, b in zip(shape, wanted, array.strides, strict=True)
    ):
        raise ArgumentError(
            f"'{argument.source_name}' has the wrong layout: its strides must be {wanted} bytes, "
            f"not {array.strides}; see numpy.ascontiguousarray and numpy.asfortranarray"
        )


def _scalar_converter(argument: Argument) -> Converter:
    dtype, name = argument.dtype, argument.source_name
    is_half = argument.element.endswith("float16_t")
    c_type: Any = np.ctypeslib.as_ctypes_type(np.dtype(np.uint16) if is_half else dtype)

    def real(value: Any, _sizes: Sizes) -> Any:
        if not hasattr(value, "__float__") or np.ndim(value) or np.iscomplexobj(value):
            raise ArgumentError(f"'{name}' must be a number, not {type(value).__name__}")
        return c_type(int(np.array(value, dtype).view(np.uint16)) if is_half else float(value))

    if is_half or dtype.kind == "f":
        return real
    low, high = limits_of(dtype)

    def whole(value: Any, _sizes: Sizes) -> Any:
        try:
            number = int(value) if isinstance(value, np.bool_) else operator.index(value)
        except TypeError:
            raise ArgumentError(f"'{name}' must be an integer, not {value!r}") from None
        if not low <= number <= high:
            raise ArgumentError(f"'{name}' must fit in {dtype}, and {number} does not")
        return c_type(number)

    return whole
