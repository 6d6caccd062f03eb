"""Index-set splitting: a loop is cut where a branch on its counter changes direction."""

from collections.abc import Sequence
from contextlib import nullcontext

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index
from milliner.dialects.navigate import body, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.loop_tree import as_bounds
from milliner.dialects.nest.scf import (
    ForLoop,
    emit_condition,
    emit_loop,
    is_pure,
    read_condition,
    sole_work,
)
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.loops.footprint import outside_of

_WHOLE = (marks.PARALLEL, marks.UNROLL, marks.UNROLL_BELOW)
_WIDEST_TILE = 64  # A shorter vector loop may be a register tile's, and must keep its length.


@rule("scf.for")
def split_at_branch(operation: ir.Operation) -> Replacement:
    """`for i: if m <= i < n: a else: b` is `b` up to `m`, then `a` up to `n`, then `b` again."""
    branch = sole_work(body(operation))
    if branch is None or branch.name != "scf.if" or len(branch.results):
        return None
    loop = ForLoop.of(operation)
    conditions, exact = read_condition(branch.operands[0])
    if not loop.is_plain or any(map(loop.has, _WHOLE)) or not exact:
        return None
    if loop.has(marks.VECTORIZE) and loop.most_trips() <= _WIDEST_TILE:
        return None
    rests = [c - Index.variable(loop.counter) * c.coefficient(loop.counter) for c in conditions]
    if not all(map(outside_of(operation), Facts(rests).variables())):
        return None
    starts, stops = as_bounds(loop.counter, conditions)
    invariant = [each for each in conditions if not each.coefficient(loop.counter)]
    if not starts + stops or len(starts) > 1 or len(stops) > 1:
        return None
    then, otherwise = branch.regions
    with emit.when(emit_condition(invariant)) if invariant else nullcontext() as guard:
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


rule_pass("nest-split-loops", "Split loops that branch on their own counter.", split_at_branch)
