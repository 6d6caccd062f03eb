"""`es.If` and `es.While`, which become `scf.if` and `scf.while` on tensors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.composites import COMPOSITES, composite
from milliner.dialects.es.custom.call_builder import build_call
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.functions import emitter_of
from milliner.dialects.es.tensor import Subgraph, Tensor, TensorLike
from milliner.dialects.es.types import dtype_of, is_unshaped, may_be_alike, shape_of, tensor_type
from milliner.dialects.es.values import retyped
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim

# Adds zeros of this shape and type to a loop's state, and gives what a step finds there.
Carry: TypeAlias = Callable[[Sequence[Dim], ScalarType], Tensor]


class ShapeChangeError(InputError):
    """A shape would depend on which way a condition goes."""


@composite(counted_by="then")
def If(condition: Tensor, then: Subgraph, otherwise: Subgraph) -> list[Tensor]:
    """The tensors that `then` builds if `condition` holds, and else those of `otherwise`.

    Only the chosen branch runs. Both must give the same shapes and element types.
    """
    emitter = emitter_of("If", condition)
    with emitter.building("If"):
        branches = emitter.subgraph(then, []), emitter.subgraph(otherwise, [])
        first, second = (branch.returned for branch in branches)
        test = emitter.operand(condition, None)
        if _any_unshaped([test, *first, *second]):
            return _deferred(emitter, "If", [condition, *branches], len(first))
        _match(emitter, branches[1], first)
        _match(emitter, branches[0], branches[1].returned)
        first, second = (branch.returned for branch in branches)
        _require_alike(first, second, "one branch gives {}, and the other {}")
        made = emit.operation("scf.if", [_holds(test)], [x.type for x in first], 2)
        for branch, region in zip(branches, made.regions, strict=True):
            _move(branch, region, "scf.yield", branch.returned)
        return [emitter.tensor(each) for each in made.results]


@composite(counted_by="state")
def While(state: Sequence[TensorLike], condition: Subgraph, step: Subgraph) -> list[Tensor]:
    """Replace `state` with `step(*state)` for as long as `condition(*state)` holds, and return it.

    The state keeps its shapes and element types.
    """
    emitter = emitter_of("While", state)
    with emitter.building("While"):
        if not isinstance(state, list | tuple):
            raise InputError("the state must be a list of tensors")
        first = [emitter.operand(each, None) for each in state]
        types = [each.type for each in first]
        before, after = emitter.subgraph(condition, types), emitter.subgraph(step, types)
        return _loop(emitter, first, before, after)


def open_while(state: Sequence[Tensor], condition: Subgraph, step: Subgraph) -> list[Tensor]:
    """As `While`, for a step that learns only as it is traced what else the state must hold.

    `step` takes a `Carry` before the state. It is traced before `condition`.
    """
    emitter, added = emitter_of("While", state), []

    def carry(shape: Sequence[Dim], dtype: ScalarType) -> Tensor:
        added.append((shape, dtype))
        type_ = tensor_type(shape, dtype)
        return emitter.tensor(emitter.place.add_argument(type_, ir.Location.current))

    with emitter.building("While"):
        first = [emitter.operand(each, None) for each in state]
        after = emitter.subgraph(partial(step, carry), [each.type for each in first])
        first += [ops.Expand(emitter.operand(0, dtype), shape).y for shape, dtype in added]
        before = emitter.subgraph(condition, [each.type for each in first])
        return _loop(emitter, first, before, after)


def _loop(
    emitter: Emitter, first: list[ir.Value], before: ops.Subgraph, after: ops.Subgraph
) -> list[Tensor]:
    if len(tests := before.returned) != 1:
        raise InputError(f"a condition is one tensor, not {len(tests)}")
    if _any_unshaped([*first, *tests, *after.returned]):
        held = [*map(emitter.borrowed, first)]
        return _deferred(emitter, "While", [held, before, after], len(first))
    _match(emitter, after, first)
    _require_alike(first, after.returned, "the state is {} before a step, and {} after it")
    with emit.inside(before.body):
        holds = _holds(tests[0])
    made = emit.operation("scf.while", first, [each.type for each in first], 2)
    _move(before, made.regions[0], "scf.condition", [holds, *before.body.arguments])
    _move(after, made.regions[1], "scf.yield", after.returned)
    return [emitter.tensor(each) for each in made.results]


def _holds(condition: ir.Value) -> ir.Value:
    if dtype_of(condition) is not ScalarType.bool:
        raise InputError(f"a condition is a tensor of bools, not {_listed([condition])}")
    return ops.Truth(condition).holds


def _any_unshaped(values: Sequence[ir.Value]) -> bool:
    return any(is_unshaped(each.type) for each in values)


def _deferred(emitter: Emitter, name: str, given: list[object], count: int) -> list[Tensor]:
    prototype = COMPOSITES[name].prototype
    arguments = dict(zip(prototype.parameters, given, strict=True))
    return build_call(emitter, prototype, arguments, [count])[0]


def _move(subgraph: ops.Subgraph, region: ir.Region, end: str, values: list[ir.Value]) -> None:
    """What is left of `subgraph` is dead."""
    subgraph.body.operations[-1].operation.erase()
    with ir.InsertionPoint(subgraph.body):
        emit.operation(end, values)
    subgraph.body.append_to(region)


def _match(emitter: Emitter, subgraph: ops.Subgraph, wanted: Sequence[ir.Value]) -> None:
    """Give its results the formulas of `wanted`, where what it tests makes them equal."""
    end = subgraph.body.operations[-1].operation
    for number, (value, model) in enumerate(zip(subgraph.returned, wanted, strict=False)):
        if value.type != model.type and may_be_alike(value.type, model.type):
            known, shape = emitter.knowledge.within(subgraph.body), shape_of(model)
            if all(map(known.are_equal, shape_of(value), shape)):
                with ir.InsertionPoint(end):
                    end.operands[number] = retyped(value, shape)


def _require_alike(first: Sequence[ir.Value], second: Sequence[ir.Value], message: str) -> None:
    if [each.type for each in first] != [each.type for each in second]:
        only_shapes = list(map(dtype_of, first)) == list(map(dtype_of, second))
        error = ShapeChangeError if only_shapes else InputError
        raise error(message.format(_listed(first), _listed(second)))


def _listed(values: Sequence[ir.Value]) -> str:
    return ", ".join(f"{dtype_of(each).name}{list(shape_of(each))}" for each in values)
