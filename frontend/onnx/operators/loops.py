"""Building the loops of `Loop`, `Scan` and the recurrent layers.

A body is built once, for a loop at run time. It is built again, for each step, only if its shapes
depend on the step and unrolling can fix them. So nested loops take time linear in their size.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeAlias

import numpy as np
from mlir import ir

from milliner import es
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.control_flow import Carry, ShapeChangeError, open_while
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import known_value, tensor_op
from milliner.es import Tensor
from milliner.onnx.node import Node, sources_of, unknown
from milliner.onnx.operators.common import filled
from milliner.onnx.refusals import Refusal, RefusalError

MAX_UNROLLED = 1024
MAX_COUNTED = 2**16

# From a step's number and the state: whether to go on, the next state, and a row for each table.
Step: TypeAlias = Callable[..., Sequence[Tensor]]

_CONDITION = "the condition of a loop with growing results"


def counted_loop(
    node: Node, limit: int | None, step: Step, state: Sequence[Tensor]
) -> list[Tensor]:
    """The last state, and then each table. `limit` and the conditions must fix the count."""
    if limit is None or limit > 1:
        with suppress(ShapeChangeError):
            return _rolled(limit, step, [node.builder.constant(0), *state])
    return _unrolled(node, limit, step, state)


def open_loop(
    node: Node, limit: Tensor | None, going: Tensor, step: Step, state: Sequence[Tensor]
) -> list[Tensor]:
    """The last state of a loop that has no tables, and so may end at any time."""

    def unfinished(number: Tensor, going: Tensor, *state: Tensor) -> Tensor:
        return going if limit is None else going & (number < limit.reshape(()))

    def advance(number: Tensor, going: Tensor, *state: Tensor) -> list[Tensor]:
        with _blaming(first, [number, going, *state]):
            goes_on, *following = step(number, *state)
        return [number + 1, goes_on.reshape(()), *following[: len(state)]]

    first = [node.builder.constant(0), going.reshape(()), *state]
    with suppress(ShapeChangeError):
        return es.While(first, unfinished, advance)[2:]
    return _unrolled(node, known_limit(node, limit, going), step, state)


def known_limit(node: Node, limit: Tensor | None, going: Tensor) -> int | None:
    most = None if limit is None else max(int(node.item(limit, "the trip count")), 0)
    return most if node.item(going, _CONDITION) else 0


def _rolled(limit: int | None, step: Step, first: list[Tensor]) -> list[Tensor]:
    count = 0

    def advance(carry: Carry, number: Tensor, *state: Tensor) -> list[Tensor]:
        nonlocal count
        with _blaming(first, variables := [number, *state]):
            goes_on, *results = step(number, *state)
            following, rows = [number + 1, *results[: len(state)]], results[len(state) :]
            if any(a.shape != b.shape for a, b in zip(variables, following, strict=True)):
                raise ShapeChangeError("the state changes its shape")
            count = _trip_count(limit, goes_on, first, variables, following)
        tables = [carry((count, *row.shape), row.dtype) for row in rows]
        return [*following, *map(es.Scatter, tables, [number] * len(rows), rows)]

    return open_while(first, lambda number, *_: number < count, advance)[1:]


@contextmanager
def _blaming(first: Sequence[Tensor], variables: Sequence[Tensor]) -> Iterator[None]:
    """Put what a body cannot know of the loop's variables down to their first values.

    If those are all known, unrolling will help: that raises `ShapeChangeError`.
    """
    try:
        yield
    except RefusalError as error:
        origins = {x.ir_value: sources_of(start) for x, start in zip(variables, first, strict=True)}
        remaining = [
            each._replace(unknowns=outer)
            for each in error.refusals
            if (outer := frozenset().union(*(origins.get(x, {x}) for x in each.unknowns)))
            or not each.unknowns
        ]
        if remaining or not error.refusals:
            raise RefusalError(*remaining) from None
        raise ShapeChangeError("a shape depends on the step") from None


def _trip_count(
    limit: int | None,
    goes_on: Tensor,
    first: Sequence[Tensor],
    variables: Sequence[Tensor],
    following: Sequence[Tensor],
) -> int:
    """Run, with NumPy, the part of the loop that its condition depends on."""
    places = {each.ir_value: at for at, each in enumerate(variables)}
    needed, pending = set[ir.Value](), set(sources_of(goes_on))
    while pending:
        needed.add(value := pending.pop())
        if value in places:
            pending |= sources_of(following[places[value]]) - needed
    carried = {x: following[places[x]].ir_value for x in needed & places.keys()}

    wanted = goes_on.ir_value, *carried.values()
    known = {x: first[places[x]].known_value() for x in carried}
    with goes_on.emitter.building():
        if any(known_value(x, known) is None for x in wanted):
            raise unknown(_CONDITION, needed)
        states = _states({x: y for x, y in known.items() if y is not None}, carried, wanted[0])
        for count, (holds, is_settled) in zip(range(1, MAX_COUNTED + 1), states, strict=False):
            if count == limit or not holds:
                return count
            if is_settled:
                if limit is None:
                    raise RefusalError(Refusal("a loop with growing results needs a trip count"))
                return limit
    raise RefusalError(Refusal(f"{_CONDITION} must end it within {MAX_COUNTED} steps"))


def _states(
    arrays: dict[ir.Value, Array], carried: Mapping[ir.Value, ir.Value], condition: ir.Value
) -> Iterator[tuple[bool, bool]]:
    """For each step, whether the condition holds, and whether the next step will be the same.

    `arrays` holds the first step's values, each after those that it is computed from.
    """
    changing, program = set(carried), []
    for value in arrays:
        if (op := tensor_op(value)) and changing.intersection(op.inputs()):
            changing.add(value)
            program.append((value, op))
    while True:
        following = {x: arrays[y] for x, y in carried.items()}
        is_settled = all(np.array_equal(arrays[x], following[x]) for x in carried)
        yield bool(arrays[condition].all()), is_settled
        arrays.update(following)
        for value, op in program:
            arrays[value] = op.run(arrays.__getitem__)


def _unrolled(node: Node, limit: int | None, step: Step, state: Sequence[Tensor]) -> list[Tensor]:
    size, steps = len(state), list[Sequence[Tensor]]()
    for number in range(MAX_UNROLLED):
        goes_on, *results = step(node.builder.constant(number), *state)
        if limit == 0:  # The step was built only for the shapes of its rows.
            return [*state, *(filled(row, (0, *row.shape)) for row in results[size:])]
        state = results[:size]
        steps.append(results[size:])
        if len(steps) == limit or not node.item(goes_on, _CONDITION):
            columns = zip(*steps, strict=True)
            return [*state, *(es.Concat([row[None] for row in rows], 0) for rows in columns)]
    raise UnsupportedError(
        f"a loop whose shapes depend on the step has at most {MAX_UNROLLED} steps"
    )
