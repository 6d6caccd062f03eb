"""The prototype model. It says how an operator is called, and nothing of what it computes."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, TypeVar

BUILDER = "builder"  # The parameter by which an operator without tensors finds its graph.
_FIELD_TYPES = "Tensor", "list"  # No field of a named tuple may hide these.


class _Required:
    def __repr__(self) -> str:
        return "REQUIRED"


REQUIRED: Any = _Required()


class Arity(Enum):
    """The values are the prefixes of the clauses."""

    ONE = ""
    OPTIONAL = "OPTIONAL_"
    DYNAMIC = "DYNAMIC_"


class AttributeKind(Enum):
    """The values are the names that a `REG_OP` block uses."""

    INT = "Int"
    FLOAT = "Float"
    BOOL = "Bool"
    STRING = "String"
    TYPE = "Type"
    TENSOR = "Tensor"
    LIST_INT = "ListInt"
    LIST_FLOAT = "ListFloat"
    LIST_BOOL = "ListBool"
    LIST_STRING = "ListString"
    LIST_TYPE = "ListType"
    LIST_LIST_INT = "ListListInt"
    ANY = "Any"  # A Python parameter with neither an annotation nor a default.

    @property
    def element(self) -> AttributeKind | None:
        return AttributeKind(self.value[4:]) if self.value.startswith("List") else None


@dataclass(frozen=True)
class Port:
    """An input, an output or a subgraph. Ports that have one `symbol` share an element type."""

    name: str
    arity: Arity = Arity.ONE
    dtypes: tuple[str, ...] = ()  # None listed means any.
    symbol: str = ""
    counted_by: str = ""  # The parameter that says how long a built-in's dynamic output is.

    @property
    def is_dynamic(self) -> bool:
        return self.arity is Arity.DYNAMIC

    @property
    def default(self) -> Any:
        return None if self.arity is Arity.OPTIONAL else REQUIRED


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: AttributeKind
    default: Any = REQUIRED  # A list is a tuple, a type is its name, and `Tensor()` is None.
    takes_sizes: bool = False  # Whether its integers may be open sizes.


@dataclass(frozen=True)
class Symbol:
    """An element type that is one of `dtypes`, or the promotion of other symbols' types."""

    name: str
    dtypes: tuple[str, ...] = ()
    promotes: tuple[str, ...] = ()


_Item = TypeVar("_Item", Port, Attribute)


@dataclass(frozen=True)
class Prototype:
    name: str
    inputs: tuple[Port, ...] = ()
    subgraphs: tuple[Port, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    outputs: tuple[Port, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    is_built_in: bool = False
    op_name: str = "es.custom"  # The op in which a call travels.
    doc: str = field(default="", compare=False)
    where: str = field(default="", compare=False)

    @property
    def has_one_output(self) -> bool:
        return len(self.outputs) == 1 and not self.outputs[0].is_dynamic

    @property
    def may_lack_tensors(self) -> bool:
        """If so it takes the builder: first if it has no inputs, and otherwise last."""
        return all(port.arity is Arity.OPTIONAL for port in self.inputs)

    @property
    def in_call_order(self) -> list[Port | Attribute]:
        attributes = sorted(self.attributes, key=lambda each: each.default is not REQUIRED)
        return [*self.inputs, *self.subgraphs, *attributes]

    @cached_property
    def parameters(self) -> dict[str, Port | Attribute]:
        """What a call takes, in order, under the names that Python uses."""
        items = self.in_call_order
        taken = {BUILDER} if self.may_lack_tensors else set()
        names = distinct((x.name for x in items), lambda x: x in taken or is_python_word(x))
        return dict(zip(names, items, strict=True))

    @cached_property
    def results(self) -> dict[str, Port]:
        """The outputs as the fields of a named tuple, which cannot begin with an underscore."""
        wanted = (f"output{x.name}" if x.name[0] == "_" else x.name for x in self.outputs)
        names = distinct(wanted, lambda name: name in _FIELD_TYPES or is_python_word(name))
        return dict(zip(names, self.outputs, strict=True))

    @cached_property
    def results_beside_parameters(self) -> list[str]:
        """The names of the outputs, where the parameters are in scope too."""
        return distinct(self.results, self.parameters.__contains__)

    @cached_property
    def counts(self) -> dict[str, Port]:
        """The dynamic outputs whose length a call gives, by the name of that parameter."""
        ports = [x for x in self.outputs if x.is_dynamic and not x.counted_by]
        names = distinct((f"{x.name}_count" for x in ports), self.parameters.__contains__)
        return dict(zip(names, ports, strict=True))

    def named(self, items: Sequence[_Item]) -> dict[str, _Item]:
        """The inputs, the subgraphs or the attributes, under their names in `parameters`."""
        names = {id(item): name for name, item in self.parameters.items()}
        return {names[id(item)]: item for item in items}

    def dtypes_of(self, port: Port) -> tuple[str, ...]:
        return next((x.dtypes for x in self.symbols if x.name == port.symbol), port.dtypes)


def is_python_word(name: str) -> bool:
    is_special = name[:2] == name[-2:] == "__" and name[-3:] != "___"
    return is_special or keyword.iskeyword(name)


def distinct(names: Iterable[str], is_reserved: Callable[[str], object]) -> list[str]:
    """`names`, with underscores after each that is reserved or that repeats an earlier one."""
    wanted = list(names)
    others, found = set(wanted), dict[str, None]()
    for name in wanted:
        if name in found or is_reserved(name):
            while name in found or name in others or is_reserved(name):
                name += "_"
        found[name] = None
    return list(found)
