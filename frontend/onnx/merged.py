"""Merged decoders: an `If` with a branch that adds to the cache, and one for an empty cache."""

from collections.abc import Callable, Mapping
from typing import Any

import onnx

from milliner import es
from milliner.dialects.es import shapes
from milliner.dialects.es.functions import emitter_of
from milliner.es import Tensor
from milliner.onnx.order import needed

_BuildGraph = Callable[..., list[Tensor]]


def continuing(
    node: onnx.NodeProto, pasts: Mapping[str, tuple[str, Tensor]], build: _BuildGraph
) -> _BuildGraph:
    """`build`, but a branch of `node` that ignores a growing state is taken only if that is empty.

    It then appends, as the other does. `pasts` has the carried input that each value follows.
    """
    places = {at: pasts[name] for at, name in enumerate(node.output) if name in pasts}
    if node.op_type != "If" or not places:
        return build
    branches = [each.g for each in node.attribute if each.HasField("g")]

    def build_branch(graph: onnx.GraphProto, *arguments: Any) -> list[Tensor]:
        results = build(graph, *arguments)
        read = needed(graph.node, [each.name for each in graph.output])
        for at, (name, past) in places.items():
            axes = [axis for each in branches for axis in _joining_axes(each, at, name)]
            if axes and name not in read and at < len(results):
                length = past.shape[shapes.axis(axes[0], past.ndim)]
                message = "this branch ignores the state, so that must be empty"
                emitter_of("If", past).require(-length, message)
                results[at] = es.Concat([past, results[at]], axes[0])
        return results

    return build_branch


def _joining_axes(graph: onnx.GraphProto, position: int, past: str) -> list[int]:
    """The axis along which one of a branch's outputs is joined on to `past`, if it is."""
    names = {each.name for each in graph.output[position : position + 1]}
    for node in reversed(graph.node):
        if node.op_type == "Identity" and names.intersection(node.output):
            names = {*node.input}
        elif node.op_type == "Concat" and names.intersection(node.output):
            return [x.i for x in node.attribute if x.name == "axis" and node.input[:1] == [past]]
    return []
