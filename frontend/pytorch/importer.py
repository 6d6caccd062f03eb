"""Makes a graph of an exported program: its inputs, its sizes, its outputs and its state."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.es.draft import typical_size
from milliner.dialects.naming import unused_name
from milliner.dialects.size import Dim, Size, always, evaluate, named
from milliner.dialects.text import printable
from milliner.es import Graph, Tensor
from milliner.importing.selection import Dims, Names, carried_values, chosen_outputs, size_limit
from milliner.pytorch.archive import read_archive
from milliner.pytorch.decompositions import decompositions
from milliner.pytorch.formulas import Truth, read_formula
from milliner.pytorch.sizes import limits_of
from milliner.pytorch.tensors import element_type
from milliner.pytorch.walk import Walk

_TRACED_FROM = 2  # PyTorch reasons as if sizes were at least this, but runs smaller ones too.


def import_model(
    model: Any,
    args: Any,
    kwargs: Mapping[str, Any] | None,
    dynamic_shapes: Any,
    dims: Dims,
    state: Mapping[str, str],
    outputs: Sequence[str] | None,
) -> Graph:
    origin = Path(model) if isinstance(model, str | os.PathLike) else None
    try:
        if isinstance(model, torch.nn.Module):
            name, program = type(model).__name__, _exported(model, args, kwargs, dynamic_shapes)
        elif not origin and not isinstance(model, ExportedProgram):
            raise InputError(
                f"expected a Module, an ExportedProgram or a path, not {type(model).__name__}"
            )
        elif any(each is not None for each in (args, kwargs, dynamic_shapes)):
            raise InputError("this is exported already, so it takes no example inputs or shapes")
        else:
            name, program = (origin.stem, read_archive(origin)) if origin else ("graph", model)
        return _Importer(printable(name), program).run(dims, state, outputs)
    except MillinerError as error:
        error.locate(str(origin or ""))
        raise


def _exported(module: torch.nn.Module, args: Any, kwargs: Any, shapes: Any) -> ExportedProgram:
    if args is None and kwargs is None:
        raise InputError("a module needs example inputs, as in from_torch(module, (x,))")
    given = tuple(args) if isinstance(args, list | tuple) else () if args is None else (args,)
    try:
        with torch.no_grad():
            return torch.export.export(module, given, dict(kwargs or {}), dynamic_shapes=shapes)
    except Exception as error:  # The model's own code may raise anything.
        raise InputError(f"torch.export cannot trace the module: {error}") from error


def _lowered(program: ExportedProgram) -> ExportedProgram:
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            return program.run_decompositions(decompositions(torch.export.default_decompositions()))
    except Exception as error:
        raise UnsupportedError(f"PyTorch cannot lower it to Core ATen: {error}") from error


def _leaf_names(tree: Any, prefix: str = "") -> Iterator[str]:
    """The keys and positions that lead to each output, as in `hidden_states.0`."""
    if tree.is_leaf():
        yield prefix or "output"
        return
    keys = getattr(tree.context, "_fields", tree.context)
    is_keyed = isinstance(keys, list | tuple) and len(keys) == tree.num_children
    if not is_keyed or not all(isinstance(key, str | int) for key in keys):
        keys, prefix = range(tree.num_children), prefix or "output"
    for key, child in zip(keys, tree.children(), strict=True):
        yield from _leaf_names(child, f"{prefix}_{key}" if prefix else str(key))


class _Importer:
    def __init__(self, name: str, program: ExportedProgram) -> None:
        self.original, self.program = program, _lowered(program)
        self.walk = Walk(name)
        self.builder = self.walk.builder
        signature, nodes = (
            self.program.graph_signature,
            self.program.graph.find_nodes(op="placeholder"),
        )
        self.specs = dict(zip(nodes, signature.input_specs, strict=True))
        self.inputs: dict[str, Tensor] = {}

    def run(self, dims: Dims, state: Mapping[str, str], outputs: Sequence[str] | None) -> Graph:
        sizes = self._open_sizes(dims)
        given = [self._input(node, spec, sizes) for node, spec in self.specs.items()]
        values = self.walk.run(self.program.graph_module, given)
        with self.builder.named(self.builder.name):
            self._require_guards()
            results, buffers = self._results(values)
            offered = Names([x for x in results if x not in buffers.values()], {*results})
            carried = buffers | carried_values(offered, self.inputs, state)
            chosen, following = dict[str, Tensor](), dict[str, str]()
            for output in chosen_outputs(offered, outputs, carried.values()):
                name, result = unused_name(output.value, {*chosen}, "_", 1), results[output.value]
                chosen[name] = result if output.key is ... else result[output.key]
                if output.is_carried:
                    following[output.value] = name
            pairs = {name: following[value] for name, value in carried.items()}
            return self.builder.build(chosen, keep_order=True, state=pairs)

    def _open_sizes(self, dims: Dims) -> dict[str, Dim]:
        """For each formula in an input's shape. It has the name of its `Dim`, if that is known."""
        sizes, names = dict[str, Dim](), dict[str, None]()
        examples = {
            x.name: x.meta.get("val") for x in self.original.graph.find_nodes(op="placeholder")
        }
        for owner, example in examples.items():
            for axis, traced in enumerate(getattr(example, "shape", ())):
                if isinstance(traced, int) or traced.node.expr.is_Integer or str(traced) in sizes:
                    continue
                known = traced.node.shape_env
                sources = (each.name for each in known.var_to_sources.get(traced.node.expr, ()))
                labels = filter(None, map(known.source_name_to_debug_name.get, sources))
                name = unused_name(next(labels, f"{owner}_{axis}"), {*names}, "_", 1)
                names[name], (least, most) = None, limits_of(traced)
                least = 0 if least == _TRACED_FROM else least
                limit = size_limit(name, dims[name]) if name in dims else (least, most)
                low, high = (limit, limit) if isinstance(limit, int) else limit
                if low < least or (most is not None and high is not None and high > most):
                    bounds = f"at least {least}" if most is None else f"from {least} to {most}"
                    raise InputError(f"the size {name!r} was exported to be {bounds}")
                usual = typical_size(axis, example.ndim)
                sizes[str(traced)] = low if low == high else named(name, low, high, usual)
        if unknown := [name for name in dims if name not in names]:
            listed = ", ".join(map(repr, names)) or "none"
            raise InputError(f"no input has a size named {unknown[0]!r}; the model has {listed}")
        return sizes

    def _input(self, node: torch.fx.Node, spec: Any, sizes: Mapping[str, Dim]) -> Any:
        traced, name = node.meta.get("val"), node.name
        if spec.kind is not InputKind.USER_INPUT:
            weight = self.program.state_dict.get(
                spec.target, self.program.constants.get(spec.target)
            )
            if not isinstance(weight, torch.Tensor):
                raise UnsupportedError(f"{spec.target or name!r} is not a tensor")
            if spec.target not in self.program.graph_signature.buffers_to_mutate.values():
                return weight
            if weight.any():
                raise UnsupportedError(
                    f"the module changes its buffer {spec.target!r}, which would be a state, but "
                    "a state starts as zeros. If this is a batch norm, call eval() first"
                )
            name = spec.target
        with self.builder.named(name):
            if isinstance(traced, torch.Tensor):
                shape = self.walk.sizes.axes(name, traced, sizes)
                self.inputs[name] = self.builder.input(name, shape, element_type(traced))
            elif isinstance(traced, torch.SymInt):
                self.inputs[name] = self.builder.input(name, (), "int64")
        return self.inputs.get(name, traced)

    def _require_guards(self) -> None:
        """The call tests what the trace assumed of the sizes, as `if n % 2 == 0` makes it."""

        def axis_of(text: str) -> Dim | None:
            found = re.fullmatch(r"L(.*)\.size\(\)\[(\d+)\]", text)
            name = "_".join(re.findall(r"\w+", found[1])).lower() if found else ""
            return self.inputs[name].shape[int(found[2])] if found and name in self.inputs else None

        for text in self.original._guards_code:
            if ".stride()" in text or ".storage_offset()" in text:
                continue
            truth = read_formula(text, axis_of)
            assert isinstance(truth, Truth)
            usual = evaluate(
                truth.margin, lambda x: named(x.name, max(x.low, _TRACED_FROM), x.high)
            )
            if not isinstance(truth.margin, Size) or not always(usual):
                self.builder.emitter.require(truth.margin, f"it was traced where {text}")

    def _results(self, values: Mapping[Any, Any]) -> tuple[dict[str, Tensor], dict[str, str]]:
        """Each by its name; and for each buffer that changes, the name of its next value."""
        returned = self.program.graph.output_node().args[0]
        leaves, results, buffers = _leaf_names(self.original.call_spec.out_spec), {}, {}
        for node, spec in zip(returned, self.program.graph_signature.output_specs, strict=True):
            value = values[node] if isinstance(node, torch.fx.Node) else node
            name = next(leaves) if spec.kind is OutputKind.USER_OUTPUT else f"{spec.target}_out"
            if spec.kind is OutputKind.PARAMETER_MUTATION:
                raise UnsupportedError(f"the module changes its parameter {spec.target!r}")
            while name in self.inputs or name in results:
                name += "_out"
            if spec.kind is OutputKind.BUFFER_MUTATION:
                buffers[spec.target] = name
            if value is not None and not isinstance(value, str):
                results[name] = self.walk.tensor(value)
        return results, buffers
