"""Takes a branch on a loop's own counter out of the loop, by cutting the loop where it turns."""

from collections.abc import Sequence
from contextlib import nullcontext

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.navigate import body, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.scf import (
    ForLoop,
    emit_condition,
    emit_loop,
    facts_at,
    is_pure,
    read_condition,
)
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.loops.footprint import outside_of

_WHOLE = (marks.PARALLEL, marks.UNROLL, marks.UNROLL_BELOW)
_WIDEST_TILE = 64  # A shorter vector loop may be a register tile's, and must keep its length.


@rule("scf.for")
def split_at_branch(operation: ir.Operation) -> Replacement:
    """`for i: if m <= i < n: a else: b` is `b` up to `m`, then `a` up to `n`, then `b` again."""
    work = [child for child in operations(body(operation))[:-1] if not is_pure(child)]
    if len(work) != 1 or work[0].name != "scf.if" or len(work[0].results):
        return None
    loop, branch = ForLoop.of(operation), work[0]
    conditions, exact = read_condition(branch.operands[0])
    if not loop.is_plain or any(map(loop.has, _WHOLE)) or not exact:
        return None
    if loop.has(marks.VECTORIZE) and loop.most_trips(facts_at(operation)) <= _WIDEST_TILE:
        return None
    starts, stops, steady = list[Index](), list[Index](), list[Index]()
    for condition in conditions:
        factor = condition.coefficient(loop.counter)
        rest = condition - Index.variable(loop.counter) * factor
        if not all(map(outside_of(operation), rest.variables())):
            return None
        if factor > 0:
            starts.append((-rest).ceil_divide(factor))
        elif factor < 0:
            stops.append(rest // -factor + 1)
        else:
            steady.append(rest)
    if not starts + stops or len(starts) > 1 or len(stops) > 1:
        return None
    then, otherwise = branch.regions
    with emit.when(emit_condition(steady)) if steady else nullcontext() as guard:
        if starts:
            _run(otherwise, loop, [], starts)
        _run(then, loop, starts, stops)
        if stops:
            _run(otherwise, loop, starts + stops, [])
    if guard is not None and len(otherwise.blocks):
        with emit.otherwise(guard):
            _run(otherwise, loop, [], [])
    return []


def _run(arm: ir.Region, loop: ForLoop, lower: Sequence[Index], upper: Sequence[Index]) -> None:
    """A stretch of `loop`, with one arm of its branch for a body."""
    for block in arm.blocks:
        with emit_loop([*loop.lower, *lower], [*loop.upper, *upper], **loop.marks) as counter:
            values = {loop.counter: counter.emit()}
            for child in filter(is_pure, operations(loop.body)):
                emit.clone(child, values)
            emit.clone_body(block, values)


rule_pass("nest-split-loops", "Cut loops where a branch on their counter turns.", split_at_branch)
