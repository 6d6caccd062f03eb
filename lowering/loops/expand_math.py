"""Writes float32 exp, erf and tanh as polynomials, which vectorize and need no library.

The coefficients are minimax fits for relative error. In float32, exp is within 2 ulp and the
others within 4e-7; NaN, infinity, overflow and subnormal results are as IEEE says.
"""

import math
from collections.abc import Callable, Sequence

from mlir import ir

from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule

_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in the low bits.
_LOG2_E = math.log2(math.e)
_LN2_HIGH = 0.693359375  # Few enough bits for its multiples to be exact.
_EXP = (0.0013814559, 0.008368736, 0.04166839, 0.16666521, 0.49999994, 1.0, 1.0)
_EXP2 = (0.0013264699, 0.009671534, 0.05550734, 0.24022242, 0.693147, 1.0)
_ERF = (
    (1.9867825e-06, 0.00028456684, 0.0038833695, 0.053101823, 0.19354561, 1.1283791),
    (3.7420225e-05, 0.0011855781, 0.015207301, 0.11535023, 0.5048579, 1.0),
)
_TANH = (
    (1.317754e-08, 2.04812e-05, 0.003487812, 0.13374476, 1.0),
    (7.7040534e-07, 0.00032729216, 0.025847392, 0.4670779, 1.0),
)


def _exp(x: Number) -> Number:
    x = _clamp(x, -104, 89)
    power, biased = _nearest_power(x, bias=2 * 127)
    rest = power * (_LN2_HIGH - math.log(2)) + (power * -_LN2_HIGH + x)
    # Two factors, since a subnormal or overflowing power of two has no exponent of its own.
    half = biased >> 1  # The rounder's own bits are all shifted out below.
    first, second = ((each << 23).bitcast(x.dtype) for each in (half, biased - half))
    return _polynomial(rest, _EXP) * first * second


def decay(x: Number) -> Number:
    """`exp(x)` for a softmax, where `x` is never positive and the largest weight is one.

    It is within 2e-7 of that largest weight, and gives zero for what would be subnormal.
    """
    if x.dtype is not ScalarType.float32:
        return x.math("exp")
    x = x.compare("<", -88).select(x.like(-88), x)
    power, biased = _nearest_power(x, bias=127)
    return _polynomial(x * _LOG2_E - power, _EXP2) * (biased << 23).bitcast(x.dtype)


def _nearest_power(x: Number, bias: int) -> tuple[Number, Number]:
    """`round(log2(exp(x)))`, as a float, and plus `bias` in the low bits of an int."""
    rounded = x * _LOG2_E + (_ROUNDER + bias)
    return rounded - (_ROUNDER + bias), rounded.bitcast(ScalarType.int32)


def _sigmoidal(
    limit: float, above: Sequence[float], below: Sequence[float]
) -> Callable[[Number], Number]:
    """An odd rational function that reaches one at `limit`, with or without fused operations."""

    def approximate(x: Number) -> Number:
        x = _clamp(x, -limit, limit)
        square = x * x
        return _clamp(x * _polynomial(square, above) / _polynomial(square, below), -1, 1)

    return approximate


def _polynomial(x: Number, coefficients: Sequence[float]) -> Number:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def _clamp(x: Number, low: float, high: float) -> Number:
    """Keeps NaN, in a form that is one instruction a side on x86."""
    x = x.compare("<", low).select(x.like(low), x)
    return x.compare(">", high).select(x.like(high), x)


_APPROXIMATIONS = {
    "math.exp": _exp,
    "math.erf": _sigmoidal(4.03, *_ERF),
    "math.tanh": _sigmoidal(9.16, *_TANH),
}


@rule(*_APPROXIMATIONS)
def approximate(operation: ir.Operation) -> Replacement:
    """The 16-bit types go through float32; float64 is left to the C library."""
    shaped = operation.result.type
    dtype = ScalarType.from_mlir(getattr(shaped, "element_type", shaped))
    if dtype is ScalarType.float64:
        return None
    x = Number(operation.operands[0], dtype).cast(ScalarType.float32)
    return _APPROXIMATIONS[operation.name](x).cast(dtype).value


rule_pass("nest-expand-math", "Write exp, erf and tanh as polynomials.", approximate)
