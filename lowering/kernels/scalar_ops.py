"""What each elementwise op computes from one element of each operand."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.ops.random import threefry
from milliner.dialects.es.values import dtype_of
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType

# To add one of these rounds a small number, and leaves it in the lowest bits.
_ROUNDING = {
    ScalarType.float32: (ScalarType.int32, 1.5 * 2**23),
    ScalarType.float64: (ScalarType.int64, 1.5 * 2**52),
}


def working_type(dtype: ScalarType) -> ScalarType:
    """The type to compute in: the 16-bit floats only store."""
    return ScalarType.float32 if dtype.is_float and dtype.bytes < 4 else dtype


def widened(x: Number) -> Number:
    return x.cast(working_type(x.dtype))


def compute(op: ops.Elementwise, operands: Sequence[Number]) -> Number:
    match op:
        case ops.Cast():
            return operands[0].cast(op.to)
        case ops.Bitcast():
            return operands[0].bitcast(op.to)
        case ops.Where():
            return operands[0].select(*operands[1:])
        case ops.Quantize():
            return _quantize(op, *operands)
        case ops.Dequantize():
            return _dequantize(*operands)
        case ops.Gelu(approximate=True):
            function: Callable[..., Number] | None = _gelu_by_tanh
        case _:
            function = _FUNCTIONS.get(type(op))
    if function is None:
        raise UnsupportedError(f"there is no kernel for {op.NAME}")
    return function(*map(widened, operands)).cast(dtype_of(op.y))


def field(byte: Number, position: Number, bits: int) -> Number:
    """One of the numbers of so many `bits` that are packed in a byte."""
    if byte.dtype.is_unsigned:
        return byte >> position * bits & (1 << bits) - 1
    return byte << (8 - bits) - position * bits >> 8 - bits


def rounded(op: ops.Quantize, x: Number, scale: Number, zero_point: Number) -> Number:
    """The code less its zero point, as a float: what a `Dequantize` of it would scale."""
    shifted = _shifted(op, x, scale, zero_point)
    return shifted - _ROUNDING[shifted.dtype][1]


def _quantize(op: ops.Quantize, x: Number, scale: Number, zero_point: Number) -> Number:
    shifted = _shifted(op, x, scale, zero_point)
    word, _ = _ROUNDING[shifted.dtype]
    return (shifted.bitcast(word) + zero_point.cast(word)).cast(zero_point.dtype)


def _shifted(op: ops.Quantize, x: Number, scale: Number, zero_point: Number) -> Number:
    ratio = widened((widened(x) / widened(scale)).cast(x.dtype))
    least, greatest = (limit - zero_point.cast(ratio.dtype) for limit in op.limits)
    ratio = ratio.compare(">", least).select(ratio, least)
    return ratio.compare("<", greatest).select(ratio, greatest) + _ROUNDING[ratio.dtype][1]


def _dequantize(x: Number, scale: Number, zero_point: Number | None = None) -> Number:
    dtype = working_type(scale.dtype)
    if zero_point is not None:
        whole = ScalarType.int32 if x.dtype.bytes < 4 else ScalarType.int64
        exact = dtype if x.dtype.is_float or zero_point.dtype.is_float else whole
        x = x.cast(exact) - zero_point.cast(exact)
    return (x.cast(dtype) * widened(scale)).cast(scale.dtype)


def _gelu(x: Number) -> Number:
    return x * ((x * math.sqrt(0.5)).math("erf") * 0.5 + 0.5)


def _gelu_by_tanh(x: Number) -> Number:
    scale = math.sqrt(2 / math.pi)
    return x * ((x * (x * x * (0.044715 * scale) + scale)).math("tanh") * 0.5 + 0.5)


def _relu(x: Number) -> Number:
    return x.compare("<", 0).select(x.like(0), x)


def _divide(a: Number, b: Number) -> Number:
    """Integer division by zero gives zero, and by minus one it wraps."""
    if a.dtype.is_float:
        return a / b
    by_zero = b.compare("==", 0)
    by_minus_one = by_zero if a.dtype.is_unsigned else b.compare("==", -1)
    quotient = a / b.as_divisor()
    return by_zero.select(a.like(0), by_minus_one.select(-a, quotient))


def _threefry(key: Number, counter: Number) -> Number:
    def words(x: Number) -> tuple[Number, Number]:
        return x.cast(ScalarType.uint32), (x >> 32).cast(ScalarType.uint32)

    low, high = threefry(words(key), words(counter))
    return low.cast(key.dtype) | high.cast(key.dtype) << 32


def _math(name: str) -> Callable[..., Number]:
    return lambda x, *others: x.math(name, *others)


def _method(method: Callable[[Number, str, Any], Number], name: str) -> Callable[..., Number]:
    return lambda a, b: method(a, name, b)


_FUNCTIONS: dict[type[ops.Elementwise], Callable[..., Number]] = {
    ops.Neg: operator.neg,
    ops.Abs: operator.abs,
    ops.Exp: _math("exp"),
    ops.Log: _math("log"),
    ops.Sqrt: _math("sqrt"),
    ops.Erf: _math("erf"),
    ops.Tanh: _math("tanh"),
    ops.Sin: _math("sin"),
    ops.Cos: _math("cos"),
    ops.Atan: _math("atan"),
    ops.Floor: _math("floor"),
    ops.Ceil: _math("ceil"),
    ops.Round: _math("roundeven"),
    ops.Relu: _relu,
    ops.Sigmoid: lambda x: 1 / ((-x).math("exp") + 1),
    ops.Silu: lambda x: x / ((-x).math("exp") + 1),
    ops.Gelu: _gelu,
    ops.Not: lambda x: x ^ -1,
    ops.Add: operator.add,
    ops.Sub: operator.sub,
    ops.Mul: operator.mul,
    ops.Div: _divide,
    ops.Rem: lambda a, b: a.binary("rem", b if b.dtype.is_float else b.as_divisor()),
    ops.Pow: _math("powf"),
    ops.Max: _method(Number.binary, "max"),
    ops.Min: _method(Number.binary, "min"),
    ops.And: operator.and_,
    ops.Or: operator.or_,
    ops.Xor: operator.xor,
    ops.ShiftLeft: _method(Number.shift, "shl"),
    ops.ShiftRight: _method(Number.shift, "shr"),
    ops.Threefry: _threefry,
    ops.Equal: _method(Number.compare, "=="),
    ops.Less: _method(Number.compare, "<"),
    ops.LessOrEqual: _method(Number.compare, "<="),
}
