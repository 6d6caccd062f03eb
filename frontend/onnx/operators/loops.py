"""Building the loops of `Loop`, `Scan` and the recurrent layers.

A body is built once, for a loop at run time. It is built again, for each step, only if its shapes
depend on the step and unrolling can fix them. So nested loops take time linear in their size.
A loop whose count is left to data runs twice if it has tables: to count, and then to fill them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeAlias

import numpy as np
from mlir import ir

from milliner import es
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.conditions import may_equal
from milliner.dialects.es.control_flow import Carry, ShapeChangeError, open_while
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import known_value, tensor_op
from milliner.dialects.size import (
    Dim,
    Size,
)
from milliner.es import Tensor
from milliner.importing.common import filled, shaped
from milliner.onnx.node import Node, sources_of
from milliner.onnx.refusals import Refusal, RefusalError, unknown

MAX_UNROLLED = 1024
MAX_COUNTED = 2**16

# From a step's number and the state: whether to go on, the next state, and a row for each table.
Step: TypeAlias = Callable[..., Sequence[Tensor]]

_CONDITION = "the condition of a loop with growing results"
_UNROLLS = (
    f"so the loop must be unrolled, which takes a known count of at most {MAX_UNROLLED} steps"
)


class _UncountedError(RefusalError):
    """The number of steps is not known at compile time, or is too large to unroll."""


def any_loop(
    node: Node, limit: Tensor | None, going: Tensor, step: Step, state: Sequence[Tensor]
) -> list[Tensor]:
    """The last state, and then each table, of a loop that may end at any time."""
    most = None if limit is None else limit.known_value()
    is_known = going.known_value() is not None and (limit is None or most is not None)
    at_most_once = is_known and most is not None and (most <= 1).all()
    has_tables = node.output_count > len(state)
    if not has_tables and not at_most_once:
        with suppress(ShapeChangeError):
            return _while(node, limit, going, step, state, may_unroll=is_known)[1:]
    if is_known:
        count = None if limit is None else max(int(node.item(limit, "the trip count")), 0)
        count = count if node.item(going, _CONDITION) else 0
        with suppress(_UncountedError):
            return (counted_loop if has_tables else _unrolled)(node, count, step, state)
    given = [x for x in (limit, going) if x is not None and sources_of(x)]
    if given and all(map(node.sizes.is_fixable, given)):
        raise unknown("the trip count", frozenset().union(*map(sources_of, given)))
    return _measured(node, limit, going, _steady(step), state)


def unrolled_loop(
    node: Node, limit: Tensor | None, going: Tensor, step: Step, state: Sequence[Tensor]
) -> list[Tensor]:
    """As `any_loop`, for a state that must be followed at compile time."""
    count = None if limit is None else max(int(node.item(limit, "the trip count")), 0)
    try:
        return _unrolled(node, count if node.item(going, _CONDITION) else 0, step, state)
    except _UncountedError:
        raise UnsupportedError(
            f"a loop that carries a sequence must have a known count, of at most {MAX_UNROLLED}"
        ) from None


def counted_loop(
    node: Node, limit: Dim | None, step: Step, state: Sequence[Tensor]
) -> list[Tensor]:
    """The last state, and then each table. `limit` and the conditions must fix the count."""
    if isinstance(limit, Size):
        return _rolled(node, limit, _steady(step), state)
    if limit is None or limit > 1:
        with suppress(ShapeChangeError):
            return _rolled(node, limit, step, state)
    return _unrolled(node, limit, step, state)


def _measured(
    node: Node, limit: Tensor | None, going: Tensor, step: Step, state: Sequence[Tensor]
) -> list[Tensor]:
    """A loop whose tables, if it has any, are as long as the call finds them to be."""
    ends_early = False

    def watched(*given: Tensor) -> Sequence[Tensor]:
        nonlocal ends_early
        results = step(*given)
        ends_early = (holds := results[0].known_value()) is None or not holds.all()
        return results

    number, *last = _while(node, limit, going, watched, state)
    if node.output_count <= len(state):
        return last
    if not ends_early:
        if limit is None:
            raise RefusalError(Refusal("a loop with growing results needs a trip count"))
        number = es.Where(going.reshape(()), es.Max(limit.reshape(()), 0), 0)
    (count,) = node.sizes.integers(number)
    count = node.sizes.count(count, "steps") if isinstance(count, Tensor) else count
    yes = node.builder.constant(True)
    return _rolled(node, count, lambda *given: [yes, *step(*given)[1:]], state, is_exact=True)


def _steady(step: Step) -> Step:
    """`step`, in a loop that cannot be unrolled: the call tests that the state keeps its shapes."""

    def steady(number: Tensor, *state: Tensor) -> list[Tensor]:
        goes_on, *results = step(number, *state)
        for at, (old, new) in enumerate(zip(state, results, strict=False)):
            change = f"the state changes its shape from {list(old.shape)} to {list(new.shape)}"
            if old.ndim != new.ndim or not all(map(may_equal, old.shape, new.shape)):
                raise RefusalError(Refusal(f"{change}, {_UNROLLS}"))
            results[at] = shaped(new, old.shape, change)
        return [goes_on, *results]

    return steady


def _while(
    node: Node,
    limit: Tensor | None,
    going: Tensor,
    step: Step,
    state: Sequence[Tensor],
    *,
    may_unroll: bool = False,
) -> list[Tensor]:
    """The number of steps, and the last state."""

    def unfinished(number: Tensor, going: Tensor, *state: Tensor) -> Tensor:
        return going if limit is None else going & (number < limit.reshape(()))

    def advance(number: Tensor, going: Tensor, *state: Tensor) -> list[Tensor]:
        with _blaming(node, first, [number, going, *state], may_unroll):
            goes_on, *following = step(number, *state)
        return [number + 1, goes_on.reshape(()), *following[: len(state)]]

    first = [node.builder.constant(0), going.reshape(()), *state]
    number, _, *last = es.While(first, unfinished, advance)
    return [number, *last]


def _rolled(
    node: Node, limit: Dim | None, step: Step, state: Sequence[Tensor], *, is_exact: bool = False
) -> list[Tensor]:
    first = [node.builder.constant(0), *state]
    count: Dim = 0 if limit is None else limit
    may_unroll = not is_exact and not isinstance(limit, Size)

    def advance(carry: Carry, number: Tensor, *state: Tensor) -> list[Tensor]:
        nonlocal count
        with _blaming(node, first, variables := [number, *state], may_unroll):
            goes_on, *results = step(number, *state)
        following, rows = [number + 1, *results[: len(state)]], results[len(state) :]
        if any(a.shape != b.shape for a, b in zip(variables, following, strict=True)):
            raise ShapeChangeError("the state changes its shape")
        if not node.sizes.is_in_scope(*(size for row in rows for size in row.shape)):
            raise RefusalError(Refusal("the shape of a scan output must not depend on the step"))
        if may_unroll and not isinstance(limit, Size):
            count = _trip_count(limit, goes_on, first, variables, following)
        tables = [carry((count, *row.shape), row.dtype) for row in rows]
        return [*following, *map(es.Scatter, tables, [number] * len(rows), rows)]

    return open_while(first, lambda number, *_: number < count, advance)[1:]


@contextmanager
def _blaming(
    node: Node, first: Sequence[Tensor], variables: Sequence[Tensor], may_unroll: bool
) -> Iterator[None]:
    """Put what a body cannot know of the loop's variables down to their first values.

    If those are all known, unrolling will help: that raises `ShapeChangeError`.
    """
    pairs = zip(variables, first, strict=True)
    fixable = [x.ir_value for x, start in pairs if may_unroll and node.sizes.is_fixable(start)]
    try:
        with node.sizes.fixing(fixable):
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
        if not may_unroll:
            causes = (x._replace(cause=f"{x.cause}, {_UNROLLS}") for x in error.refusals)
            raise RefusalError(*causes) from None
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
            raise _UncountedError()
        states = _states({x: y for x, y in known.items() if y is not None}, carried, wanted[0])
        for count, (holds, is_settled) in zip(range(1, MAX_COUNTED + 1), states, strict=False):
            if count == limit or not holds:
                return count
            if is_settled:
                if limit is None:
                    raise RefusalError(Refusal("a loop with growing results needs a trip count"))
                return limit
    raise _UncountedError()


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
        if len(steps) != limit and goes_on.known_value() is None:
            raise _UncountedError()
        if len(steps) == limit or not node.item(goes_on, _CONDITION):
            columns = zip(*steps, strict=True)
            return [*state, *(es.Concat([row[None] for row in rows], 0) for rows in columns)]
    raise _UncountedError(
        Refusal(f"a loop whose shapes depend on the step has at most {MAX_UNROLLED} steps")
    )
