"""Arrays, and views of them."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import encode
from milliner.dialects.constants import constant_attribute
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.navigate import block_of
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.language import enums, layouts
from milliner.dialects.nest.language.conversions import scalar_type
from milliner.dialects.nest.language.enums import AllocateFlags, inf, k_dynamic_size
from milliner.dialects.nest.language.parameters import delay, resolve, resolve_if_set, whole_number
from milliner.dialects.nest.language.scalar import Scalar, index_of, stored_as
from milliner.dialects.nest.language.sites import TraceTypeError
from milliner.dialects.nest.language.storage import Element
from milliner.dialects.nest.language.trace import (
    active_trace,
    current_trace,
    latest_point_in,
    open_blocks,
    traced,
)
from milliner.dialects.nest.language.view import Subview
from milliner.dialects.nest.memrefs import constants, memref_type
from milliner.dialects.scalar_type import ScalarType


class Array:
    """An argument, a constant or scratch space, as `role` says.

    `shape` holds numbers, parameters and dimensions; the last may be `inf`, for the extent of the
    index that subscripts it. `layout` is an `Array.Layout`, or a stride in elements for each axis.
    """

    Layout: ClassVar = enums.Layout
    Role: ClassVar = enums.Role

    def __init__(
        self,
        role: enums.Role,
        name: str = "",
        data: Any = None,
        element_type: Any = None,
        layout: Any = enums.Layout.FIRST_MAJOR,
        offset: int = 0,
        shape: Sequence[Any] | None = None,
        flags: AllocateFlags = AllocateFlags.NONE,
    ) -> None:
        if not isinstance(role, enums.Role):
            raise InputError(f"expected a Role, not {role!r}")
        self.role, self.name, self.flags, self.offset = role, name, flags, offset
        layout = layouts.Strides(layout) if isinstance(layout, tuple) else layout
        self.layout = self.requested_layout = layout
        self.element_type = scalar_type(float if element_type is None else element_type)
        self._data: NDArray[Any] | None = None
        if role is enums.Role.CONST:
            self._data, self.element_type = _constant_data(data, element_type)
            shape = self._data.shape
        if not isinstance(shape, Sequence):
            raise InputError(f"an array needs a shape, as a tuple or list; not {shape!r}")
        self.is_open = bool(shape) and _is_inf(shape[-1])
        self._shape = [
            *map(checked_size, shape[: len(shape) - self.is_open]),
            *[inf] * self.is_open,
        ]
        self.last_extent: Any = inf  # The size that `inf` had in the latest function.
        self.blocked_by: object = None  # The `Cache` that `deferred_layout` was given.
        self._parent: Array | None = None  # The array that it is a view of.
        self._view: Subview | None = None

    @property
    def shape(self) -> list[Any]:
        if active_trace():
            return self.sizes()
        return [*self._shape[:-1], self.last_extent] if self.is_open else list(self._shape)

    def sizes(self) -> list[Any]:
        """The shape, with the values that its parameters have in the function being added."""
        return list(map(resolve, self._shape))

    def strides(self, sizes: Sequence[Any] | None = None) -> tuple[int | None, ...]:
        """In elements, in the function being added. None is known only at run time."""
        if self._parent is not None:
            return tuple(None if n == k_dynamic_size else n for n in resolve(self.layout))
        return layouts.strides_of(resolve(self.layout), self.sizes() if sizes is None else sizes)

    def sub_array(
        self, offsets: Sequence[Any], shape: Sequence[Any], strides: Sequence[Any] = ()
    ) -> Array:
        """A view whose element `n` is element `offset + n * stride` of this array, on each axis.

        Outside logic, the result only describes an argument that will be such a view.
        """
        steps = strides or [1] * len(self._shape)
        if not len(offsets) == len(shape) == len(steps) == len(self._shape):
            raise InputError(f"sub_array needs {len(self._shape)} offsets, sizes and strides")
        part = self._part(list(map(checked_size, shape)), range(len(shape)))
        if active_trace():
            part._view = self._window(offsets, part._shape, steps)
        elif self.role in (enums.Role.CONST, enums.Role.TEMP):
            part.role = enums.Role.INPUT_OUTPUT if self._data is None else enums.Role.INPUT
        return part

    @traced
    def slice(self, sliced_dims: Sequence[int], sliced_offsets: Sequence[Any]) -> Array:
        """A view without the listed axes, each fixed at its offset."""
        rank, axes = len(self._shape), list(sliced_dims)
        if len(set(axes) & set(range(rank))) != len(axes) or len(axes) != len(sliced_offsets):
            raise InputError(f"slice needs different axes below {rank}, and an offset for each")
        kept = [axis for axis in range(rank) if axis not in axes]
        part = self._part([self._shape[axis] for axis in kept], kept)
        part._view = self.view.pinned(dict(zip(axes, map(index_of, sliced_offsets), strict=True)))
        return part

    def deferred_layout(self, cache: Any) -> None:
        """Store a CONST array with `Layout.DEFERRED` as the consecutive blocks of its cache."""
        if self.role is not enums.Role.CONST:
            raise InputError("only a CONST array can have a deferred layout")
        if cache.target is not self:
            raise InputError("the cache is of another array")
        if self.layout is not enums.Layout.DEFERRED:
            raise InputError(f"the array already has the layout {self.layout}")
        self.layout, self.blocked_by = cache.layout, cache

    @traced
    def __getitem__(self, key: Any) -> Scalar:
        view, subscripts = self.view, self._subscripts(key)
        element = Element(view.load(subscripts), lambda: view.pinned(dict(enumerate(subscripts))))
        return Scalar.held_in(element, self.element_type)

    @traced
    def __setitem__(self, key: Any, value: Any) -> None:
        self.view.store(self._subscripts(key), stored_as(value, self.element_type))

    def __iter__(self) -> NoReturn:
        raise TraceTypeError("an Array cannot be iterated over; subscript it in a nest or ForRange")

    def __repr__(self) -> str:
        sizes = ", ".join(map(repr, map(resolve_if_set, self._shape)))
        return f"{self.name or 'Array'}<{self.role.name} {self.element_type.name}[{sizes}]>"

    @property
    def view(self) -> Subview:
        """Its elements in the function that is being traced."""
        trace = current_trace()
        if self not in trace.bindings:
            if self._view is not None:
                return self._view
            if trace.adopt and self.role not in (enums.Role.CONST, enums.Role.TEMP):
                trace.bindings[self] = trace.adopt(self)
            else:
                trace.bindings[self] = self._allocate(trace.name_of(self))
        found: Subview = trace.bindings[self]
        return found

    def _allocate(self, name: str) -> Subview:
        if self.role not in (enums.Role.CONST, enums.Role.TEMP):
            raise InputError(
                f"the {self.role.name} array {name or 'used here'} must be listed in args; "
                "scratch space needs the role TEMP"
            )
        if self.is_open:
            raise InputError("only an argument can have the size inf")
        # Nobody outside sees this memory, so only the order of the strides matters.
        order = layouts.axis_order(resolve(self.layout), len(self._shape))
        element = self.element_type.in_memory
        if self._data is None:
            with latest_point_in(current_trace().entry):  # A parameter may stand for a dimension.
                sizes = self.sizes()
            buffer = _scratch([sizes[axis] for axis in order], element)
        else:
            data = self._data.transpose(order)
            with ir.InsertionPoint.at_block_begin(current_trace().entry):
                value = constant_attribute(data)
                buffer = ops.Constant(value, memref_type(data.shape, element)).buffer
        buffer.owner.attributes[marks.NAME] = encode(name)
        return Subview.of(buffer, self.element_type, order)

    def _subscripts(self, key: Any) -> list[Index]:
        given = key if isinstance(key, tuple | list) else [key]
        flat = [s for each in given for s in (each if isinstance(each, tuple | list) else [each])]
        if any(isinstance(each, slice) or each is Ellipsis for each in flat):
            raise TraceTypeError("Python's slices do not work here; use sub_array or slice")
        if len(flat) != len(self._shape):
            name = current_trace().name_of(self) or "the array"
            raise InputError(f"{name} takes {len(self._shape)} subscripts, not {len(flat)}")
        return list(map(index_of, flat))

    @traced
    def _window(self, *groups: Sequence[Any]) -> Subview:
        return self.view.window(*(list(map(index_of, group)) for group in groups))

    def _part(self, shape: list[Any], axes: Sequence[int]) -> Array:
        """An array over the same memory. Its `layout` is the strides there of the given axes."""
        part = copy.copy(self)
        part.name = f"{self.name}_sub" if self.name else ""
        part._shape, part._parent, part._data, part._view = shape, self, None, None
        part.is_open, part.offset = False, 0
        strides = delay(_kept_strides, self, axes, self.layout, self._shape)
        part.layout = part.requested_layout = resolve(strides) if active_trace() else strides
        return part


def checked_size(size: Any) -> Any:
    """An entry of a shape."""
    return delay(_checked_size, size)


def _checked_size(size: Any) -> Any:
    if _is_inf(size):
        raise InputError("only the last size of an array can be inf")
    return size if isinstance(size, Scalar) else whole_number(size, "a size", 0)


def _is_inf(size: Any) -> bool:
    return isinstance(size, float) and size == inf


def _kept_strides(parent: Array, axes: Sequence[int], *_: Any) -> tuple[int, ...]:
    strides = [k_dynamic_size if stride is None else stride for stride in parent.strides()]
    return layouts.Strides(strides[axis] for axis in axes)


def _constant_data(data: Any, element_type: Any) -> tuple[NDArray[Any], ScalarType]:
    """A copy, so that later changes to the user's array do not reach a function."""
    if data is None:
        raise InputError("a CONST array needs data")
    own = ScalarType.from_numpy(np.asarray(data).dtype) if element_type is None else None
    dtype = own or scalar_type(element_type)
    if dtype is ScalarType.bfloat16:
        raise UnsupportedError("CONST arrays of bfloat16 are not supported; cast from float32")
    return np.array(data, dtype.numpy, order="C"), dtype


def _scratch(sizes: Sequence[Any], element: ir.Type) -> ir.Value:
    """A zeroed buffer, in the outermost block in which its sizes are known."""
    entry = current_trace().entry
    shape = []
    for size in sizes:
        declared = not isinstance(size, Scalar) or size.is_declared
        with latest_point_in(entry if declared else ir.InsertionPoint.current.block):
            shape.append(index_of(size))
    late = [size for size in shape if not size.is_constant]
    atoms = [atom for size in late for atom in size.variables()]
    block = min([entry, *map(block_of, atoms)], key=open_blocks().index)
    on_entry = block == entry and all(isinstance(atom, ir.BlockArgument) for atom in atoms)
    with ir.InsertionPoint.at_block_begin(entry) if on_entry else latest_point_in(block):
        memref = memref_type(constants(shape), element)
        return ops.Temp(memref, [size.emit() for size in late], zeroed=True).buffer
