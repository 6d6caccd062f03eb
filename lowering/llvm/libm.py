"""The math that LLVM has no intrinsic for calls the C library."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import descendants
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi

# Upstream's pass for this would also take the square roots and roundings that are instructions.
_FUNCTIONS = ("acosh", "asinh", "atanh", "cbrt", "erf", "erfc", "expm1", "log1p")
# LLVM may turn these into an `ldexp`, on which it crashes in bfloat16 for AArch64.
_IN_BFLOAT16 = {"exp2": "exp2", "powf": "pow"}


@module_pass("llvm-call-libm")
def call_libm(module: ir.Operation) -> None:
    """Call the C library, lane by lane, for the functions that LLVM does not know."""
    symbols = abi.Symbols(module)
    for operation in descendants(module, *(f"math.{x}" for x in (*_FUNCTIONS, *_IN_BFLOAT16))):
        name, operands = operation.name.removeprefix("math."), list(operation.operands)
        whole = operation.result.type
        element = whole.element_type if isinstance(whole, ir.VectorType) else whole
        if name in _IN_BFLOAT16 and not isinstance(element, ir.BF16Type):
            continue
        name = _IN_BFLOAT16.get(name, name)
        with ir.InsertionPoint(operation), operation.location:
            if isinstance(whole, ir.VectorType):
                types = [element] * whole.shape[0]
                lanes = [emit.operation("vector.to_elements", [x], types).results for x in operands]
                results = [_call(name, lane, symbols) for lane in zip(*lanes, strict=True)]
                result = emit.value("vector.from_elements", whole, *results)
            else:
                result = _call(name, operands, symbols)
        operation.result.replace_all_uses_with(result)
        operation.erase()


def _call(name: str, operands: Sequence[ir.Value], symbols: abi.Symbols) -> ir.Value:
    element = operands[0].type
    if element.width == 16:
        wide = [emit.value("arith.extf", ir.F32Type.get(), each) for each in operands]
        return emit.value("arith.truncf", element, _call(name, wide, symbols))
    suffix = "f" if element.width == 32 else ""
    return symbols.call_c(name + suffix, list(operands), element).result
