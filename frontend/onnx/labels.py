"""Class labels. Compiled code has no strings: it gives indices, and the header has the text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import onnx

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.interface import Interface, Labels
from milliner.es import Graph, GraphBuilder, Tensor

# These move the elements of their first input, whatever those stand for.
_MOVING = (
    "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze",
    "ai.onnx.ml.ArrayFeatureExtractor",
)  # fmt: skip


class Labelled(Tensor):
    """Indices into `labels`, or else a map from each label to a column."""

    def __init__(self, x: Tensor, labels: Iterable[bytes | int], *, is_map: bool = False) -> None:
        super().__init__(x.builder, x.ir_value)
        self.labels, self.is_map = tuple(labels), is_map

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(
            x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in self.labels
        )


def strings(builder: GraphBuilder, texts: Sequence[bytes]) -> Labelled:
    """A list of strings. Equal ones have one index."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    return Labelled(builder.constant(np.array([numbers[x] for x in texts], np.int64)), numbers)


def read_strings(builder: GraphBuilder, tensor: onnx.TensorProto) -> Labelled:
    listed = strings(builder, tensor.string_data)
    if min(tensor.dims, default=0) < 0 or np.prod(tensor.dims) != len(tensor.string_data):
        raise InputError(f"the strings of tensor {tensor.name!r} are not {list(tensor.dims)}")
    return Labelled(listed.reshape(list(tensor.dims)), listed.labels)


def passing_through(operator: str, inputs: Sequence[object]) -> Labelled | None:
    """The input whose labels the result keeps. No operator may take an index for a number."""
    for position, x in enumerate(inputs):
        if isinstance(x, Labelled) and (position or operator not in _MOVING):
            refuse([x])
    first = inputs[0] if inputs else None
    if isinstance(first, Labelled) and first.is_map and operator != "Identity":
        refuse([first])
    return first if isinstance(first, Labelled) else None


def refuse(values: Iterable[object]) -> None:
    if any(isinstance(x, Labelled) for x in values):
        raise UnsupportedError("strings and maps are supported only as the labels of an output")


def attached(graph: Graph, labels: Sequence[Labels]) -> Graph:
    with graph.program.active():
        (function,) = graph.program.functions().values()
        replace(Interface.required(function), labels=tuple(labels) or None).attach(function)
    return graph
