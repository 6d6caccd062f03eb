"""Arithmetic, comparisons and logic."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from milliner import es
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import (
    product,
)
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.common import expm1, filled, log1p, precise
from milliner.onnx.operators.minifloats import decoded

_SAME_IN_ES = (
    "Abs", "Add", "And", "Ceil", "Cos", "Div", "Equal", "Exp", "Floor", "Less", "LessOrEqual",
    "Log", "MatMul", "Mul", "Neg", "Not", "Or", "Relu", "Round", "Sigmoid", "Sin", "Sqrt", "Sub",
    "Tanh", "Where", "Xor",
)  # fmt: skip

_DIRECT: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(es, name) for name in _SAME_IN_ES},
    "BitwiseAnd": es.And,
    "BitwiseNot": es.Not,
    "BitwiseOr": es.Or,
    "BitwiseXor": es.Xor,
    "Erf": lambda x: es.Erf(x) if x.dtype.is_float else es.Erf(precise(x)).astype(x.dtype),
    "Greater": lambda a, b: a > b,
    "GreaterOrEqual": lambda a, b: a >= b,
    "Identity": lambda x: x,
    "Max": lambda *xs: reduce(es.Max, xs),
    "Mean": lambda *xs: (reduce(es.Add, map(precise, xs)) / len(xs)).astype(xs[0].dtype),
    "Min": lambda *xs: reduce(es.Min, xs),
    "Reciprocal": lambda x: 1 / x,
    "Sum": lambda *xs: reduce(es.Add, xs),
}


@converts(*_DIRECT)
def direct(node: Node) -> Tensor:
    return _DIRECT[node.op_type](*node.inputs)


def _cosh(x: Tensor) -> Tensor:
    root = es.Exp(abs(x) * 0.5)  # exp(x) would overflow a little before cosh(x) does.
    return root * 0.5 * root + 0.5 / root / root


def _acosh(x: Tensor) -> Tensor:
    near = log1p(x - 1 + es.Sqrt(x - 1) * es.Sqrt(x + 1))
    return es.Where(x < _HUGE, near, es.Log(x) + math.log(2))


def _asinh(x: Tensor) -> Tensor:
    size = abs(x)
    near = log1p(size + x * x / (1 + es.Sqrt(x * x + 1)))
    y = es.Where(size < _HUGE, near, es.Log(size) + math.log(2))
    return es.Where(x < 0, -y, y)


_HUGE = 2.0**28  # From here on, even float64 cannot tell x * x + 1 from x * x.

_FORMULAS: dict[str, Callable[[Tensor], Tensor]] = {
    "Acos": lambda x: 2 * es.Atan(es.Sqrt((1 - x) / (1 + x))),
    "Acosh": _acosh,
    "Asin": lambda x: es.Atan(x / es.Sqrt((1 - x) * (1 + x))),
    "Asinh": _asinh,
    "Atan": es.Atan,
    "Atanh": lambda x: (log1p(x) - log1p(-x)) * 0.5,
    "Cosh": _cosh,
    "Expm1": expm1,
    "Log1p": log1p,
    "Sinh": lambda x: es.Tanh(x) * _cosh(x),
    "Tan": lambda x: es.Sin(x) / es.Cos(x),
}


@converts(*_FORMULAS)
def formula(node: Node) -> Tensor:
    return _FORMULAS[node.op_type](precise(node[0])).astype(node[0].dtype)


@converts("Sign")
def sign(node: Node) -> Tensor:
    x = node[0]
    return es.Where(x > 0, filled(x, (), 1), x if x.dtype.is_unsigned else es.Where(x < 0, -1, x))


@converts("IsNaN", narrow=True)
def is_nan(node: Node) -> Tensor:
    x = decoded(node[0])
    return x != x


@converts("IsInf", narrow=True)
def is_inf(node: Node) -> Tensor:
    x = decoded(node[0])
    negative = (x == -math.inf) & bool(node.attribute("detect_negative"))
    return negative | ((x == math.inf) & bool(node.attribute("detect_positive")))


@converts("Clip")
def clip(node: Node) -> Tensor:
    """A limit that is left out is the type's last finite number, so it clips infinities."""
    x = node[0]
    for position, name, bound, sign in (1, "min", es.Max, -1), (2, "max", es.Min, 1):
        if (limit := node.optional(position)) is not None:
            x = bound(x, limit.reshape(()) if product(limit.shape) == 1 else limit)
        elif (fixed := node.attribute(name)) is not None:
            x = bound(x, fixed)
        elif x.dtype.is_float:
            infinity = np.array(sign * math.inf, x.dtype.numpy)
            x = bound(x, float(np.nextafter(infinity, np.zeros_like(infinity))))
    return x


@converts("BitShift")
def bit_shift(node: Node) -> Tensor:
    left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"
    return node[0] << node[1] if left else node[0] >> node[1]


@converts("Mod")
def mod(node: Node) -> Tensor:
    a, b = node.inputs
    rest = es.Rem(a, b)
    if node.choice("fmod", 0, 1) or a.dtype.is_unsigned:
        return rest
    zero = es.Where(b < 0, -filled(b, ()), 0)
    return es.Where(rest == 0, zero, es.Where((rest < 0) ^ (b < 0), rest + b, rest))


@converts("Pow")
def power(node: Node) -> Tensor:
    base, exponent = node.inputs
    if not base.dtype.is_float and not exponent.dtype.is_float:
        return _integer_power(base, exponent.astype(ScalarType.int64))
    if base.dtype.is_float and _fits(exponent, base.dtype):
        return base ** exponent.astype(base.dtype)
    return (base.astype("float64") ** exponent.astype("float64")).astype(base.dtype)


def _fits(x: Tensor, dtype: ScalarType) -> bool:
    if x.dtype is dtype:
        return True
    if (known := x.known_value()) is None:
        return False
    with np.errstate(all="ignore"):
        return bool((known.astype(dtype.numpy).astype(float) == known.astype(float)).all())


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """Square and multiply. Past an exponent of 63, only a base of -1, 0 or 1 has an answer."""
    result, square = filled(base, (), 1), base
    for bit in range(6):
        result = es.Where(exponent & (1 << bit) == 0, result, result * square)
        square = square * square
    return es.Where((exponent >> 6 == 0) | (abs(base) == 1), result, 0)
