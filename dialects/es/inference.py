"""Shape inference and the expansion of users' operators. Both build an op again, in its place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.constants import INLINE_ELEMENTS, active_store
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.builder import GraphBuilder, parameter_for
from milliner.dialects.es.calls import build_call, count_arguments
from milliner.dialects.es.catalogue import COMPOSITES
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.meanings import expanded, meaning_of, meaningless, naming
from milliner.dialects.es.order import sort_operations
from milliner.dialects.es.prototypes.model import BUILDER
from milliner.dialects.es.tensor import Tensor, UnknownShapeError
from milliner.dialects.es.types import is_unshaped, subgraph_type, types_in
from milliner.dialects.es.values import constant
from milliner.dialects.interface import Interface, Usage
from milliner.dialects.kit import Kind, view
from milliner.dialects.locations import describe
from milliner.dialects.navigate import (
    blocks,
    body,
    descendants,
    enclosing,
    find_all,
    operations,
    producer,
)
from milliner.dialects.program import Program, blaming

_MAX_DEPTH = 32


def lacks_shapes(root: ir.Operation) -> bool:
    return any(is_unshaped(x) for each in descendants(root) for x in each.results.types)


def infer_shapes(function: ir.Operation) -> None:
    """Give a shape to each tensor of a graph, except after an operator that has no shape rule."""
    if lacks_shapes(function):
        erase_dead_ops(function)
        _store_large_constants(function)
        _infer(operations(body(function)))
        erase_dead_ops(function)
        sort_operations(body(function))
    update_signature(function)


def update_signature(function: ir.Operation) -> None:
    block = body(function)
    results = list(block.operations[-1].operands)
    signature = ir.FunctionType.get(list(block.arguments.types), [each.type for each in results])
    if function.attributes["function_type"].value == signature:
        return
    function.attributes["function_type"] = encode(signature)
    if interface := Interface.of(function):
        inputs = [each for each in interface.parameters if each.usage is not Usage.output]
        names = [each.name for each in interface.parameters if each.usage is Usage.output]
        outputs = (parameter_for(*pair, Usage.output) for pair in zip(names, results, strict=False))
        replace(interface, parameters=(*inputs, *outputs)).attach(function)


def expand_operators(function: ir.Operation, *, plainly: bool = False) -> None:
    """Leave only built-in ops, and users' that have a kernel; `plainly`, that have nothing else."""
    infer_shapes(function)
    for _ in range(_MAX_DEPTH):
        if not (expansions := [op.name for op in _calls_in(function) if _expand(op, plainly)]):
            break
        erase_dead_ops(function)
        infer_shapes(function)
    else:
        where = describe(_calls_in(function)[0].operation.location) if _calls_in(function) else ""
        raise InputError(f"'{expansions[0]}' expands to itself without end", where)
    for op in find_all(function, ops.Custom):
        with blaming(op.operation):
            _require_meaning(op)
    if lacks_shapes(function):
        with blaming(function):
            raise InputError("a shape cannot be inferred: each input of a graph needs a fixed one")


def _require_meaning(op: ops.Custom) -> None:
    """One that has a meaning and is still here may be only waiting for one that has none."""
    meaning = meaning_of(op.declared)
    is_waiting = not _is_ready(op) or enclosing(op.operation, ops.Subgraph.NAME) is not None
    if op.built_in or op.kernel or (is_waiting and (meaning.expansion or meaning.kernel)):
        return
    if not meaning.kernel:
        raise meaningless(op.name)
    if is_unshaped(op.type):
        raise InputError(f"{op.name} has a kernel, so it needs a rule: shape=...")


def _calls_in(function: ir.Operation) -> list[ops.Custom]:
    """Those in a subgraph wait until an expansion has copied them out."""
    calls = find_all(function, ops.Custom)
    return [op for op in calls if enclosing(op.operation, ops.Subgraph.NAME) is None]


def _expand(stale: ops.Custom, plainly: bool) -> bool:
    op = ops.Custom.match(stale.operation)  # Earlier expansions have replaced its operands.
    assert op
    if op.built_in or not _is_ready(op) or (meaning_of(op.declared).kernel and not plainly):
        return False
    splicer = _Splicer(op.operation)
    with naming(op.name), splicer._building():
        offered = splicer.arguments(op) | count_arguments(op.declared, op.output_counts)
        offered.setdefault(BUILDER, splicer)
        try:
            groups = expanded(op.declared, offered)
        except UnknownShapeError:
            if (culprit := splicer.first_unshaped_call()) is None:
                raise
            raise meaningless(culprit.name) from None
        if groups is None:
            return False
        if list(map(len, groups)) != list(op.output_counts):
            raise InputError(f"it expands to {sum(map(len, groups))} tensors, not as declared")
        values = [splicer._operand(each, None) for group in groups for each in group]
        for value, wanted in zip(values, types_in(op.type), strict=True):
            if value.type != wanted and not is_unshaped(wanted) and not is_unshaped(value.type):
                raise InputError(f"it expands to a {value.type}, but its shape rule gave {wanted}")
    replace_outputs(op, values)
    return True


def replace_outputs(op: ops.TensorOp, values: Sequence[ir.Value]) -> None:
    for index, output in op.outputs() if isinstance(op, ops.Custom) else [(0, op.y)]:
        output.replace_all_uses_with(values[index])


def _store_large_constants(function: ir.Operation) -> None:
    """The C builder writes them out in full."""
    for op in find_all(function, ops.Constant):
        if (
            not isinstance(op.value, ir.StringAttr)
            and (array := op.evaluate()).size > INLINE_ELEMENTS
        ):
            with ir.InsertionPoint(op.operation), op.operation.location:
                op.y.replace_all_uses_with(constant(array))


def _is_ready(op: ops.TensorOp) -> bool:
    return all(not is_unshaped(x.type) or producer(x, ops.Literal) for x in op.inputs())


def _infer(children: Sequence[ir.Operation]) -> None:
    """Ops that are built again leave dead ones behind."""
    for operation in children:
        if isinstance(op := view(operation), ops.TensorOp):
            if any(is_unshaped(each.type) for each in (op.y, *op.inputs())):
                _rebuild(op)
        elif op is None:
            _infer_through(operation)


def _rebuild(op: ops.TensorOp) -> None:
    splicer = _Splicer(op.operation)
    arguments = splicer.arguments(op)
    if not isinstance(op, ops.Custom):
        groups = [[splicer._apply(type(op), **arguments)]]
    elif not op.built_in:
        groups = build_call(splicer, op.declared, arguments, op.output_counts)
    else:
        groups = [_built_in_results(op, splicer, arguments)]
    values = [each._value for group in groups for each in group]
    if is_unshaped(op.y.type) or not any(is_unshaped(each.type) for each in values):
        replace_outputs(op, values)


def _built_in_results(op: ops.Custom, splicer: "_Splicer", given: dict[str, Any]) -> list[Tensor]:
    with splicer._building(op.name):
        known = COMPOSITES.get(op.name)
        if known is None or list(known.prototype.parameters) != list(op.declared.parameters):
            raise InputError("there is no such built-in operator")
    made = known.build(splicer, given)
    results: list[Tensor] = made if isinstance(made, list) else [made]
    with splicer._building(op.name):
        if len(results) != sum(op.output_counts):
            raise InputError(f"it gives {len(results)} tensors, not {sum(op.output_counts)}")
    return results


def _infer_through(operation: ir.Operation) -> None:
    """For upstream's ops: what ends a block, and what holds blocks."""
    if not len(operation.results):
        for number, value in enumerate(operation.operands):
            if literal := producer(value, ops.Literal):
                operation.operands[number] = _Splicer(operation).constant(literal.numbers)._value
    for block in blocks(operation):
        if any(map(is_unshaped, [*block.arguments.types, *operation.results.types])):
            with blaming(operation):
                raise InputError("its tensors need shapes; es.If and es.While can wait for them")
        _infer(operations(block))


class _Splicer(GraphBuilder):
    """Builds just before an op, at its location."""

    def __init__(self, operation: ir.Operation) -> None:
        self.name, self._node_name = "graph", ""
        self._draft = Program(constants=active_store.get())
        self._block, self._where = operation, operation.location
        self._known, self._finished = {}, set()
        self._calls: list[ops.Custom] = []

    def arguments(self, op: ops.TensorOp) -> dict[str, Any]:
        if isinstance(op, ops.Custom):
            return op.arguments([self._wrap(each) for each in op.xs])
        fields = op.fields(Kind.OPERAND, Kind.PACKED, Kind.ATTRIBUTE)
        return {field.name: self._wrap(getattr(op, field.name)) for field in fields}

    def first_unshaped_call(self) -> ops.Custom | None:
        return next((op for op in self._calls if is_unshaped(op.type)), None)

    def input(self, *arguments: Any, **named: Any) -> Any:
        raise InputError("an expansion cannot add inputs to a graph, or build another from it")

    build = input

    def _made(self, value: ir.Value) -> ir.Value:
        self._calls += filter(None, [producer(value, ops.Custom)])
        return value

    def _wrap(self, given: Any) -> Any:
        if isinstance(given, tuple):
            return tuple(map(self._wrap, given))
        if not isinstance(given, ir.Value):
            return given
        if literal := producer(given, ops.Literal):
            return literal.numbers
        return Replay(self, given) if given.type == subgraph_type() else Tensor(self, given)

    def _location(self) -> ir.Location:
        return self._where


class Replay:
    """A subgraph, as the function that it was traced from. A call copies its ops."""

    def __init__(self, builder: GraphBuilder, value: ir.Value) -> None:
        self.subgraph = ops.Subgraph.of(value)
        self._builder, self._body = builder, self.subgraph.body

    def __call__(self, *arguments: Any) -> Tensor | list[Tensor]:
        builder, parameters = self._builder, list(self._body.arguments)
        with builder._building():
            if len(arguments) != len(parameters):
                raise InputError(f"a subgraph of {len(parameters)} tensors got {len(arguments)}")
            copies = {
                x: builder._operand(y, None) for x, y in zip(parameters, arguments, strict=True)
            }
            for parameter, value in copies.items():
                if not is_unshaped(parameter.type) and parameter.type != value.type:
                    raise InputError(f"a subgraph of a {parameter.type} got a {value.type}")
            children = [emit.clone(child, copies) for child in operations(self._body)]
            _infer(children)
            results = [builder._borrowed(each) for each in children[-1].operands]
            children[-1].erase()
            return results[0] if len(results) == 1 else results
