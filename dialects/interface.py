"""How C sees a function. It travels in the IR as the attribute `milliner.interface`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from functools import cached_property

from mlir import ir

from milliner.dialects.analysis.size import Size, Symbol, from_text, symbols_in
from milliner.dialects.attributes import decode, encode, lookup
from milliner.dialects.errors import InputError
from milliner.dialects.scalar_type import ScalarType

INTERFACE = "milliner.interface"


class Status(IntEnum):
    """What a graph returns."""

    OK = 0
    INDEX_OUT_OF_RANGE = 1
    OUT_OF_MEMORY = 2
    UNSUPPORTED_CPU = 3
    BAD_SIZE = 4


class Usage(Enum):
    input = auto()
    output = auto()
    input_output = auto()


class Form(Enum):
    array = auto()  # A pointer in C, a memref in the IR.
    scalar = auto()  # By value if it is an input; otherwise a pointer, and a memref of rank 0.
    dimension = auto()  # A scalar of type `index` that array shapes may name.
    allocated = auto()  # An array that the function allocates: `T**` in C, a pointer in the IR.
    reason = auto()  # A `const char**`, which is told why the sizes do not fit.


class Role(Enum):
    """Of the functions that C gets beside a graph with open sizes."""

    shapes = auto()
    explain = auto()

    def after(self, graph: str) -> str:
        return graph and f"{graph}_{self.name}"


@dataclass(frozen=True)
class Parameter:
    name: str  # Unique in the function, but not always a C identifier.
    dtype: ScalarType
    usage: Usage
    form: Form = Form.array
    shape: tuple[int | str | Size, ...] = ()  # Text names a dimension among the parameters.
    column_major: bool = False
    strides: tuple[int, ...] | None = None  # In elements, if the array is not dense.
    offset: int = 0
    read_only: bool = True  # False if the function stores to it, whatever its usage says.

    @property
    def by_value(self) -> bool:
        return self.form is not Form.array and self.usage is Usage.input


@dataclass(frozen=True)
class Interface:
    """A graph lists its inputs, then its outputs, and returns a `Status`; a nest returns void.

    In `es` a graph's outputs are still results. From `nest` on, it takes its `arguments`.
    """

    parameters: tuple[Parameter, ...]
    is_graph: bool = False
    base_name: str = ""
    auxiliary: str = "{}"  # JSON, copied to the function's entry in the HAT file.
    result: ScalarType | None = None  # For the few helper functions that return a number.
    role: Role | None = None  # With one, the other fields describe the graph that it serves.

    @cached_property
    def sizes(self) -> dict[Symbol, str]:
        """A graph's open sizes, in the order of their first use, and their arguments' names."""
        inputs = (each for each in self.parameters if each.usage is Usage.input)
        used = symbols_in(*(x for each in inputs for x in each.shape if isinstance(x, Size)))
        taken = {each.name for each in self.parameters}
        return {symbol: _unused(symbol.name, taken) for symbol in used}

    @property
    def is_open(self) -> bool:
        return any(isinstance(size, Size) for each in self.parameters for size in each.shape)

    def data_decides(self, size: int | str | Size) -> bool:
        given = {symbol.name for symbol in self.sizes}
        return isinstance(size, Size) and any(x.name not in given for x in symbols_in(size))

    @cached_property
    def arguments(self) -> tuple[Parameter, ...]:
        """What C passes. For fixed sizes, and for a nest, that is the parameters."""
        found = [_dimension(name, Usage.input) for name in self.sizes.values()]
        taken = {each.name for each in (*found, *self.parameters)}
        for each in self.parameters:
            if self.role is not Role.shapes:
                found += self._with_lengths(each, taken)
            elif each.usage is Usage.output:
                name, rank = _unused(f"{each.name}_shape", taken), len(each.shape)
                found.append(replace(each, name=name, dtype=ScalarType.int64, shape=(rank,)))
        if self.role is Role.explain:
            name = _unused("reason", taken)
            found.append(Parameter(name, ScalarType.int8, Usage.output, Form.reason))
        return tuple(found)

    def _with_lengths(self, array: Parameter, taken: set[str]) -> list[Parameter]:
        """An array, then a dimension for each of its axes that data decides."""
        names = {
            axis: _unused(f"{array.name}_{axis}", taken)
            for axis, size in enumerate(array.shape)
            if self.data_decides(size)
        }
        shape = tuple(names.get(axis, size) for axis, size in enumerate(array.shape))
        return [
            replace(array, form=Form.allocated, shape=shape) if names else array,
            *(_dimension(name, Usage.output) for name in names.values()),
        ]

    @staticmethod
    def of(function: ir.Operation) -> Interface | None:
        interface: Interface | None = lookup(function, INTERFACE, Interface)
        if interface is None or not interface.is_graph:
            return interface
        return replace(interface, parameters=tuple(map(_with_formulas, interface.parameters)))

    @staticmethod
    def required(function: ir.Operation) -> Interface:
        interface = Interface.of(function)
        assert interface is not None
        return interface

    def attach(self, function: ir.Operation) -> None:
        function.attributes[INTERFACE] = encode(self)


def _with_formulas(parameter: Parameter) -> Parameter:
    shape = (from_text(size) if isinstance(size, str) else size for size in parameter.shape)
    return replace(parameter, shape=tuple(shape))


def _dimension(name: str, usage: Usage) -> Parameter:
    return Parameter(name, ScalarType.index, usage, Form.dimension)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def interface_from_types(function: ir.Operation) -> Interface:
    """A function on tensors is a graph. Any other may write to each of its arrays."""
    signature = function.attributes["function_type"].value
    is_graph = any(
        isinstance(each, ir.RankedTensorType | ir.UnrankedTensorType) for each in signature.results
    )
    parameters = [
        _parameter(f"arg{n}", each, Usage.input) for n, each in enumerate(signature.inputs)
    ]
    for n, each in enumerate(signature.results if is_graph else ()):
        parameters.append(_parameter(f"result{n}", each, Usage.output))
    returns = signature.results and not is_graph
    result = ScalarType.from_mlir(signature.results[0]) if returns else None
    return Interface(tuple(parameters), is_graph, result=result)


def _parameter(name: str, found: ir.Type, usage: Usage) -> Parameter:
    if not isinstance(found, ir.ShapedType):
        return Parameter(name, ScalarType.from_mlir(found), usage, Form.scalar)
    is_buffer = isinstance(found, ir.MemRefType)
    is_tensor = isinstance(found, ir.RankedTensorType)
    formulas = decode(found.encoding, Sequence[Size]) if is_tensor and found.encoding else ()
    if (
        not (found.has_static_shape or formulas)
        or not (is_buffer or is_tensor)
        or (is_buffer and found != ir.MemRefType.get(found.shape, found.element_type))
    ):
        raise InputError(f"C cannot pass {found} unless the attribute {INTERFACE} describes it")
    dtype, opened = ScalarType.from_mlir(found.element_type), iter(formulas)
    shape = tuple(size if size >= 0 else next(opened) for size in found.shape)
    return Parameter(name, dtype, Usage.input_output if is_buffer else usage, shape=shape)
