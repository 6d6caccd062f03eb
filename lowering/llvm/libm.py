"""The math that LLVM has no intrinsic for calls the C library."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import descendants
from milliner.lowering.llvm import abi
from milliner.lowering.passes import module_pass

# Upstream's pass for this would also take the square roots and roundings that are instructions.
_FUNCTIONS = ("acosh", "asinh", "atanh", "cbrt", "erf", "erfc", "expm1", "log1p")


@module_pass("llvm-call-libm")
def call_libm(module: ir.Operation) -> None:
    """Call the C library, lane by lane, for the functions that LLVM does not know."""
    symbols = abi.Symbols(module)
    for operation in descendants(module, *(f"math.{name}" for name in _FUNCTIONS)):
        name, operand = operation.name.removeprefix("math."), operation.operands[0]
        with ir.InsertionPoint(operation), operation.location:
            if isinstance(operand.type, ir.VectorType):
                element = operand.type.element_type
                lanes = emit.operation(
                    "vector.to_elements", [operand], [element] * operand.type.shape[0]
                ).results
                results = [_call(name, lane, symbols) for lane in lanes]
                result = emit.value("vector.from_elements", operand.type, *results)
            else:
                result = _call(name, operand, symbols)
        operation.result.replace_all_uses_with(result)
        operation.erase()


def _call(name: str, operand: ir.Value, symbols: abi.Symbols) -> ir.Value:
    if operand.type.width == 16:
        wide = emit.value("arith.extf", ir.F32Type.get(), operand)
        return emit.value("arith.truncf", operand.type, _call(name, wide, symbols))
    suffix = "f" if operand.type.width == 32 else ""
    return symbols.call_c(name + suffix, [operand], operand.type).result
