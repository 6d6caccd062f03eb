"""Shape inference. The Python builder builds each op that lacks a shape again, in its place."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.constants import INLINE_ELEMENTS, active_store
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.canonical_order import sort_operations
from milliner.dialects.es.catalogue import COMPOSITES
from milliner.dialects.es.custom.call_builder import build_call
from milliner.dialects.es.draft import update_signature
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.narrowing import respell_sizes, settle_sizes
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import is_unshaped, subgraph_type, types_in
from milliner.dialects.es.values import constant
from milliner.dialects.kit import OPS, Kind, Op, view
from milliner.dialects.navigate import (
    blocks,
    body,
    descendants,
    find_all,
    operations,
    producer,
)
from milliner.dialects.program import Program, blaming


def lacks_shapes(root: ir.Operation) -> bool:
    return any(is_unshaped(x) for each in descendants(root) for x in each.results.types)


def infer_shapes(function: ir.Operation) -> None:
    """Give a shape to each tensor of a graph, except after an operator that has no shape rule."""
    if lacks_shapes(function):
        respell_sizes(function)
        erase_dead_ops(function)
        _store_large_constants(function)
        _widen_literals(function)
        _infer(operations(body(function)), Knowledge())
        erase_dead_ops(function)
        sort_operations(body(function))
    settle_sizes(function)
    update_signature(function)


def arguments_of(op: Op) -> dict[str, Any]:
    """Operands and attributes, under the names that the op's function gives them."""
    if isinstance(op, ops.Custom):
        return op.arguments()
    return {name: getattr(op, name) for name in _parameters(op.NAME)}


@cache
def _parameters(name: str) -> list[str]:
    return [field.name for field in OPS[name].fields(Kind.OPERAND, Kind.PACKED, Kind.ATTRIBUTE)]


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


def _widen_literals(function: ir.Operation) -> None:
    """One that still waits afterwards must not show whether C wrote `1`, `1L` or `1U`."""
    for op in find_all(function, ops.Literal):
        with ir.InsertionPoint(op.operation), op.operation.location:
            op.y.replace_all_uses_with(ops.Literal.of(op.numbers).y)


def _infer(children: Sequence[ir.Operation], known: Knowledge) -> None:
    """Ops that are built again leave dead ones behind."""
    waiting = [
        any(is_unshaped(x.type) for x in (*each.operands, *each.results)) for each in children
    ]
    for operation, waits in zip(children, waiting, strict=True):
        if isinstance(op := view(operation), ops.TensorOp):
            if waits or any(is_unshaped(each.type) for each in op.inputs()):
                _rebuild(op, known)
        elif op is None:
            _infer_through(operation, known)


def _rebuild(op: ops.TensorOp, known: Knowledge) -> None:
    splicer = Splicer(op.operation, known)
    arguments = splicer.arguments(op)
    if not isinstance(op, ops.Custom):
        groups = [[splicer.apply(type(op), **arguments)]]
    elif not op.built_in:
        groups = build_call(splicer, op.declared, arguments, op.output_counts)
    else:
        groups = [_built_in_results(op, splicer, arguments)]
    values = [each.ir_value for group in groups for each in group]
    if not is_unshaped(op.y.type):  # Its users rely on that type.
        if any(is_unshaped(each.type) for each in values):
            return
        if [each.type for each in values] != types_in(op.y.type):
            with blaming(op.operation):
                raise InputError(f"its shape rule does not give the {op.y.type} that it has")
    replace_outputs(op, values)


def _built_in_results(op: ops.Custom, splicer: "Splicer", given: dict[str, Any]) -> list[Tensor]:
    with splicer.building(op.name):
        known = COMPOSITES.get(op.name)
        if known is None or list(known.prototype.parameters) != list(op.declared.parameters):
            raise InputError("there is no such built-in operator")
    made = known.build(splicer, given)
    results: list[Tensor] = made if isinstance(made, list) else [made]
    with splicer.building(op.name):
        if len(results) != sum(op.output_counts):
            raise InputError(f"it gives {len(results)} tensors, not {sum(op.output_counts)}")
    return results


def _infer_through(operation: ir.Operation, known: Knowledge) -> None:
    """For upstream's ops: what ends a block, and what holds blocks."""
    if not len(operation.results):
        for number, value in enumerate(operation.operands):
            if literal := producer(value, ops.Literal):
                operation.operands[number] = Splicer(operation).constant(literal.numbers).ir_value
    for block in blocks(operation):
        if any(map(is_unshaped, [*block.arguments.types, *operation.results.types])):
            with blaming(operation):
                raise InputError("its tensors need shapes; es.If and es.While can wait for them")
        _infer(operations(block), known.within(block))


class Splicer(Emitter):
    """Builds just before an op, at its location."""

    def __init__(self, operation: ir.Operation, known: Knowledge | None = None) -> None:
        super().__init__(Program(constants=active_store.get()), operation)
        self.knowledge = known or Knowledge()
        self._depth = int(operation.parent.name != "func.func")
        self._where = operation.location
        self._calls: list[ops.Custom] = []

    def arguments(self, op: ops.TensorOp) -> dict[str, Any]:
        return {name: self._wrap(given) for name, given in arguments_of(op).items()}

    def first_unshaped_call(self) -> ops.Custom | None:
        return next((op for op in self._calls if is_unshaped(op.type)), None)

    def input(self, *arguments: Any, **named: Any) -> Any:
        raise InputError("an expansion cannot add inputs to a graph, or build another from it")

    build = input

    def made(self, value: ir.Value) -> ir.Value:
        self._calls += filter(None, [producer(value, ops.Custom)])
        return value

    def _wrap(self, given: Any) -> Any:
        if isinstance(given, tuple):
            return tuple(map(self._wrap, given))
        if not isinstance(given, ir.Value):
            return given
        if literal := producer(given, ops.Literal):
            return literal.numbers
        return Replay(self, given) if given.type == subgraph_type() else self.borrowed(given)

    def location(self) -> ir.Location:
        return self._where


class Replay:
    """A subgraph, as the function that it was traced from. A call copies its ops."""

    def __init__(self, emitter: Emitter, value: ir.Value) -> None:
        self.subgraph = ops.Subgraph.of(value)
        self._emitter, self._body = emitter, self.subgraph.body

    def __call__(self, *arguments: Any) -> Tensor | list[Tensor]:
        emitter, parameters = self._emitter, list(self._body.arguments)
        if len(arguments) != len(parameters):
            counts = f"its {len(arguments)} argument(s): it has {len(parameters)} parameter(s)"
            raise InputError(f"a subgraph cannot take {counts}")
        with emitter.building():
            copies = {
                x: emitter.operand(y, None) for x, y in zip(parameters, arguments, strict=True)
            }
            for parameter, value in copies.items():
                if not is_unshaped(parameter.type) and parameter.type != value.type:
                    raise InputError(f"a subgraph of a {parameter.type} got a {value.type}")
            children = [emit.clone(child, copies) for child in operations(self._body)]
            _infer(children, emitter.knowledge)
            results = [emitter.borrowed(each) for each in children[-1].operands]
            children[-1].erase()
            return results[0] if len(results) == 1 else results
