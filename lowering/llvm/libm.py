"""The math that LLVM has no intrinsic for calls the C library."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.llvm import abi

# Upstream's pass for this would also take the square roots and roundings that are instructions.
_FUNCTIONS = ("acosh", "asinh", "atanh", "cbrt", "erf", "erfc", "expm1", "log1p")
# LLVM may turn these into an `ldexp`, on which it crashes in bfloat16 for AArch64.
_IN_BFLOAT16 = {"exp2": "exp2", "powf": "pow"}


@rule(*(f"math.{name}" for name in (*_FUNCTIONS, *_IN_BFLOAT16)))
def call_libm(operation: ir.Operation) -> Replacement:
    """A function that LLVM does not know is a call to the C library for each lane."""
    name, operands = operation.name.removeprefix("math."), list(operation.operands)
    whole = operation.result.type
    element = getattr(whole, "element_type", whole)
    if name in _IN_BFLOAT16 and not isinstance(element, ir.BF16Type):
        return None
    name, symbols = _IN_BFLOAT16.get(name, name), abi.Symbols(operation)
    if not isinstance(whole, ir.VectorType):
        return _call(name, operands, symbols)
    types = [element] * whole.shape[0]
    lanes = [emit.operation("vector.to_elements", [x], types).results for x in operands]
    results = [_call(name, lane, symbols) for lane in zip(*lanes, strict=True)]
    return emit.value("vector.from_elements", whole, *results)


def _call(name: str, operands: Sequence[ir.Value], symbols: abi.Symbols) -> ir.Value:
    element = operands[0].type
    if element.width == 16:
        wide = [emit.value("arith.extf", ir.F32Type.get(), each) for each in operands]
        return emit.value("arith.truncf", element, _call(name, wide, symbols))
    suffix = "f" if element.width == 32 else ""
    return symbols.call_c(name + suffix, list(operands), element).result


rule_pass("llvm-call-libm", "Call the C library for math that LLVM lacks.", call_libm, once=True)
