"""Masks are built from 32-bit lane numbers, so a larger bound must not wrap round."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import defining_op, descendants
from milliner.lowering.framework.passes import module_pass

_CLAMPED = "milliner.clamped"


@module_pass("llvm-clamp-masks")
def clamp_masks(module: ir.Operation) -> None:
    """Keep the bound of each `vector.create_mask` between zero and its number of lanes."""
    for mask in descendants(module, "vector.create_mask"):
        with ir.InsertionPoint(mask), mask.location:
            for axis, lanes in enumerate(mask.result.type.shape):
                bound = mask.operands[axis]
                maker = defining_op(bound)
                if maker is None or _CLAMPED not in maker.attributes:
                    bound = emit.value("arith.maxsi", bound.type, bound, emit.index_constant(0))
                    mark = {_CLAMPED: ir.UnitAttr.get()}
                    limit = emit.index_constant(lanes)
                    mask.operands[axis] = emit.value(
                        "arith.minsi", bound.type, bound, limit, **mark
                    )
