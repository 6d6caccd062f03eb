"""Every loop becomes an `scf.for` that counts from zero in ones."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, emit_extremum
from milliner.dialects.navigate import body, defining_op, operations
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.scf import replace_counter
from milliner.lowering.framework.rules import IN_PLACE, Replacement, rule


@rule("scf.parallel")
def parallel_to_loops(parallel: ir.Operation) -> Replacement:
    """Its loops are marked as independent, unless they carry reductions."""
    block, operands = body(parallel), list(parallel.operands)
    rank, end = len(block.arguments), operations(block)[-1]

    def build(counters: Sequence[ir.Value], carried: Sequence[ir.Value]) -> list[ir.Value]:
        if len(counters) == rank:
            terms = emit.clone_body(block, dict(zip(block.arguments, counters, strict=True)))
            steps = zip((x.blocks[0] for x in end.regions), carried, terms, strict=True)
            return [
                emit.clone_body(x, dict(zip(x.arguments, pair, strict=True)))[0]
                for x, *pair in steps
            ]
        types, bounds = [x.type for x in carried], operands[len(counters) : 3 * rank : rank]
        loop = emit.operation("scf.for", [*bounds, *carried], types, 1)
        if not carried:
            loop.attributes[marks.INDEPENDENT] = ir.UnitAttr.get()
        inner = loop.regions[0].blocks.append(bounds[0].type, *types)
        counter, *state = inner.arguments
        with ir.InsertionPoint(inner):
            emit.operation("scf.yield", build([*counters, counter], state))
        return list(loop.results)

    return build([], operands[3 * rank :])


@rule("scf.for")
def count_from_zero(loop: ir.Operation) -> Replacement:
    """The old counter is computed from the new one."""
    start, stop, step = list(loop.operands)[:3]
    if not ops.INDEX.accepts(start.type) or "unsignedCmp" in loop.attributes:
        return None
    first, stride, ends = Index.of(start), Index.of(step), _least_of(stop)
    if not stride.is_constant or stride.constant < 1:
        return None
    if (first, stride) == (Index(), Index(1)) and len(ends) == 1:
        return None
    trips = [(end - first).ceil_divide(stride.constant) for end in ends]
    for number, bound in enumerate([Index().emit(), emit_extremum(trips, "min"), Index(1).emit()]):
        loop.operands[number] = bound
    replace_counter(loop, lambda trip: (first + trip * stride.constant).emit())
    return IN_PLACE


def _least_of(bound: ir.Value) -> list[Index]:
    """`lower-affine` has written each `affine.min` as these."""
    if (source := defining_op(bound, "arith.minsi")) is None or source.parent.name == "func.func":
        return [Index.of(bound)]
    return [each for operand in source.operands for each in _least_of(operand)]
