"""Walks a graph of ATen operators, and builds each node with its converter."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from milliner import es
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.text import printable
from milliner.es import GraphBuilder, Tensor
from milliner.importing.common import shaped
from milliner.pytorch.call import Call
from milliner.pytorch.formulas import Truth
from milliner.pytorch.operators import CONVERTERS
from milliner.pytorch.sizes import Sizes
from milliner.pytorch.tensors import as_array, element_type

_LOST = object()  # Stands for a value after an unsupported node, so that the walk finds the rest.
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_PYTORCH_FILE = re.compile(r"(^|[/\\])torch[/\\](nn|fx|export|utils|_\w+|\w+\.py)|^<eval_with_key>")

# The traced result shows what these do, or they do not change its elements.
_SETTLED = {
    "device", "dtype", "implicit", "layout", "memory_format", "non_blocking", "pin_memory",
    "sparse_grad", "stable",
}  # fmt: skip

# Python's floats, where they vary from call to call, are tensors of rank 0.
_ON_FLOATS: dict[Any, Callable[..., Tensor]] = {
    operator.add: es.Add,
    operator.mul: es.Mul,
    operator.neg: es.Neg,
    operator.pow: es.Pow,
    operator.sub: es.Sub,
    operator.truediv: es.Div,
    torch._sym_sqrt: es.Sqrt,
    torch.sym_float: lambda x: x,
    torch.sym_max: es.Max,
    torch.sym_min: es.Min,
}


def place_of(node: torch.fx.Node) -> str:
    """The user's module and line, as in `blocks.0.mlp (model.py:31)`."""
    modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    module = re.sub(r"^L\['\w+'\]\.?", "", modules[-1]) if modules else ""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    lines = [f"{Path(file).name}:{n}" for file, n in frames if not _PYTORCH_FILE.search(file)]
    if module and lines:
        return printable(f"{module} ({lines[-1]})")
    return printable(module or (lines[-1] if lines else node.name))


class Walk:
    def __init__(self, name: str) -> None:
        self.builder = GraphBuilder(name)
        self.sizes = Sizes(self.builder)
        self._refusals: dict[tuple[str, str], list[str]] = defaultdict(list)

    def constant(self, tensor: torch.Tensor) -> Tensor:
        element_type(tensor)
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise UnsupportedError(
                f"weights of the class {type(tensor).__name__} are not supported"
            )
        return self.builder.constant(as_array(tensor))

    def tensor(self, value: Any) -> Tensor:
        """A result of the graph. A number is a tensor of rank 0."""
        if isinstance(value, Truth):
            return self.builder.constant(value.margin) >= 0
        dtype = "float64" if isinstance(value, float) else None
        return value if isinstance(value, Tensor) else self.builder.constant(value, dtype)

    def run(self, module: torch.fx.GraphModule, inputs: Sequence[Any]) -> dict[torch.fx.Node, Any]:
        """The value of each node. Inputs that are PyTorch's tensors become constants."""
        self.sizes.solve()
        values = self._values(module, inputs)
        if not self._refusals:
            return values
        lines = ["cannot compile these operators:"]
        for (name, cause), places in self._refusals.items():
            others = f" and {len(places) - 1} more" * (len(places) > 1)
            lines.append(f"{name} in {places[0]}{others}: {cause}")
        raise UnsupportedError("\n  ".join(lines))

    def _values(self, module: torch.fx.GraphModule, inputs: Sequence[Any]) -> dict[Any, Any]:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            if not node.users and (node.op != "call_function" or not node.is_impure()):
                continue
            if any(values[each] is _LOST for each in node.all_input_nodes):
                values[node] = _LOST
                continue
            with self.builder.named(place := place_of(node)):
                try:
                    values[node] = self._node(module, node, values)
                except UnsupportedError as error:
                    name = getattr(node.target, "__name__", node.target)
                    is_operator = isinstance(node.target, torch._ops.OpOverload)
                    self._refusals[str(node.target if is_operator else name), error.message] += [
                        place
                    ]
                    values[node] = _LOST
        return values

    def _node(self, module: torch.fx.GraphModule, node: torch.fx.Node, values: Any) -> Any:
        traced = node.meta.get("val")
        if node.op != "call_function":
            given = values[node] if node in values else operator.attrgetter(node.target)(module)
            if isinstance(given, torch.Tensor):
                return self.constant(given)
            if isinstance(given, torch.fx.GraphModule):
                return partial(self._subgraph, given)
            return self._conformed(given, traced)
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
        call = Call(node, self.builder, self.sizes)
        if node.target is operator.getitem:
            if args[1] >= len(args[0]):
                raise UnsupportedError(
                    f"result {args[1]} of {node.args[0].target} is not supported"
                )
            return self._conformed(args[0][args[1]], traced)
        if converter := CONVERTERS.get(_key(node.target)):
            return self._conformed(converter(call, *_arguments(node.target, args, kwargs)), traced)
        if isinstance(traced, torch.SymInt | torch.SymBool):
            return self.sizes.value(traced)
        if isinstance(traced, torch.SymFloat) and node.target in _ON_FLOATS:
            return _ON_FLOATS[node.target](*(call.tensor(x, ScalarType.float64) for x in args))
        if isinstance(traced, int | float):
            return traced
        raise UnsupportedError("the operator is not supported")

    def _conformed(self, value: Any, traced: Any) -> Any:
        """`value` in the form that PyTorch traced: a size, or a tensor of its type and shape."""
        if isinstance(traced, torch.SymInt):
            if isinstance(value, Tensor):
                self.sizes.measure(traced, value)
            return self.sizes.value(traced)
        if not isinstance(value, Tensor) or not isinstance(traced, torch.Tensor):
            return value
        for size, own in zip(traced.shape, value.shape, strict=True):
            self.sizes.define(size, own)
        shape = tuple(map(self.sizes.size, traced.shape))
        if shape != value.shape:
            value = shaped(value, shape, f"it was traced for a result of shape {list(shape)}")
        return value.astype(element_type(traced))

    def _subgraph(self, module: torch.fx.GraphModule, *inputs: Any) -> list[Any]:
        values = self._values(module, inputs)
        results = torch.fx.map_arg(module.graph.output_node().args[0], values.__getitem__)
        results = list(results) if isinstance(results, list | tuple) else [results]
        if not all(isinstance(each, Tensor) for each in results):
            raise UnsupportedError("its branches or its body cannot be compiled")
        return results


def _key(target: Any) -> str:
    is_higher = isinstance(target, torch._ops.HigherOrderOperator)
    return f"higher_order.{target.__name__}.default" if is_higher else str(target)


def _arguments(target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """All that the schema lists, in its order, but for the keywords that need no reading."""
    rest = target._schema.arguments[len(args) :] if hasattr(target, "_schema") else []
    wanted = [each for each in rest if not (each.kwarg_only and each.name in _SETTLED)]
    return [*args, *(kwargs.get(each.name, each.default_value) for each in wanted)]
