"""A graph of ATen operators as a library, called on PyTorch's own memory."""

import operator
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from milliner.dialects.es.types import Array
from milliner.dialects.size import named
from milliner.es import Tensor
from milliner.package.loader import load
from milliner.package.package import Package
from milliner.pytorch.sizes import limits_of
from milliner.pytorch.tensors import as_array, as_tensor, element_type, inverse, memory_order
from milliner.pytorch.walk import Walk


class Compiled:
    """The arguments at the positions in `frozen` become constants.

    Tensors come and go with their axes in memory's order, so a dense one is never copied.
    """

    def __init__(
        self, module: torch.fx.GraphModule, args: Sequence[Any], frozen: Collection[int]
    ) -> None:
        walk, nodes = Walk("graph"), module.graph.find_nodes(op="placeholder")
        self._passed: list[tuple[int, Callable[[Any], Array]]] = []
        given = list(args)
        # Tensors go first, since their shapes define most of the sizes that are passed.
        for at in sorted(range(len(args)), key=lambda at: not isinstance(args[at], torch.Tensor)):
            if at not in frozen:
                given[at] = self._input(walk, at, nodes[at])
        values = walk.run(module, given)
        self._finish, computed = _split_views(module.graph)
        outputs, self._returned = dict[str, Tensor](), list[Callable[[Array], Any]]()
        for node in computed:
            y = walk.tensor(values[node])
            if isinstance(traced := node.meta["val"], torch.Tensor):
                y = y.transpose(order := memory_order(traced))
                self._returned.append(partial(_from_memory, inverse(order)))
            else:
                self._returned.append(np.ndarray.item)
            outputs[f"result{len(outputs)}"] = y
        package, self._threads = Package(), 0
        graph = walk.builder.build(outputs or {"nothing": 0}, keep_order=True)
        package.add(graph, base_name="graph")
        with tempfile.TemporaryDirectory(prefix="milliner-") as folder:
            package.build("torch", Package.Format.HAT_DYNAMIC, output_dir=folder, weights="auto")
            self._library = load(Path(folder) / "torch.hat")
        self._function = self._library["graph"]

    def _input(self, walk: Walk, at: int, node: torch.fx.Node) -> Any:
        traced, name = node.meta.get("val"), f"argument{at}"
        if isinstance(traced, torch.Tensor):
            shape, order = walk.sizes.axes(name, traced), memory_order(traced)
            x = walk.builder.input(name, [shape[axis] for axis in order], element_type(traced))
            self._passed.append((at, partial(_in_memory, order)))
            return x.transpose(inverse(order))
        if walk.sizes.is_new(traced):
            # As axes of an empty array, an integer is known before the call, as a size must be.
            low, high = limits_of(traced)
            above = named(name, max(low, 0), None if high is None else max(high, 0))
            below = named(f"{name}_below") if low < 0 else 0
            walk.builder.input(name, (0, above, below), "uint8")
            walk.sizes.define(traced, above - below)
            self._passed.append((at, lambda n: np.empty((0, max(n, 0), max(-n, 0)), np.uint8)))
        elif isinstance(traced, torch.SymFloat | torch.SymBool):
            self._passed.append((at, np.array))
            return walk.builder.input(
                name, (), "bool" if isinstance(traced, torch.SymBool) else "float64"
            )
        return traced

    def __call__(self, args: Sequence[Any]) -> Any:
        if self._threads != (threads := torch.get_num_threads()):
            self._library.set_num_threads(threads)
            self._threads = threads
        results = self._function(*[convert(args[at]) for at, convert in self._passed])
        results = results if isinstance(results, tuple) else (results,)
        return self._finish(args, [*map(operator.call, self._returned, results)])


def _in_memory(order: list[int], tensor: torch.Tensor) -> Array:
    return np.require(as_array(tensor).transpose(order), requirements=["C", "A"])


def _from_memory(order: list[int], array: Array) -> torch.Tensor:
    return as_tensor(array.transpose(order))


def _is_view(node: torch.fx.Node) -> bool:
    made_by = node.args[0] if node.target is operator.getitem else node
    return (
        bool(getattr(made_by.target, "is_view", False))
        or made_by.target is torch.ops.aten._unsafe_view.default
    )


def _base(node: torch.fx.Node) -> torch.fx.Node:
    while _is_view(node):
        node = node.args[0]
    return node


def _split_views(graph: torch.fx.Graph) -> tuple[Callable[..., Any], list[torch.fx.Node]]:
    """A function from the arguments and some nodes' values to the graph's results, and those nodes.

    Results that share memory with an argument or with each other must go on doing so. PyTorch takes
    those views, and the library computes the rest.
    """
    arguments, output = graph.find_nodes(op="placeholder"), graph.output_node()
    sharers = Counter([*map(_base, output.all_input_nodes), *arguments])
    rest, copies, computed = torch.fx.Graph(), dict[Any, Any](), list[Any]()
    passed, results = rest.placeholder("passed"), rest.placeholder("results")

    def copy(node: torch.fx.Node) -> torch.fx.Node:
        if node in copies:
            return copies[node]
        if node.op == "placeholder":
            copies[node] = rest.call_function(operator.getitem, (passed, arguments.index(node)))
        elif _is_view(node) and sharers[_base(node)] > 1:
            copies[node] = rest.node_copy(node, copy)
        else:
            copies[node] = rest.call_function(operator.getitem, (results, len(computed)))
            computed.append(node)
        return copies[node]

    rest.output(torch.fx.map_arg(output.args[0], copy))
    return torch.fx.GraphModule({}, rest).forward, computed
