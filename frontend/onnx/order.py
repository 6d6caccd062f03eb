"""Putting nodes in an order in which each follows those that it reads."""

import graphlib
from collections.abc import Iterable, Iterator, Sequence

import onnx

from milliner.dialects.errors import InputError
from milliner.onnx.model import check_text


def in_order(nodes: Sequence[onnx.NodeProto]) -> Iterator[tuple[str, onnx.NodeProto]]:
    """Each node with a name for it. ONNX asks for this order, but not all tools keep it."""
    names = [node.name or f"{node.op_type}_{at}" for at, node in enumerate(nodes)]
    makers: dict[str, int] = {}
    for at, node in enumerate(nodes):
        check_text(node.name, node.op_type, node.domain)
        for output in filter(None, node.output):
            if makers.setdefault(output, at) != at:
                raise InputError(f"more than one node makes {output!r}")
    needs = {
        at: [makers[name] for name in _reads(node) if name in makers]
        for at, node in enumerate(nodes)
    }
    order = list(needs)
    if any(maker >= at for at, needed in needs.items() for maker in needed):
        try:
            order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(names[at] for at in error.args[1])
            raise InputError(f"the graph has a cycle: {cycle}") from None
    return ((names[at], nodes[at]) for at in order)


def needed(nodes: Sequence[onnx.NodeProto], values: Iterable[str]) -> set[str]:
    """The values that `values` are computed from, themselves included."""
    makers = {name: node for node in nodes for name in node.output if name}
    found, pending = set[str](), list(values)
    while pending:
        if (name := pending.pop()) and name not in found:
            found.add(name)
            pending += _reads(makers[name]) if name in makers else ()
    return found


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        own = {name for inner in graph.node for name in inner.output}
        own.update(each.name for each in [*graph.input, *graph.initializer])
        read = [name for inner in graph.node for name in _reads(inner)]
        yield from (name for name in [*read, *(y.name for y in graph.output)] if name not in own)
