"""A function's `args`: their types in the IR, and how C sees them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlir import ir

from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError
from milliner.dialects.interface import Form, Parameter, Usage
from milliner.dialects.naming import unused_name
from milliner.dialects.navigate import users
from milliner.dialects.nest.language import layouts
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.enums import Layout, Role
from milliner.dialects.nest.language.indices import Dimension, Formula, LoopIndex
from milliner.dialects.nest.language.parameters import resolve, whole_number
from milliner.dialects.nest.language.scalar import Scalar, stored_as
from milliner.dialects.nest.language.storage import Computed, InMemory, Storage
from milliner.dialects.nest.language.trace import Trace, current_trace
from milliner.dialects.nest.language.view import Subview
from milliner.dialects.nest.memrefs import memref_type
from milliner.dialects.nest.number import Number
from milliner.dialects.size import Dim, Size, named, to_text

_USAGES = {Role.INPUT_OUTPUT: Usage.input_output, Role.OUTPUT: Usage.output}


class Arguments:
    def __init__(self, args: Sequence[Any], known_names: dict[Any, str]) -> None:
        for each in args:
            if isinstance(each, LoopIndex | Formula) or not isinstance(each, Array | Scalar):
                raise InputError(f"args lists arrays, scalars and dimensions, not {each!r}")
            if each.role is Role.TEMP:
                raise InputError(f"{each!r} is TEMP, so it cannot be listed in args")
        self.names = unique_names(args, known_names)
        if len(self.names) != len(args):
            raise InputError("args lists the same object twice")
        self._shapes = {each: self._shape(each) for each in args if isinstance(each, Array)}

    def types(self) -> list[ir.Type]:
        return [self._type(each) for each in self.names]

    def parameters(self, written: Sequence[bool] | None = None) -> tuple[Parameter, ...]:
        described = zip(self.names, written or [False] * len(self.names), strict=True)
        return tuple(self._parameter(each, is_written) for each, is_written in described)

    def lacking_strides(self) -> list[str]:
        """The views whose strides depend on sizes that a caller in C has no way to pass."""
        views = (each for each in self._shapes if not isinstance(resolve(each.layout), Layout))
        return [self.names[each] for each in views if None in each.strides()]

    def bind(self, trace: Trace) -> None:
        """Let each argument stand for its value in the traced function."""
        sizes = {size for shape in self._shapes.values() for size in shape}
        for each, value in zip(self.names, trace.entry.arguments, strict=True):
            trace.bindings[each] = binding(each, value)
            if isinstance(trace.bindings[each], Computed) and self.names[each] in sizes:
                trace.never_negative.add(value)
        for each in self.names:
            if isinstance(each, Scalar) and each.role is Role.OUTPUT and each.value is not None:
                each.storage.write(stored_as(each.value, each.type))

    def close_open_sizes(self, trace: Trace) -> None:
        """Replace each `inf` with the extent of the loops that subscript it."""
        values = dict(zip(self.names, trace.entry.arguments, strict=True))
        dimensions = {Index.variable(v): a for a, v in values.items() if isinstance(a, Dimension)}
        for array in (each for each in self._shapes if each.is_open):
            extents = {_extent_used(user) for user in users(values[array])} - {Index(0)}
            if extents and all(each is not None and each.is_constant for each in extents):
                array.last_extent = max(each.constant for each in extents if each is not None)
            elif len(extents) == 1 and extents <= dimensions.keys():
                array.last_extent = dimensions[extents.pop()]  # type: ignore[index]
            else:
                raise InputError(
                    f"the last size of {self.names[array]} is inf, so the logic must subscript "
                    "that axis with a plain index of the nest"
                )
            self._shapes[array][-1] = self._size(array.last_extent, array)

    def _shape(self, array: Array) -> list[int | str]:
        sizes = array.sizes()
        closed = sizes[: len(sizes) - array.is_open]
        return [*(self._size(size, array) for size in closed), *[""] * array.is_open]

    def _size(self, size: Any, array: Array) -> int | str:
        if not isinstance(size, Scalar):
            return whole_number(size, "a size", 0)
        found = self._formula(size, array)
        if not isinstance(found, Size):
            return max(found, 0)
        return next((name for name in self.names.values() if found == named(name)), to_text(found))

    def _formula(self, size: Any, array: Array) -> Dim:
        if not isinstance(size, Scalar):
            return whole_number(size, "a size", 0)
        if isinstance(size, Formula):
            return size.in_terms_of(lambda each: self._formula(each, array))
        if isinstance(size, Dimension) and size in self.names:
            return named(self.names[size])
        if size.value is not None:
            return self._formula(resolve(size.value), array)
        raise InputError(
            f"the size {size!r} of {self.names[array]} must be a Dimension that is listed in args"
        )

    def _fixed_sizes(self, array: Array) -> list[int | None]:
        return [size if isinstance(size, int) else None for size in self._shapes[array]]

    def _type(self, argument: Array | Scalar) -> ir.Type:
        if isinstance(argument, Scalar):
            return passed_as(argument)
        shape, element = self._fixed_sizes(argument), argument.element_type.in_memory
        described = self._parameter(argument, written=False)
        if described.strides is None and not described.column_major and not described.offset:
            return memref_type(shape, element)
        return memref_type(shape, element, argument.strides(shape), described.offset)

    def _parameter(self, argument: Array | Scalar, written: bool) -> Parameter:
        name, usage = self.names[argument], _USAGES.get(argument.role, Usage.input)
        read_only = usage is Usage.input and not written
        if isinstance(argument, Scalar):
            form = Form.dimension if isinstance(argument, Dimension) else Form.scalar
            return Parameter(name, argument.type, usage, form, read_only=read_only)
        shape, dtype = tuple(self._shapes[argument]), argument.element_type
        offset = whole_number(resolve(argument.offset), "an offset", 0)
        dense = Parameter(name, dtype, usage, shape=shape, offset=offset, read_only=not written)
        layout = layouts.checked_layout(resolve(argument.layout), len(shape))
        if isinstance(layout, Layout):
            return replace(dense, column_major=layout is Layout.LAST_MAJOR and len(shape) > 1)
        sizes = self._fixed_sizes(argument)
        if written and None not in argument.strides() and layouts.may_overlap(sizes, layout):
            raise InputError(f"{name} is written, but its strides {layout} make it overlap itself")
        if layout == layouts.strides_of(Layout.FIRST_MAJOR, sizes):
            return dense
        return replace(dense, strides=layout)


def passed_as(scalar: Scalar) -> ir.Type:
    """A scalar that the function writes is passed in memory, and any other by value."""
    dtype = scalar.type
    return memref_type([], dtype.in_memory) if scalar.role in _USAGES else dtype.in_register


def binding(argument: Array | Scalar, value: ir.Value) -> Subview | Storage:
    """What `argument` means in a function that receives it as `value`."""
    if isinstance(argument, Array):
        return Subview.of(value, argument.element_type)
    if argument.role in _USAGES:
        return InMemory(Subview.of(value, argument.type))
    return Computed(Number(value, argument.type))


def adopt(thing: Array | Scalar) -> Subview | Storage | None:
    """Make it a further argument of the function that is being traced."""
    if isinstance(thing, LoopIndex):
        return None
    if isinstance(thing, Array):
        shape = [size if isinstance(size, int) else None for size in thing.sizes()]
        kind = memref_type(shape, thing.element_type.in_memory, thing.strides(shape))
    else:
        kind = passed_as(thing)
    return binding(thing, current_trace().entry.add_argument(kind, ir.Location.current))


def unique_names(args: Sequence[Any], known: dict[Any, str]) -> dict[Any, str]:
    names: dict[Any, str] = {}
    for position, each in enumerate(args):
        wanted = each.name or known.get(each) or f"arg{position}"
        names[each] = unused_name(wanted, names.values(), "_", 1)
    return names


def _extent_used(user: ir.Operation) -> Index | None:
    """How long the last axis must be for one use of an array; None if that is unclear."""
    if user.name.startswith("nest."):
        return Index(0)
    if user.name not in ("memref.load", "memref.store"):
        return None
    subscript = user.operands[len(user.operands) - 1]
    if Index.of(subscript).is_constant:
        return Index.of(subscript) + 1
    if isinstance(subscript, ir.BlockArgument) and subscript.owner.owner.name == "nest.nest":
        return Index.of(subscript.owner.owner.operands[subscript.arg_number])
    return None
