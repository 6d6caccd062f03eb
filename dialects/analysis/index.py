"""Integer arithmetic on subscripts and loop bounds, in a form that can be compared and solved."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import defining_op

Atom: TypeAlias = Any  # An IR value, a `Quotient`, or any hashable stand-in for a variable.
IndexLike: TypeAlias = "Index | int"


@dataclass(frozen=True)
class Quotient:
    """`dividend` divided by a positive number, rounded down."""

    dividend: Index
    divisor: int


class Index:
    """A constant plus a sum of atoms with integer coefficients. Immutable."""

    __slots__ = ("_hash", "_variables", "constant", "terms")

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        self.constant = constant
        self.terms = {atom: factor for atom, factor in terms.items() if factor} if terms else {}
        self._hash: int | None = None
        self._variables: list[Atom] | None = None

    @staticmethod
    def variable(atom: Hashable) -> Index:
        return Index(0, {atom: 1})

    @staticmethod
    def of(value: ir.Value) -> Index:
        """Read a value of type `index`. Whatever is not affine becomes an atom."""
        source = defining_op(value)
        if source is None:
            return Index.variable(value)
        match source.name:
            case "arith.constant":
                return Index(source.attributes["value"].value)
            case "affine.apply" if results := _map_results(source):
                return results[0]
            case "arith.addi":
                return Index.of(source.operands[0]) + Index.of(source.operands[1])
            case "arith.subi":
                return Index.of(source.operands[0]) - Index.of(source.operands[1])
            case "arith.muli":
                left, right = (Index.of(factor) for factor in source.operands)
                if left.is_constant or right.is_constant:
                    return right * left.constant if left.is_constant else left * right.constant
        return Index.variable(value)

    @property
    def is_constant(self) -> bool:
        return not self.terms

    def coefficient(self, atom: Atom) -> int:
        return self.terms.get(atom, 0)

    def variables(self) -> list[Atom]:
        """The atoms at the leaves, those inside quotients too, each once."""
        if self._variables is None:
            self._variables = list(
                dict.fromkeys(leaf for atom in self.terms for leaf in _leaves(atom))
            )
        return self._variables

    def is_linear_in(self, atom: Atom) -> bool:
        """Whether `atom` stays out of every quotient."""
        quotients = (term for term in self.terms if isinstance(term, Quotient))
        return not any(atom in quotient.dividend.variables() for quotient in quotients)

    def part(self, wanted: Callable[[Atom], bool]) -> Index:
        """The terms whose variables are all `wanted`, without the constant."""
        return Index(0, {a: n for a, n in self.terms.items() if all(map(wanted, _leaves(a)))})

    def evaluate(self, value_of: Callable[[Atom], Any]) -> Any:
        """Compute with any kind of number, such as NumPy arrays."""
        total = self.constant
        for atom, factor in self.terms.items():
            if isinstance(atom, Quotient):
                total = total + atom.dividend.evaluate(value_of) // atom.divisor * factor
            else:
                total = total + value_of(atom) * factor
        return total

    def substitute(self, values: Mapping[Atom, IndexLike]) -> Index:
        if not any(atom in values for atom in self.variables()):
            return self
        constant, terms = self.constant, dict[Atom, int]()
        for atom, factor in self.terms.items():
            if isinstance(atom, Quotient):
                value = atom.dividend.substitute(values) // atom.divisor
            else:
                value = as_index(values[atom]) if atom in values else Index.variable(atom)
            constant += value.constant * factor
            for inner, inner_factor in value.terms.items():
                terms[inner] = terms.get(inner, 0) + inner_factor * factor
        return Index(constant, terms)

    def emit(self) -> ir.Value:
        """Build the value. Every variable must be an IR value."""
        if self.is_constant:
            return emit.index_constant(self.constant)
        first = self.variables()[0]
        return first if self == Index.variable(first) else _emit_map("affine.apply", [self])

    def text(self, name_of: Callable[[Atom], str], quotient: str = "({}) // {}") -> str:
        def term(atom: Atom, size: int) -> str:
            if isinstance(atom, Quotient):
                name = quotient.format(atom.dividend.text(name_of, quotient), atom.divisor)
                return name if size == 1 else f"{size} * ({name})"
            return name_of(atom) if size == 1 else f"{size} * {name_of(atom)}"

        parts = [(n < 0, term(atom, abs(n))) for atom, n in self.terms.items()]
        if self.constant or not parts:
            parts.append((self.constant < 0, str(abs(self.constant))))
        parts.sort(key=lambda part: part[0])
        joined = "".join(f" {'-' if negative else '+'} {text}" for negative, text in parts)
        return joined[3:] if joined[1] == "+" else f"-{joined[3:]}"

    def __add__(self, other: IndexLike) -> Index:
        if isinstance(other, int):
            return Index(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Index(self.constant + other.constant, terms)

    def __mul__(self, factor: int) -> Index:
        if isinstance(factor, Index):
            raise TypeError(f"an index is linear, so ({self}) * ({factor}) is not one")
        return Index(self.constant * factor, {a: n * factor for a, n in self.terms.items()})

    def __floordiv__(self, divisor: int) -> Index:
        whole = {a: n // divisor for a, n in self.terms.items() if n % divisor == 0}
        rest = {a: n for a, n in self.terms.items() if n % divisor}
        outside = Index(self.constant // divisor, whole)
        if not rest:
            return outside
        common = math.gcd(divisor, *rest.values())
        dividend = Index(
            self.constant % divisor // common, {a: n // common for a, n in rest.items()}
        )
        return outside + Index.variable(Quotient(dividend, divisor // common))

    def __mod__(self, divisor: int) -> Index:
        return self - self // divisor * divisor

    def ceil_divide(self, divisor: int) -> Index:
        return (self + divisor - 1) // divisor

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: IndexLike) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return NotImplemented
        return self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.terms.items())))
        return self._hash

    def __repr__(self) -> str:
        return self.text(str)


def as_index(number: IndexLike) -> Index:
    return Index(number) if isinstance(number, int) else number


def dot(indices: Iterable[Index], factors: Iterable[int]) -> Index:
    return sum((index * factor for index, factor in zip(indices, factors, strict=True)), Index())


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def unflatten(position: Index, shape: Sequence[int]) -> list[Index]:
    """The subscripts of the element at `position` of a dense array."""
    if not math.prod(shape):
        return [Index()] * len(shape)
    subscripts = []
    for size, stride in zip(reversed(shape), reversed(dense_strides(shape)), strict=True):
        # Written so that the quotients cancel when the subscripts are flattened again.
        above = Index() if stride * size == math.prod(shape) else position // (stride * size)
        subscripts.append(Index() if size == 1 else position // stride - above * size)
    return subscripts[::-1]


def terms_of(value: ir.Value, extremum: str) -> list[Index]:
    """The indices of which `value` is the `extremum`, "min" or "max"; else just itself."""
    source = defining_op(value, f"affine.{extremum}")
    return (source and _map_results(source)) or [Index.of(value)]


def emit_extremum(indices: Sequence[Index], extremum: str) -> ir.Value:
    return indices[0].emit() if len(indices) == 1 else _emit_map(f"affine.{extremum}", indices)


def _leaves(atom: Atom) -> list[Atom]:
    return atom.dividend.variables() if isinstance(atom, Quotient) else [atom]


def _map_results(operation: ir.Operation) -> list[Index]:
    return applied(operation.attributes["map"], operation.operands)


def applied(affine_map: ir.AffineMapAttr, operands: Iterable[ir.Value]) -> list[Index]:
    values = dict(enumerate(map(Index.of, operands)))
    return [result.substitute(values) for result in _read_map(affine_map)]


@cache
def _read_map(attribute: ir.AffineMapAttr) -> list[Index]:
    """The results in terms of operand positions; none if the map is only semi-affine."""

    def read(expression: ir.AffineExpr) -> Index:
        match expression:
            case ir.AffineConstantExpr():
                return Index(expression.value)
            case ir.AffineDimExpr():
                return Index.variable(expression.position)
            case ir.AffineSymbolExpr():
                return Index.variable(attribute.value.n_dims + expression.position)
        left, right = read(expression.lhs), read(expression.rhs)
        match expression:
            case ir.AffineAddExpr():
                return left + right
            case ir.AffineMulExpr() if right.is_constant:
                return left * right.constant
            case _ if not right.is_constant or right.constant <= 0:
                raise ArithmeticError
            case ir.AffineModExpr():
                return left % right.constant
            case ir.AffineFloorDivExpr():
                return left // right.constant
        return left.ceil_divide(right.constant)

    try:
        return [read(result) for result in attribute.value.results]
    except ArithmeticError:
        return []


def _emit_map(name: str, indices: Sequence[Index]) -> ir.Value:
    operands = list(dict.fromkeys(atom for index in indices for atom in index.variables()))
    return emit.value(name, ir.IndexType.get(), *operands, map=as_map(indices, operands))


def as_map(indices: Sequence[Index], operands: Sequence[Atom]) -> ir.AffineMapAttr:
    def build(index: Index) -> ir.AffineExpr:
        total = ir.AffineConstantExpr.get(index.constant)
        for atom, factor in index.terms.items():
            if isinstance(atom, Quotient):
                term = ir.AffineExpr.get_floor_div(build(atom.dividend), atom.divisor)
            else:
                term = ir.AffineDimExpr.get(operands.index(atom))
            total = total + term * factor
        return total

    return ir.AffineMapAttr.get(ir.AffineMap.get(len(operands), 0, [*map(build, indices)]))
