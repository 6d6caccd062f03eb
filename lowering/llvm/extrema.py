"""On 32-bit ARM, LLVM crashes on the maximum or minimum of two doubles."""

from mlir import ir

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


rule_pass("llvm-expand-extrema", "Expand the extrema that ARM lacks.", expand_extremum, once=True)
