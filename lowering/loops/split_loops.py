"""Takes a branch on a loop's own counter out of the loop, by cutting the loop in two."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import body, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.control import ForLoop, emit_loop, is_pure, read_condition
from milliner.dialects.nest.index import Index
from milliner.lowering.loops.footprint import outside_of
from milliner.lowering.passes import rule_pass
from milliner.lowering.rewrite import Replacement, rule

_WHOLE = (marks.PARALLEL, marks.UNROLL, marks.VECTORIZE, marks.UNROLL_BELOW)


@rule("scf.for")
def split_at_branch(operation: ir.Operation) -> Replacement:
    """`for i: if i < n: a else: b` is `for i < n: a`, then `for i >= n: b`."""
    work = [child for child in operations(body(operation))[:-1] if not is_pure(child)]
    if len(work) != 1 or work[0].name != "scf.if" or len(work[0].results):
        return None
    loop, branch = ForLoop.of(operation), work[0]
    conditions, exact = read_condition(branch.operands[0])
    if not loop.is_plain or any(map(loop.has, _WHOLE)) or not exact or len(conditions) != 1:
        return None
    factor = conditions[0].coefficient(loop.counter)
    rest = conditions[0] - Index.variable(loop.counter) * factor
    if not factor or not all(map(outside_of(operation), rest.variables())):
        return None
    then_first = factor < 0
    cut = rest // -factor + 1 if then_first else (-rest).ceil_divide(factor)
    arms = list(branch.regions)[:: 1 if then_first else -1]
    halves = [(loop.lower, [*loop.upper, cut]), ([*loop.lower, cut], loop.upper)]
    for arm, (lower, upper) in zip(arms, halves, strict=True):
        for block in arm.blocks:
            with emit_loop(lower, upper) as counter:
                values = {loop.counter: counter.emit()}
                for child in filter(is_pure, operations(loop.body)):
                    emit.clone(child, values)
                emit.clone_body(block, values)
    return []


rule_pass("nest-split-loops", "Cut loops where a branch on their counter turns.", split_at_branch)
