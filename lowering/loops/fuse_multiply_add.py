"""Fuses multiplications into the additions that use them, where the machine can."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import defining_op, users
from milliner.dialects.nest import marks
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import Pass
from milliner.lowering.framework.rules import Replacement, rule, walk_rules


@rule("arith.addf", "arith.subf")
def fuse(operation: ir.Operation) -> Replacement:
    """`a * b + c` rounds once, if nothing else needs the product."""
    for side, term in enumerate(operation.operands):
        product = defining_op(term, "arith.mulf")
        if product and len(users(term)) == 1 and _may_fuse(operation):
            left, right = product.operands
            other = operation.operands[1 - side]
            if operation.name == "arith.subf":
                left, other = (_negated(left), other) if side else (left, _negated(other))
            return emit.value("math.fma", term.type, left, right, other)
    return None


def _may_fuse(operation: ir.Operation) -> bool:
    element = getattr(operation.result.type, "element_type", operation.result.type)
    has_fma = isinstance(element, ir.F32Type | ir.F64Type) and machine_of(operation).has_fma
    return has_fma and not marks.is_precise(operation)


def _negated(value: ir.Value) -> ir.Value:
    return emit.value("arith.negf", value.type, value)


_SUMMARY = "Turn a * b + c into one instruction."
Pass("nest-fuse-multiply-add", _SUMMARY, lambda module: walk_rules(module, [fuse]), True, (fuse,))
