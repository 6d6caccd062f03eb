"""Masks are built from 32-bit lane numbers, so a larger bound must not wrap round."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import defining_op
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, rule

_CLAMPED = "milliner.clamped"


@rule("vector.create_mask")
def clamp_mask(mask: ir.Operation) -> Replacement:
    """Each bound lies between zero and its number of lanes."""
    for axis, lanes in enumerate(mask.result.type.shape):
        bound = mask.operands[axis]
        maker = defining_op(bound)
        if maker is None or _CLAMPED not in maker.attributes:
            bound = emit.value("arith.maxsi", bound.type, bound, emit.index_constant(0))
            limit, mark = emit.index_constant(lanes), {_CLAMPED: ir.UnitAttr.get()}
            mask.operands[axis] = emit.value("arith.minsi", bound.type, bound, limit, **mark)
    return IN_PLACE


rule_pass("llvm-clamp-masks", "Keep each mask's bound within its lanes.", clamp_mask, once=True)
