"""Reading a few sums and products as a polynomial, whatever their order and grouping."""

from typing import TypeAlias

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import tensor_op
from milliner.lowering.es.matching import has_one_user, scalar

Monomial: TypeAlias = tuple[ir.Value, ...]
Polynomial: TypeAlias = dict[Monomial, float]

_MAX_DEPTH = 5
_MAX_TERMS = 2
# Coefficients are positive and moderate, so regrouping neither cancels nor overflows them.
_MAX_COEFFICIENT = 64


def monomial(*factors: ir.Value) -> Monomial:
    return tuple(sorted(factors, key=hash))


def polynomial_of(op: ops.TensorOp | None, depth: int = _MAX_DEPTH) -> Polynomial | None:
    """`op` in terms of the values that are shared with other ops, or are not arithmetic."""
    if not isinstance(op, ops.Add | ops.Mul | ops.Div | ops.Pow):
        return None
    a, b = expand(op.a, depth - 1), expand(op.b, depth - 1)
    number = b.get(()) if len(b) == 1 else None
    match op:
        case ops.Add():
            return _sum([*a.items(), *b.items()])
        case ops.Mul():
            return _product(a, b)
        case ops.Div() if number:
            return _product(a, {(): 1 / number})
        case ops.Pow() if number in (2, 3) and len(a) == 1:
            ((factors, coefficient),) = a.items()
            return {monomial(*factors * int(number)): coefficient**number}
    return None


def expand(value: ir.Value, depth: int = _MAX_DEPTH) -> Polynomial:
    if (number := scalar(value)) and 1 / _MAX_COEFFICIENT <= number <= _MAX_COEFFICIENT:
        return {(): number}
    found = polynomial_of(tensor_op(value), depth) if depth and has_one_user(value) else None
    return found or {(value,): 1}


def _product(a: Polynomial, b: Polynomial) -> Polynomial | None:
    return _sum([(monomial(*x, *y), a[x] * b[y]) for x in a for y in b])


def _sum(terms: list[tuple[Monomial, float]]) -> Polynomial | None:
    total: Polynomial = {}
    for factors, coefficient in terms:
        total[factors] = total.get(factors, 0) + coefficient
    return total if len(total) <= _MAX_TERMS else None
