"""The one op in which users' operators travel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mlir import ir
from mlir.ir import Attribute, Type, Value

from milliner.dialects.attributes import decode
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.ops.base import TensorOp
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.types import ANY, TENSOR, Array, tensor_of
from milliner.dialects.kit import op, operand, result_type
from milliner.dialects.scalar_type import ScalarType

_ANY_TENSOR = tensor_of(TENSOR.description, ANY.members)  # Unlike `TENSOR`, these may differ.
_SETTING = bool | int | float | str | Sequence[bool | int | float | str]


@dataclass(frozen=True)
class Prototype:
    """How an operator is called. It says nothing of what the operator computes."""

    name: str
    inputs: Sequence[str]
    attributes: Sequence[str] = ()


class Meaning(Protocol):
    """What a plugin adds to a prototype."""

    @property
    def prototype(self) -> Prototype: ...

    def expand(self, arguments: dict[str, Any]) -> Any: ...

    def evaluate(self, arguments: dict[str, Any]) -> Array: ...


MEANINGS: dict[str, Meaning] = {}


def meaningless(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"the operator '{name}' has no expansion: give its @operator function a body that "
        "returns other ES operators, and load the plugin that declares it"
    )


@op("es")
class Custom(TensorOp):
    """An operator that a user declared. `settings` holds the values of its attributes."""

    xs: Sequence[Value] = operand(_ANY_TENSOR, packed=True)
    prototype: Prototype
    settings: Attribute
    type: Type = result_type()

    def check(self) -> None:
        name, inputs = self.prototype.name, self.prototype.inputs
        if not TENSOR.accepts(self.type):
            raise InputError(f"{name} gives {TENSOR.description}, not {self.type}")
        if not inputs or len(inputs) != len(self.xs):
            raise InputError(f"{name} has the inputs {list(inputs)}, and {len(self.xs)} operands")
        is_dict = isinstance(self.settings, ir.DictAttr)
        if not is_dict or {each.name for each in self.settings} != {*self.prototype.attributes}:
            raise InputError(f"the settings of {name} are {list(self.prototype.attributes)}")
        self.arguments()

    def arguments(self) -> dict[str, Any]:
        """Inputs and attributes, by name."""
        settings = {each.name: decode(each.attr, _SETTING) for each in self.settings}
        return dict(zip(self.prototype.inputs, self.xs, strict=True)) | settings

    def meaning(self) -> Meaning:
        name = self.prototype.name
        if name not in MEANINGS:
            raise meaningless(name)
        if MEANINGS[name].prototype != self.prototype:
            raise InputError(f"'{name}' is now declared with other inputs or attributes")
        return MEANINGS[name]

    def result_shape(self) -> Shape:
        return tuple(self.type.shape)

    def result_dtype(self) -> ScalarType:
        return ScalarType.from_mlir(self.type.element_type)

    def evaluate(self, xs: Sequence[Array]) -> Array:
        arrays = dict(zip(self.prototype.inputs, xs, strict=True))
        return self.meaning().evaluate(self.arguments() | arrays)
