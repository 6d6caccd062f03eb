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
from milliner.importing.common import precise
from milliner.importing.functions import (
    FORMULAS,
    floor_remainder,
    integer_power,
    signum,
)
from milliner.onnx.node import Node, converts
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


@converts(*FORMULAS)
def formula(node: Node) -> Tensor:
    return FORMULAS[node.op_type](precise(node[0])).astype(node[0].dtype)


@converts("Sign")
def sign(node: Node) -> Tensor:
    return signum(node[0])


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
    return (es.Rem if node.choice("fmod", 0, 1) else floor_remainder)(node[0], node[1])


@converts("Pow")
def power(node: Node) -> Tensor:
    base, exponent = node.inputs
    if not base.dtype.is_float and not exponent.dtype.is_float:
        return integer_power(base, exponent.astype(ScalarType.int64))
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
