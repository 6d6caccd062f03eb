"""The maxima and minima on which LLVM crashes, or for which it takes twice the instructions."""

from mlir import ir

from milliner.dialects.navigate import defining_op
from milliner.dialects.nest.number import Number
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule


@rule("arith.maximumf", "arith.minimumf")
def expand_extremum(operation: ir.Operation) -> Replacement:
    """On 32-bit ARM, the maximum or minimum of doubles is chosen by comparing them."""
    found = operation.result.type
    is_double = getattr(found, "element_type", found) == ir.F64Type.get()
    if not is_double or machine_of(operation).architecture != "arm":
        return None
    a, b = (Number(each, ScalarType.float64) for each in operation.operands)
    x, y = a.bitcast(ScalarType.int64), b.bitcast(ScalarType.int64)
    # Equal numbers differ at most in the sign of zero.
    relation, tie = (">", x & y) if operation.name == "arith.maximumf" else ("<", x | y)
    strict = (a.compare(relation, b) | a.compare("!=", a)).select(a, b)
    return a.compare("==", b).select(tie.bitcast(ScalarType.float64), strict).value


@rule("arith.maximumf", "arith.minimumf")
def compare_both_ways(operation: ir.Operation) -> Replacement:
    """x86 gives its second operand for a NaN or a tie, so the bits of both orders are merged."""
    found, machine = operation.result.type, machine_of(operation)
    is_max = operation.name == "arith.maximumf"
    if not isinstance(found, ir.VectorType) or machine.architecture != "x86_64":
        return None
    dtype = ScalarType.from_mlir(found.element_type)
    has_constant = any(defining_op(each, "arith.constant") for each in operation.operands)
    if dtype.bytes < 4 or has_constant or (is_max and "avx512f" not in machine.features):
        return None
    a, b = (Number(each, dtype) for each in operation.operands)
    bits = ScalarType.int32 if dtype.bytes == 4 else ScalarType.int64
    x, y = (
        p.compare(">" if is_max else "<", q).select(p, q).bitcast(bits) for p, q in ((a, b), (b, a))
    )
    # Of two zeros, the greater is negative only if both are. That is one ternary instruction.
    merged = (x | y) ^ ((x ^ y) & -(2 ** (8 * dtype.bytes - 1))) if is_max else x | y
    return merged.bitcast(dtype).value


rule_pass(
    "llvm-expand-extrema",
    "Expand the extrema that ARM lacks, and those that x86 can do sooner.",
    expand_extremum,
    compare_both_ways,
    once=True,
)
