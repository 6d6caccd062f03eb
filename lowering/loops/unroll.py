"""Unrolls the marked loops whose length is fixed."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import emit_extremum
from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import body, descendants, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.scf import ForLoop
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, rule


def unroll(loop: ForLoop) -> list[ir.Operation]:
    """Put a copy of the body for each iteration before `loop`, and return their operations."""
    made = []
    with ir.InsertionPoint(loop.operation), loop.operation.location:
        for step in range(loop.trips() or 0):
            counter = emit_extremum([bound + step for bound in loop.lower], "max")
            copy = loop.operation.clone(
                ir.InsertionPoint.current
            ).operation  # Faster than op by op.
            body(copy).arguments[0].replace_all_uses_with(counter)
            made += operations(body(copy))[:-1]
            emit.inline_body(copy)
            copy.erase()
    return made


@rule("scf.for")
def unroll_fully(operation: ir.Operation) -> Replacement:
    """Inner loops go first, so that each is unrolled once."""
    if not _is_marked(operation) or any(map(_is_marked, descendants(operation, "scf.for")[1:])):
        return None
    loop = ForLoop.of(operation)
    trips, below = loop.trips(), lookup(operation, marks.UNROLL_BELOW, int) or 0
    if trips is None or not (loop.has(marks.UNROLL) or trips < below):
        loop.unmark(marks.UNROLL, marks.UNROLL_BELOW)
        return IN_PLACE
    unroll(loop)
    return []


def _is_marked(loop: ir.Operation) -> bool:
    return marks.UNROLL in loop.attributes or marks.UNROLL_BELOW in loop.attributes


rule_pass("nest-unroll", "Unroll the loops that the plan names.", unroll_fully)
