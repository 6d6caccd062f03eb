"""Unrolls the marked loops whose length is fixed."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, emit_extremum
from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import body, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.scf import ForLoop, replace_counter
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, rule

_FULLY = "#llvm.loop_annotation<unroll = <full = true>>"


def unroll(loop: ForLoop) -> list[ir.Operation]:
    """Put a copy of the body for each iteration before `loop`, and return their operations."""
    made = []
    with ir.InsertionPoint(loop.operation), loop.operation.location:
        for step in range(loop.trips() or 0):
            counter = emit_extremum([bound + step for bound in loop.lower], "max")
            # This is faster than op by op.
            copy = loop.operation.clone(ir.InsertionPoint.current).operation
            body(copy).arguments[0].replace_all_uses_with(counter)
            made += operations(body(copy))[:-1]
            emit.inline_body(copy)
            copy.erase()
    return made


@rule("scf.for")
def unroll_fully(operation: ir.Operation) -> Replacement:
    """LLVM makes the copies, so that the passes before it have a fraction of the code to read."""
    if marks.UNROLL not in operation.attributes and marks.UNROLL_BELOW not in operation.attributes:
        return None
    loop = ForLoop.of(operation)
    trips, below = loop.trips(), lookup(operation, marks.UNROLL_BELOW, int) or 0
    if trips is not None and (loop.has(marks.UNROLL) or trips < below):
        _count_from_zero(loop, trips)
        operation.attributes[marks.LLVM_UNROLLS] = ir.Attribute.parse(_FULLY)
    loop.unmark(marks.UNROLL, marks.UNROLL_BELOW)
    return IN_PLACE


def _count_from_zero(loop: ForLoop, trips: int) -> None:
    """Then LLVM is sure to find the length."""
    if loop.lower != [Index()]:
        start = Index.of(loop.operation.operands[0])
        replace_counter(loop.operation, lambda step: (step + start).emit())
    loop.set_bounds([Index()], [Index(trips)])


rule_pass("nest-unroll", "Have LLVM unroll the loops that the plan names.", unroll_fully, once=True)
