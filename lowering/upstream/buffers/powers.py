"""The powers with integer exponents, as far as LLVM lacks them."""

from mlir import ir

from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.rules import Replacement, rule


@rule("math.fpowi")
def power_of_float(power: ir.Operation) -> Replacement:
    """LLVM takes only exponents of 32 bits. With any other, it is `pow` in float64."""
    if _number(power.operands[1]).dtype is ScalarType.int32:
        return None
    base, exponent = (_number(each).cast(ScalarType.float64) for each in power.operands)
    return base.math("powf", exponent).cast(_number(power.result).dtype).value


@rule("math.ipowi")
def power_of_integer(power: ir.Operation) -> Replacement:
    """Square and multiply. A negative exponent leaves nothing of a base other than 1 or -1."""
    base, exponent = map(_number, power.operands)
    result, square = base.like(1), base
    for bit in range(8 * base.dtype.bytes):
        result = ((exponent >> bit) & 1).compare("==", 0).select(result, result * square)
        square *= square
    is_unit = base.compare("==", 1) | base.compare("==", -1)
    return (exponent.compare(">=", 0) | is_unit).select(result, 0).value


def _number(value: ir.Value) -> Number:
    return Number(value, ScalarType.from_mlir(getattr(value.type, "element_type", value.type)))
