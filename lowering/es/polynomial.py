"""Reading a few sums and products as a polynomial, whatever their order and grouping."""

from typing import TypeAlias

from milliner.dialects.es.tensor import Tensor
from milliner.dialects.size import product
from milliner.lowering.framework.scope import es, has_one_user, producer

Monomial: TypeAlias = tuple[Tensor, ...]
Polynomial: TypeAlias = dict[Monomial, float]

_MAX_DEPTH = 5
_MAX_TERMS = 2
# Coefficients are positive and moderate, so regrouping neither cancels nor overflows them.
_MAX_COEFFICIENT = 64


def scalar(x: Tensor) -> float | None:
    """The element of a constant that has just one. Its rank may still widen a broadcast."""
    array = x.known_value() if product(x.shape) == 1 else None
    return None if array is None else float(array.item())


def monomial(*factors: Tensor) -> Monomial:
    return tuple(sorted(factors, key=id))


def polynomial_of(y: Tensor, depth: int = _MAX_DEPTH) -> Polynomial | None:
    """`y` in terms of the tensors that are shared with other ops, or are not arithmetic."""
    if not (op := producer(y, es.Add, es.Mul, es.Div, es.Pow)):
        return None
    a, b = expand(op.a, depth - 1), expand(op.b, depth - 1)
    number = b.get(()) if len(b) == 1 else None
    match op.function:
        case es.Add:
            return _sum([*a.items(), *b.items()])
        case es.Mul:
            return _product(a, b)
        case es.Div if number:
            return _product(a, {(): 1 / number})
        case es.Pow if number in (2, 3) and len(a) == 1:
            ((factors, coefficient),) = a.items()
            return {monomial(*factors * int(number)): coefficient**number}
    return None


def expand(x: Tensor, depth: int = _MAX_DEPTH) -> Polynomial:
    if (number := scalar(x)) and 1 / _MAX_COEFFICIENT <= number <= _MAX_COEFFICIENT:
        return {(): number}
    found = polynomial_of(x, depth) if depth and has_one_user(x) else None
    return found or {(x,): 1}


def _product(a: Polynomial, b: Polynomial) -> Polynomial | None:
    return _sum([(monomial(*x, *y), a[x] * b[y]) for x in a for y in b])


def _sum(terms: list[tuple[Monomial, float]]) -> Polynomial | None:
    total: Polynomial = {}
    for factors, coefficient in terms:
        total[factors] = total.get(factors, 0) + coefficient
    return total if len(total) <= _MAX_TERMS else None
