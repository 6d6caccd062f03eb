"""Elementwise operators, with PyTorch's promotion of types."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from milliner import es
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.importing.common import expm1
from milliner.importing.functions import FORMULAS, floor_remainder, integer_power, signum
from milliner.pytorch.call import Call, Operand, converts
from milliner.pytorch.tensors import scalar_type


def _trunc(x: Tensor) -> Tensor:
    return es.Where(x < 0, es.Ceil(x), es.Floor(x))


def _is_negative(x: Tensor) -> Tensor:
    """Minus zero is."""
    return (x < 0) | (1 / x < 0)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    ratio = es.Where(abs(y) == abs(x), es.Min(abs(y), 1), abs(y / x))  # 0 / 0, and infinities.
    angle = es.Atan(es.Where((abs(y) == abs(x)) & (y != 0), 1, ratio))
    angle = es.Where(_is_negative(x), math.pi - angle, angle)
    return es.Where(_is_negative(y), -angle, angle)


_SAME_IN_ES = "Abs Cos Erf Exp Log Mul Neg Relu Sigmoid Silu Sin Sqrt Tanh"
_DIRECT: dict[str, Callable[..., Tensor]] = {
    **{name.lower(): getattr(es, name) for name in _SAME_IN_ES.split()},
    **{name.lower(): formula for name, formula in FORMULAS.items()},
    "atan2": _atan2,
    "div": es.Div,
    "elu": lambda x, alpha, scale, inner: es.Where(x > 0, x, alpha * expm1(x * inner)) * scale,
    "exp2": lambda x: 2**x,
    "fmod": es.Rem,
    "hardtanh": lambda x, low, high: es.Min(es.Max(x, low), high),
    "leaky_relu": lambda x, slope: es.Where(x < 0, slope * x, x),
    "log10": lambda x: es.Log(x.astype("float64")) / math.log(10),
    "log2": lambda x: es.Log(x.astype("float64")) / math.log(2),
    "maximum": es.Max,
    "minimum": es.Min,
    "reciprocal": lambda x: 1 / x,
    "remainder": floor_remainder,
    "rsqrt": lambda x: 1 / es.Sqrt(x),
    "sign": lambda x: es.Where(x == x, signum(x), 0),
}


def numbers(call: Call, *operands: Operand) -> list[Tensor]:
    """Promoted, with bools as 0 and 1."""
    promoted = call.promoted(*operands)
    return [x.astype("uint8") if x.dtype is ScalarType.bool else x for x in promoted]


@converts(*_DIRECT)
def direct(call: Call, *operands: Operand) -> Tensor:
    return _DIRECT[call.name](*numbers(call, *operands))


_BITWISE: dict[str, Callable[..., Tensor]] = {
    "and": es.And,
    "left_shift": es.ShiftLeft,
    "not": es.Not,
    "or": es.Or,
    "right_shift": es.ShiftRight,
    "xor": es.Xor,
}


@converts(*(f"{kind}_{name}" for kind in ("bitwise", "logical") for name in _BITWISE))
def bitwise(call: Call, *operands: Operand) -> Tensor:
    return _BITWISE[call.name.partition("_")[2]](*call.promoted(*operands))


@converts("__lshift__", "__rshift__")
def shift(call: Call, x: Tensor, count: Operand) -> Tensor:
    return (es.ShiftLeft if call.name == "__lshift__" else es.ShiftRight)(*call.promoted(x, count))


_ROUNDINGS = {"ceil": es.Ceil, "floor": es.Floor, "round": es.Round, "trunc": _trunc}


@converts(*_ROUNDINGS)
def rounding(call: Call, x: Tensor) -> Tensor:
    return _ROUNDINGS[call.name](x) if x.dtype.is_float else x


def scaled(call: Call, x: Tensor, factor: Operand) -> Tensor:
    is_one = isinstance(factor, int | float) and factor == 1
    return x if is_one else x * call.tensor(factor, x.dtype)


@converts("add", "sub")
def add(call: Call, a: Operand, b: Operand, alpha: Operand) -> Tensor:
    a, b = numbers(call, a, b)
    return (es.Add if call.name == "add" else es.Sub)(a, scaled(call, b, alpha))


@converts("div.Tensor_mode", "div.Scalar_mode")
def rounded_division(call: Call, a: Operand, b: Operand, mode: str | None) -> Tensor:
    a, b = numbers(call, a, b)
    if mode != "floor" or a.dtype.is_unsigned:
        return _trunc(a / b) if mode and a.dtype.is_float else a / b
    rest = es.Rem(a, b)
    quotient = (a - rest) / b - ((rest != 0) & ((rest < 0) ^ (b < 0))).astype(a.dtype)
    return es.Where(b == 0, a / b, es.Round(quotient)) if a.dtype.is_float else quotient


@converts("pow")
def power(call: Call, base: Operand, exponent: Operand) -> Tensor:
    x, n = numbers(call, base, exponent)
    if not x.dtype.is_float:
        return integer_power(x, call.tensor(exponent, ScalarType.int64))
    if isinstance(exponent, float) and abs(exponent) == 0.5:  # Unlike C's, of minus infinity.
        return es.Sqrt(x) if exponent > 0 else 1 / es.Sqrt(x)
    return x**n


def _stand_in(traced: Any) -> Any:
    """What promotes as it does."""
    if isinstance(traced, torch.Tensor):
        return torch.empty((1,) * min(traced.ndim, 1), dtype=traced.dtype)
    return {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}.get(type(traced), traced)


@converts("eq", "ge", "gt", "le", "lt", "ne")
def comparison(call: Call, a: Operand, b: Operand) -> Tensor:
    dtype = scalar_type(torch.result_type(_stand_in(call.traced(0)), _stand_in(call.traced(1))))
    dtype = ScalarType.uint8 if dtype is ScalarType.bool else dtype
    result: Tensor = getattr(operator, call.name)(call.tensor(a, dtype), call.tensor(b, dtype))
    return result


@converts("isnan")
def is_nan(call: Call, x: Tensor) -> Tensor:
    return x != x


@converts("isinf")
def is_inf(call: Call, x: Tensor) -> Tensor:
    return abs(x) == math.inf if x.dtype.is_float else x != x


@converts("where.self")
def where(call: Call, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return es.Where(condition.astype(ScalarType.bool), call.tensor(a), call.tensor(b))


@converts("clamp")
def clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    (x,) = numbers(call, x)
    for bound, limit in (es.Max, low), (es.Min, high):
        x = x if limit is None else bound(x, *numbers(call, limit))
    return x


@converts("gelu")
def gelu(call: Call, x: Tensor, approximate: str) -> Tensor:
    return es.Gelu(x, approximate == "tanh")


@converts("_to_copy", "alias", "clone", "detach", "lift_fresh_copy")
@converts("prims.convert_element_type.default")
def cast(call: Call, x: Tensor, *dtype: Any) -> Tensor:
    return x
