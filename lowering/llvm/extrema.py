"""On 32-bit ARM, LLVM crashes on the maximum or minimum of two doubles."""

from mlir import ir

from milliner.dialects.navigate import descendants
from milliner.dialects.nest.number import Number
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass


@module_pass("llvm-expand-extrema")
def expand_extrema(module: ir.Operation) -> None:
    """On 32-bit ARM, take the maximum or minimum of doubles by comparing them."""
    if machine_of(module).architecture != "arm":
        return
    for operation in descendants(module, "arith.maximumf", "arith.minimumf"):
        found = operation.result.type
        if getattr(found, "element_type", found) != ir.F64Type.get():
            continue
        with ir.InsertionPoint(operation), operation.location:
            a, b = (Number(each, ScalarType.float64) for each in operation.operands)
            x, y = a.bitcast(ScalarType.int64), b.bitcast(ScalarType.int64)
            # Equal numbers differ at most in the sign of zero.
            relation, tie = (">", x & y) if operation.name == "arith.maximumf" else ("<", x | y)
            strict = (a.compare(relation, b) | a.compare("!=", a)).select(a, b)
            result = a.compare("==", b).select(tie.bitcast(ScalarType.float64), strict)
        operation.result.replace_all_uses_with(result.value)
        operation.erase()
