"""One ONNX node as its converter sees it, and the table of converters."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import onnx
from onnx.defs import OpSchema

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.types import Array
from milliner.es import GraphBuilder, Tensor
from milliner.onnx.model import read_tensor

MAX_KNOWN_ELEMENTS = 2**24


class Node:
    """`node[i]` is an input, and `node.attribute(name)` an attribute or this opset's default."""

    def __init__(
        self,
        proto: onnx.NodeProto,
        schema: OpSchema,
        inputs: Sequence[Tensor | None],
        builder: GraphBuilder,
        origin: Path | None,
    ) -> None:
        self.op_type = proto.op_type
        self.version = schema.since_version  # The opset that last changed this operator.
        self.output_count = len(proto.output)
        self.builder = builder
        self._inputs = inputs
        self._origin = origin
        self._given = {each.name: each for each in proto.attribute}
        self._defaults = {name: each.default_value for name, each in schema.attributes.items()}
        self._unread = set(self._given)

    def __getitem__(self, position: int) -> Tensor:
        if (tensor := self.optional(position)) is None:
            raise InputError(f"input {position} is missing")
        return tensor

    def optional(self, position: int) -> Tensor | None:
        return self._inputs[position] if position < len(self._inputs) else None

    @property
    def inputs(self) -> list[Tensor]:
        return [self[position] for position in range(len(self._inputs))]

    def known(self, position: int) -> Array:
        """The elements of an input that decides a shape."""
        tensor = self[position]
        if math.prod(tensor.shape) > MAX_KNOWN_ELEMENTS or (array := tensor.known_value()) is None:
            raise UnsupportedError(f"input {position} must be known at compile time")
        return array

    def scalar(self, position: int) -> Any:
        if (array := self.known(position)).size != 1:
            raise InputError(f"input {position} must hold one element, not {array.size}")
        return array.item()

    def integers(self, name: str, position: int) -> list[int] | None:
        """A list that older opsets give as an attribute, and newer ones as an input."""
        if self.optional(position) is None:
            found = self.attribute(name)
            return None if found is None else list(found)
        if (array := self.known(position)).dtype.kind not in "iu":
            raise InputError(f"'{name}' must hold integers, not {array.dtype}")
        return [int(item) for item in array.flat]

    def required_integers(self, name: str, position: int) -> list[int]:
        if (found := self.integers(name, position)) is None:
            raise InputError(f"'{name}' is missing")
        return found

    def attribute(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        found = self._given.get(name) or self._defaults.get(name)
        if found is None or not found.type:
            return default
        value = onnx.helper.get_attribute_value(found)
        if isinstance(value, onnx.TensorProto):
            return read_tensor(value, self._origin)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def choice(self, name: str, *options: Any) -> Any:
        """An attribute that must be one of `options`, the first if it is absent."""
        if (value := self.attribute(name, options[0])) not in options:
            raise UnsupportedError(f"{name}={value!r} is not supported")
        return value

    def ignore(self, *names: str) -> None:
        """Say that these attributes cannot change the result."""
        self._unread.difference_update(names)

    def check_all_read(self) -> None:
        """Refuse, and never drop, an attribute that the converter does not know."""
        read = onnx.helper.get_attribute_value
        for name in sorted(self._unread):
            if read(self._given[name]) != read(self._defaults[name]):
                raise UnsupportedError(f"the attribute '{name}' is not supported")


Converter: TypeAlias = Callable[[Node], Tensor | Sequence[Tensor]]

CONVERTERS: dict[str, Converter] = {}


def converts(*op_types: str) -> Callable[[Converter], Converter]:
    """Declare how operators of the default domain are built from `es`."""

    def declare(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return declare
