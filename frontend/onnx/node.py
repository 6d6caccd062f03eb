"""One ONNX node as its converter sees it, and the table of converters."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from mlir import ir
from onnx.defs import OpSchema

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.es.functions import emitter_of
from milliner.dialects.es.types import Array
from milliner.dialects.size import (
    Dim,
    product,
)
from milliner.es import GraphBuilder, Tensor
from milliner.importing.common import MAX_KNOWN_ELEMENTS
from milliner.onnx import structures
from milliner.onnx.formulas import is_followed
from milliner.onnx.model import read_tensor
from milliner.onnx.narrow import NarrowTensor, refuse, typed
from milliner.onnx.refusals import unknown
from milliner.onnx.sizes import Sizes


def sources_of(tensor: Tensor) -> frozenset[ir.Value]:
    return emitter_of("sources_of", tensor).sources(tensor)


class Context(NamedTuple):
    """What a node may need of the model around it."""

    builder: GraphBuilder
    sizes: Sizes
    origin: Path | None
    build_graph: Callable[[onnx.GraphProto, Sequence[Tensor], Tensor | None], list[Tensor]]
    random_key: Callable[[float | None], Tensor]


class Node:
    """`node[i]` is an input, by its position or by its name in the schema.

    `node.attribute(name)` is an attribute, or this opset's default.
    """

    def __init__(
        self,
        proto: onnx.NodeProto,
        schema: OpSchema,
        inputs: Sequence[Tensor | None],
        context: Context,
    ) -> None:
        self.op_type = proto.op_type
        self.version = schema.since_version  # The opset that last changed this operator.
        self.input_count = len(inputs)
        self.output_count = len(proto.output)
        self.builder, self.sizes, self._origin, self._build_graph, self.random_key = context
        self._inputs, self._names = list(inputs), [each.name for each in schema.inputs]
        self._given = {each.name: each for each in proto.attribute}
        self._defaults = {name: each.default_value for name, each in schema.attributes.items()}
        self._unread = set(self._given)

    def __getitem__(self, position: int | str) -> Tensor:
        if (tensor := self.optional(position)) is None:
            raise InputError(f"input {position!r} is missing")
        return tensor

    def __setitem__(self, position: int, tensor: Tensor) -> None:
        self._inputs[position] = tensor

    def optional(self, position: int | str) -> Tensor | None:
        position = self._names.index(position) if isinstance(position, str) else position
        return self._inputs[position] if position < len(self._inputs) else None

    @property
    def inputs(self) -> list[Tensor]:
        return [self[position] for position in range(len(self._inputs))]

    def known(self, position: int, *, decides_shape: bool = True) -> Array:
        """The elements of an input that cannot wait for run time."""
        return self.value_of(self[position], f"input {position}", decides_shape=decides_shape)

    def value_of(self, tensor: Tensor, subject: str, *, decides_shape: bool = True) -> Array:
        if math.prod(shape := shapes.fixed(tensor.shape)) > MAX_KNOWN_ELEMENTS:
            raise UnsupportedError(f"{subject} is past the limit of 2**24 elements")
        if (array := tensor.known_value()) is None:
            if not tensor.dtype.is_float and is_followed(tensor.ir_value):
                formulas = [x for x in self.sizes.integers(tensor) if not isinstance(x, Tensor)]
                if len(formulas) == product(tensor.shape):
                    return np.array(shapes.fixed(formulas), tensor.dtype.numpy).reshape(shape)
            raise unknown(subject, sources_of(tensor), decides_shape)
        return array

    def subgraph(
        self, name: str, *inputs: Tensor, step: Tensor | None = None, inline: bool = False
    ) -> list[Tensor]:
        """Build the graph that an attribute holds, perhaps as the `step` of a loop.

        Only one that is `inline`, and in no branch or loop at run time, may give a sequence.
        """
        results = self._build_graph(self.attribute(name), inputs, step)
        structures.refuse(() if inline else results)
        return results

    def scalar(self, position: int, *, decides_shape: bool = True) -> Any:
        return self.item(self[position], f"input {position}", decides_shape=decides_shape)

    def item(self, tensor: Tensor, subject: str, *, decides_shape: bool = True) -> Any:
        if (array := self.value_of(tensor, subject, decides_shape=decides_shape)).size != 1:
            raise InputError(f"{subject} must hold one element, not {array.size}")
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

    def operands(self, name: str, position: int) -> list[Dim | Tensor]:
        """As `required_integers`, for a list that may hold open sizes and tensors of rank 0."""
        if (given := self.optional(position)) is None or given.known_value() is not None:
            return [*self.required_integers(name, position)]
        return self.sizes.integers(given)

    def dims(self, name: str, position: int) -> list[Dim]:
        """As `operands`, for a list of sizes. Those that data decides are measured."""
        return [self.sizes.size(each, name) for each in self.operands(name, position)]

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
        """An attribute that must be one of `options`, the first if it is absent or empty."""
        if (value := self.attribute(name, "")) == "":
            return options[0]
        if value not in options:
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

# These only move elements, so they serve a narrow type by moving its codes.
_MOVING = (
    "Flatten", "Identity", "Pad", "Reshape", "Squeeze", "TensorScatter", "Transpose", "Unsqueeze",
)  # fmt: skip


def converts(*op_types: str, narrow: bool = False) -> Callable[[Converter], Converter]:
    """Declare how operators are built from `es`, and whether they know the `narrow` types."""

    def declare(converter: Converter) -> Converter:
        for_any_type = converter if narrow else partial(_convert_plain, converter)
        CONVERTERS.update(dict.fromkeys(op_types, for_any_type))
        return converter

    return declare


def _convert_plain(converter: Converter, node: Node) -> Tensor | Sequence[Tensor]:
    """Codes must not be taken for numbers."""
    if node.op_type in _MOVING and isinstance(x := node[0], NarrowTensor):
        moved = converter(node)
        assert isinstance(moved, Tensor)
        return typed(moved, x.kind)
    refuse([node.optional(position) for position in range(node.input_count)])
    return converter(node)
