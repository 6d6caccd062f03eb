"""How C sees a function. It travels in the IR as the attribute `milliner.interface`."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from mlir import ir

from milliner.dialects.attributes import encode, lookup
from milliner.dialects.errors import InputError
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Symbol, from_text, named, symbols_in
from milliner.dialects.state import Carried, State

INTERFACE = "milliner.interface"


class Status(IntEnum):
    """What a graph returns."""

    OK = 0
    INDEX_OUT_OF_RANGE = 1
    OUT_OF_MEMORY = 2
    UNSUPPORTED_CPU = 3
    BAD_SIZE = 4
    STATE_FULL = 5
    BAD_STATE = 6
    BAD_WEIGHTS = 7


class Usage(Enum):
    input = auto()
    output = auto()
    input_output = auto()


class Form(Enum):
    array = auto()  # A pointer in C, a memref in the IR.
    scalar = auto()  # By value if it is an input; otherwise a pointer, and a memref of rank 0.
    dimension = auto()  # A scalar of type `index` that array shapes may name.
    allocated = auto()  # An array that the function allocates. It takes where to put the address.
    state = auto()  # A part of a graph's state, as an array; or, where C calls, all of it.


@dataclass(frozen=True)
class Parameter:
    name: str  # Unique in the function, but not always a C identifier.
    dtype: ScalarType
    usage: Usage
    form: Form = Form.array
    shape: tuple[int | str, ...] = ()  # Text names a dimension, or else is a size's formula.
    column_major: bool = False
    strides: tuple[int, ...] | None = None  # In elements, if the array is not dense.
    offset: int = 0
    read_only: bool = True  # False if the function stores to it, whatever its usage says.
    size: str | None = None  # The formula that a dimension of a graph stands for.

    @property
    def by_value(self) -> bool:
        return self.form in (Form.scalar, Form.dimension) and self.usage is Usage.input


@dataclass(frozen=True)
class Condition:
    """The formula `size` must not be negative, or the call's sizes do not fit `node`."""

    size: str
    message: str
    node: str


@dataclass(frozen=True)
class Labels:
    """What the integers of an output stand for, or else its columns."""

    output: str
    texts: tuple[str, ...]


@dataclass(frozen=True)
class Interface:
    """A graph lists its inputs, then its outputs, and returns a `Status`; a nest returns void.

    In `es` a graph's outputs are still results. From `nest` on, each parameter is an argument.
    """

    parameters: tuple[Parameter, ...]
    is_graph: bool = False
    base_name: str = ""
    auxiliary: str = "{}"  # JSON, copied to the function's entry in the HAT file.
    result: ScalarType | None = None  # For the few helper functions that return a number.
    conditions: tuple[Condition, ...] | None = None  # For a graph of open sizes, from `nest` on.
    later_conditions: tuple[Condition, ...] | None = None  # Those that its body tests.
    shapes_of: str | None = None  # The graph whose outputs' shapes this function gives.
    carried: tuple[Carried, ...] | None = None  # Until `es-place-state` turns them into `state`.
    state: State | None = None
    state_of: str | None = None  # The graph whose state this function looks after.
    labels: tuple[Labels, ...] | None = None

    @property
    def given_sizes(self) -> list[Symbol]:
        """The named sizes that a graph takes, before its arrays."""
        return symbols_in(*(from_text(x.size) for x in self.parameters if x.size and x.by_value))

    @property
    def known_sizes(self) -> list[Symbol]:
        """Those, and the sizes that its state holds."""
        return [*dict.fromkeys([*self.given_sizes, *(self.state.words if self.state else ())])]

    def formula(self, size: int | str) -> Dim:
        """An entry of a shape in a nest's function, over the names of its dimensions."""
        if isinstance(size, int):
            return size
        return named(size) if any(x.name == size for x in self.parameters) else from_text(size)

    @property
    def has_formulas(self) -> bool:
        """Whether a shape in a nest's function has more than numbers and names."""
        texts = {size for each in self.parameters for size in each.shape if isinstance(size, str)}
        return not self.is_graph and not texts <= {"", *(each.name for each in self.parameters)}

    @staticmethod
    def of(function: ir.Operation) -> Interface | None:
        interface: Interface | None = lookup(function, INTERFACE, Interface)
        return interface

    @staticmethod
    def required(function: ir.Operation) -> Interface:
        interface = Interface.of(function)
        assert interface is not None
        return interface

    def attach(self, function: ir.Operation) -> None:
        function.attributes[INTERFACE] = encode(self)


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
    if (
        not found.has_static_shape
        or not (is_buffer or is_tensor)
        or (is_buffer and found != ir.MemRefType.get(found.shape, found.element_type))
    ):
        raise InputError(f"C cannot pass {found} unless the attribute {INTERFACE} describes it")
    dtype, shape = ScalarType.from_mlir(found.element_type), tuple(found.shape)
    return Parameter(name, dtype, Usage.input_output if is_buffer else usage, shape=shape)
