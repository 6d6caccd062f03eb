"""Elementwise functions, and those along an axis, in terms of `es`."""

import math
from collections.abc import Callable

from milliner import es
from milliner.dialects.es import shapes
from milliner.dialects.size import Dim, Size
from milliner.es import Tensor
from milliner.importing.common import (
    accumulated,
    cut,
    expm1,
    filled,
    log1p,
    precise,
)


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


FORMULAS: dict[str, Callable[[Tensor], Tensor]] = {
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


def integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """Square and multiply. Past an exponent of 63, only a base of -1, 0 or 1 has an answer."""
    result, square = filled(base, (), 1), base
    for bit in range(6):
        result = es.Where(exponent & (1 << bit) == 0, result, result * square)
        square = square * square
    return es.Where((exponent >> 6 == 0) | (abs(base) == 1), result, 0)


def softplus(x: Tensor) -> Tensor:
    return es.Relu(x) + log1p(es.Exp(-abs(x)))


def log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = (wide := precise(x)) - es.ReduceMax(wide, axis, keepdims=True)
    return (shifted - es.Log(es.ReduceSum(es.Exp(shifted), axis, keepdims=True))).astype(x.dtype)


def moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    mean = es.ReduceMean(x, axes, keepdims=True)
    centred = x - mean
    return mean, es.ReduceMean(centred * centred, axes, keepdims=True)


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(x.shape[1:2] + (1,) * (x.ndim - 2))


def signum(x: Tensor) -> Tensor:
    return es.Where(x > 0, filled(x, (), 1), x if x.dtype.is_unsigned else es.Where(x < 0, -1, x))


def floor_remainder(a: Tensor, b: Tensor) -> Tensor:
    """With the sign of `b`."""
    rest = es.Rem(a, b)
    if a.dtype.is_unsigned:
        return rest
    zero = es.Where(b < 0, -filled(b, ()), 0)
    return es.Where(rest == 0, zero, es.Where((rest < 0) ^ (b < 0), rest + b, rest))


def delayed(x: Tensor, axis: int, by: Dim, reduction: str) -> Tensor:
    """`x` moved along `axis`, behind elements that leave a sum or a product as it is."""
    front = filled(x, shapes.resized(x.shape, axis, by), int(reduction == "mul"))
    return es.Concat([front, cut(x, axis, 0, x.shape[axis] - by)], axis)


def scanned(x: Tensor, axis: int, reduction: str) -> Tensor:
    """At a fixed size, each step combines elements twice as far apart as the last step did."""
    if isinstance(size := x.shape[axis], Size):
        return accumulated(x, axis, reduction)
    for step in range(max(size - 1, 0).bit_length()):
        x = (es.Mul if reduction == "mul" else es.Add)(x, delayed(x, axis, 1 << step, reduction))
    return x
