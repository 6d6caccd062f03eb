"""Walks an ONNX model, and builds each node with its converter or from its function body."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import TypeAlias

import onnx
from numpy.typing import ArrayLike

from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.es.custom.declarations import facts_about
from milliner.dialects.interface import Labels
from milliner.dialects.size import UndecidedError
from milliner.dialects.text import printable
from milliner.es import Graph, GraphBuilder, Tensor
from milliner.importing.selection import Dims, Names, carried_values, chosen_outputs
from milliner.onnx import contrib, custom, labels, legacy, narrow, operators, schemas, structures
from milliner.onnx.inputs import Shapes, input_constants, input_shapes
from milliner.onnx.merged import continuing
from milliner.onnx.model import check_complete, element_type, read_model, read_tensor
from milliner.onnx.node import Context, Node
from milliner.onnx.order import in_order, needed
from milliner.onnx.random_keys import RandomKeys
from milliner.onnx.refusals import Refusal, RefusalError, refusals_in, report, undecided
from milliner.onnx.sizes import Sizes

MAX_DEPTH = 64
MAX_NODES = 200_000  # A few nested functions or loops can stand for billions.


def import_model(
    model: str | os.PathLike[str] | onnx.ModelProto,
    shapes: Shapes,
    dims: Dims,
    constants: Mapping[str, ArrayLike],
    fixable: Collection[str] = (),
    state: Mapping[str, str] = {},
    outputs: Sequence[str] | None = None,
) -> Graph:
    """An input that is given a shape or a constant overrides its initializer.

    A shape that follows from `fixable` inputs alone is not measured, but refused.
    """
    origin = None
    try:
        if not isinstance(model, onnx.ModelProto):
            if not isinstance(model, str | os.PathLike):
                raise InputError(f"expected a path or a ModelProto, not {type(model).__name__}")
            origin = Path(model)
            model = read_model(origin)
        check_complete(model)
        while True:
            importer = _Importer(model, origin)
            try:
                return importer.run(shapes, dims, constants, fixable, state, outputs)
            except UnsupportedError:  # A later node may force the size that an earlier one needs.
                if not (forced := importer.forced_sizes()):
                    raise
                dims = {**dims, **forced}
    except RecursionError:
        raise InputError("its graphs and functions nest too deep", str(origin or "")) from None
    except MillinerError as error:
        error.locate(str(origin or ""))
        raise


def _names_in(graph: onnx.GraphProto) -> Names:
    given = (each.name for each in [*graph.input, *graph.initializer])
    made = (name for node in graph.node for name in node.output if name)
    return Names([each.name for each in graph.output], {*given, *made})


class _Lost(Enum):
    """Stands for a value downstream of an unsupported node, so that the walk can find the rest."""

    LOST = auto()


_Value: TypeAlias = Tensor | _Lost | None  # None is an optional input that was left out.


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    values: ChainMap[str, _Value | onnx.TensorProto] = field(default_factory=ChainMap)
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)
    prefix: str = ""
    depth: int = 0
    path: tuple[int, ...] = ()  # The node's place in each graph or function around it.
    steps: tuple[Tensor, ...] = ()  # The step of each loop around it.


class _Importer:
    def __init__(self, model: onnx.ModelProto, origin: Path | None) -> None:
        self.model, self.origin = model, origin
        self.builder = GraphBuilder(
            printable(origin.stem) if origin else model.graph.name or "graph"
        )
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.refusals: list[Refusal] = []
        self.nodes_left = MAX_NODES
        self.sizes = Sizes(self.builder.emitter)
        self.pasts: dict[str, tuple[str, Tensor]] = {}  # The carried input that a value follows.
        self.keys = RandomKeys(self.builder.emitter)

    def run(
        self,
        shapes: Shapes,
        dims: Dims,
        constants: Mapping[str, ArrayLike],
        fixable: Collection[str],
        state: Mapping[str, str],
        outputs: Sequence[str] | None,
    ) -> Graph:
        # ONNX Runtime's optimiser does not always declare its own domain.
        opsets = {contrib.DOMAIN: 1, **schemas.opsets_of(self.model.opset_import)}
        graph, scope = self.model.graph, _Scope(opsets)
        weights = {each.name for each in graph.initializer} - shapes.keys() - constants.keys()
        inputs = [each for each in graph.input if each.name not in weights]
        values = input_constants(inputs, shapes, dims, constants)
        fixed = input_shapes(inputs, {**shapes, **{x: values[x].shape for x in values}}, dims)
        carried = carried_values(
            offered := _names_in(graph), [x for x in fixed if x not in values], state
        )
        wanted, names = chosen_outputs(offered, outputs, carried.values()), {}
        for each in inputs:
            with self.builder.named(each.name):
                if each.name in values:
                    tensor = narrow.constant(self.builder, values[each.name])
                else:
                    kind = element_type(each.type.tensor_type.elem_type)
                    given = self.builder.input(each.name, fixed[each.name], narrow.storage_of(kind))
                    self.sizes.declare(given.shape)
                    tensor, names[given.ir_value] = narrow.from_low_bits(given, kind), each.name
                scope.values[each.name] = tensor
                if each.name in carried:
                    self.pasts[carried[each.name]] = each.name, tensor
        try:
            with self.sizes.fixing(value for value, name in names.items() if name in fixable):
                asked = [each.value for each in wanted]
                only = None if outputs is None else needed(graph.node, asked)
                results = self.graph(graph, scope, asked, only)
        except RefusalError as error:
            raise report(error.refusals, names) from None
        named, following, texts = dict[str, Tensor](), dict[str, str](), list[Labels]()
        for output, result in zip(wanted, results, strict=True):
            name = output.value
            while name in named or name in fixed:  # ONNX may return an input, or a value twice.
                name += "_out"
            if isinstance(result, structures.Structure):
                if output.key is not ... or output.is_carried:
                    raise UnsupportedError(f"{name!r} is no tensor, so it has no index or state")
                named |= {f"{name}[{at}]": x for at, x in enumerate(result.items or ())}
                continue
            with self.builder.named(output.text):
                named[name] = result if output.key is ... else result[output.key]
            if output.is_carried:
                following[output.value] = name
            if isinstance(result, labels.Labelled) and (output.key is ... or not result.is_map):
                texts.append(Labels(name, result.texts))
        with self.builder.named(self.builder.name):
            pairs = {name: following[value] for name, value in carried.items()}
            return labels.attached(self.builder.build(named, keep_order=True, state=pairs), texts)

    def forced_sizes(self) -> dict[str, int]:
        """The inputs' open sizes that the nodes allow only one value."""
        known = self.builder.emitter.knowledge.narrower
        takes = self.builder.emitter.takes
        return {x.name: size for x, size in known.items() if isinstance(size, int) and takes([x])}

    def graph(
        self,
        graph: onnx.GraphProto,
        scope: _Scope,
        outputs: Sequence[str] = (),
        only: Collection[str] | None = None,
    ) -> list[Tensor]:
        """Its outputs, or else `outputs`. With `only`, it skips the nodes of other values."""
        if graph.sparse_initializer:
            raise UnsupportedError("sparse tensors are not supported")
        for each in graph.initializer:
            scope.values.maps[0].setdefault(each.name, each)
        with self.collecting() as refusals:
            nodes = [x for x in graph.node if only is None or any(y in only for y in x.output)]
            self.nodes(nodes, scope)
        if refusals:
            raise RefusalError(*refusals)
        results = []
        for name in outputs or [each.name for each in graph.output]:
            if (result := self.lookup(name, scope)) is _Lost.LOST:
                raise RefusalError()
            if result is None:
                raise InputError(f"nothing makes the output {name!r}")
            results.append(result)
        return results

    def subgraph(
        self, scope: _Scope, graph: onnx.GraphProto, inputs: Sequence[Tensor], step: Tensor | None
    ) -> list[Tensor]:
        names = [each.name for each in graph.input]
        if len(names) > len(inputs):  # Before IR version 4, initializers were listed too.
            weights = {each.name for each in graph.initializer}
            names = [name for name in names if name not in weights]
        if len(names) != len(inputs) or not graph.output:
            raise InputError(f"its graph must take {len(inputs)} inputs, and have outputs")
        values = scope.values.new_child(dict(zip(names, inputs, strict=True)))
        steps = scope.steps if step is None else (*scope.steps, step)
        with self.builder.named(scope.prefix.removesuffix("/")):
            results = self.graph(graph, replace(scope, values=values, steps=steps))
        narrow.refuse(results, "the outputs of its graph")
        labels.refuse(results)
        return results

    def nodes(self, nodes: Sequence[onnx.NodeProto], scope: _Scope) -> None:
        for place, (own_name, node) in enumerate(in_order(nodes)):
            name, here = scope.prefix + own_name, replace(scope, path=(*scope.path, place))
            with self.builder.named(name):
                try:
                    results = self.node(schemas.with_attributes(node, scope.attributes), name, here)
                except UnsupportedError as error:
                    if isinstance(error, UndecidedError):
                        error = undecided(error.message, self.sizes.origins)
                    operator = schemas.qualified_name(node)
                    self.refusals += [
                        each if each.node else each._replace(operator=operator, node=name)
                        for each in refusals_in(error)
                    ]
                    results = None
            if results is None:
                results = [_Lost.LOST] * len(node.output)
            scope.values.update(zip(node.output, results, strict=False))

    def node(self, node: onnx.NodeProto, name: str, scope: _Scope) -> Sequence[_Value] | None:
        """The node's results, or None if they are lost."""
        self.nodes_left -= 1
        if self.nodes_left < 0:
            raise InputError(f"the model expands to more than the limit of {MAX_NODES} nodes")
        inputs = [self.lookup(each, scope) for each in node.input]
        inner = replace(scope, prefix=f"{name}/", depth=scope.depth + 1)
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self.call(function, node, inputs, inner)
        if (domain := schemas.domain_of(node.domain)) not in scope.opsets:
            raise InputError(f"the model gives no opset for {domain or 'ONNX'}: is it truncated?")
        if domain and (declared := facts_about(node.op_type).get("operator")):
            given = [each for each in inputs if not isinstance(each, _Lost)]
            if len(given) < len(inputs):
                return None
            labels.refuse(given)
            structures.check_inputs(schemas.qualified_name(node), given)
            return custom.apply_operator(declared, node, given, self.builder)
        operator, opset = schemas.qualified_name(node), scope.opsets[domain]
        is_contrib = domain not in schemas.STANDARD_DOMAINS or operator in contrib.SCHEMAS
        schema = (
            contrib.SCHEMAS.get(operator)
            if is_contrib
            else schemas.schema_of(node.op_type, opset, domain)
        )
        converter = operators.CONVERTERS.get(operator)
        if schema is None or not (converter or schemas.has_body(schema)):
            raise UnsupportedError("the operator is not supported")
        node = schemas.tidied(node, schema)
        if is_contrib:
            contrib.check_known(node, schema)
        schemas.check_signature(node, schema)
        tensors = [each for each in inputs if not isinstance(each, _Lost)]
        if len(tensors) < len(inputs) and (converter or schemas.needs_types(schema)):
            return None
        structures.check_inputs(operator, tensors)
        if converter is None:
            function = schemas.standard_body(node, schema, opset, tensors)
            with self.as_one_operator():
                return self.call(function, node, inputs, inner)
        key = partial(self.keys.key, scope.path, scope.steps)
        build = continuing(node, {} if scope.depth else self.pasts, partial(self.subgraph, inner))
        context = Context(self.builder, self.sizes, self.origin, build, key)
        view = Node(node, schema, tensors, context)
        if not is_contrib and not domain and opset < legacy.FIRST_MODERN:
            legacy.upgrade(view)
        labelled = labels.passing_through(operator, tensors)
        results = converter(view)
        view.check_all_read()
        if labelled is not None and isinstance(results, Tensor):
            return [labels.Labelled(results, labelled.labels, is_map=labelled.is_map)]
        return [
            self.sizes.folded(x) for x in ([results] if isinstance(results, Tensor) else results)
        ]

    def call(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        inputs: Sequence[_Value],
        scope: _Scope,
    ) -> list[_Value]:
        if scope.depth > MAX_DEPTH:
            raise InputError(f"functions nest more than {MAX_DEPTH} deep: is one recursive?")
        scope = replace(
            scope,
            opsets={**scope.opsets, **schemas.opsets_of(function.opset_import)},
            values=ChainMap(dict.fromkeys(function.input)),
            attributes={each.name: each for each in [*function.attribute_proto, *node.attribute]},
        )
        scope.values.update(zip(function.input, inputs, strict=False))
        self.nodes(function.node, scope)
        wanted = zip(function.output, node.output, strict=False)
        return [self.lookup(name, scope) if used else None for name, used in wanted]

    @contextmanager
    def as_one_operator(self) -> Iterator[None]:
        """The user never saw ONNX's own body for an operator, so refusals name the operator."""
        with self.collecting() as refusals:
            yield
        if refusals:
            first, unknowns = refusals[0], frozenset().union(*(x.unknowns for x in refusals))
            cause = f"ONNX defines it with {first.operator}: {first.cause}"
            sizes = frozenset().union(*(x.sizes for x in refusals))
            raise RefusalError(Refusal(cause, unknowns, first.decides_shape, sizes=sizes))

    @contextmanager
    def collecting(self) -> Iterator[list[Refusal]]:
        outer, self.refusals = self.refusals, []
        try:
            yield self.refusals
        finally:
            self.refusals = outer

    def lookup(self, name: str, scope: _Scope) -> _Value:
        if not name:
            return None
        if name not in scope.values:
            raise InputError(f"nothing makes the value {name!r}")
        if isinstance(value := scope.values[name], onnx.TensorProto):
            if value.data_type == onnx.TensorProto.STRING:
                value = labels.read_strings(self.builder, value)
            else:
                value = narrow.constant(self.builder, read_tensor(value, self.origin))
            scope.values[name] = value
        return value
