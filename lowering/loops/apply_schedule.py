"""Carries out split, pad, skew, order and fuse. The plan stays on the loops, as marks."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, applied
from milliner.dialects.kit import view
from milliner.dialects.navigate import operations, users
from milliner.dialects.nest import ops
from milliner.dialects.nest.loop_tree import Statement
from milliner.dialects.nest.scf import facts_at
from milliner.dialects.nest.spaces import Spaces
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.loops.emit_tree import emit_tree


@rule(ops.Schedule)
def generate_loops(schedule: ops.Schedule) -> Replacement:
    """A schedule is the loops that it asks for, around copies of its logic."""
    tree = Spaces.of(schedule).loop_tree(facts_at(schedule.operation))
    for extra in operations(schedule.body)[:-1]:
        if not isinstance(view(extra), ops.Step):  # Such as a constant extent.
            extra.move_before(schedule.operation)
    emit_tree(tree, _copy_logic)
    return []


def _copy_logic(statement: Statement, indices: list[ir.Value]) -> None:
    assert statement.nest
    logic = statement.nest.body
    emit.clone_body(logic, dict(zip(logic.arguments, indices, strict=True)))
    for fetch in filter(None, map(ops.Prefetch.match, users(statement.nest.space))):
        emit.prefetch(
            fetch.array,
            *(at.emit() for at in applied(fetch.at, map(Index.of, [*indices, *fetch.values]))),
        )


rule_pass("nest-apply-schedule", "Turn each schedule into loops.", generate_loops)
