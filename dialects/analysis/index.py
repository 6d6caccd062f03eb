"""Integer arithmetic on subscripts and loop bounds, in a form that can be compared and solved."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar, cast

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.size_arguments import argument_for, is_size_argument
from milliner.dialects.navigate import defining_op
from milliner.dialects.size import Dim, Size, product

Atom: TypeAlias = (
    Any  # An IR value, a compound below, a product of sizes, or any hashable variable.
)
IndexLike: TypeAlias = "Index | Dim"
_DimT = TypeVar("_DimT", bound=Dim)


@dataclass(frozen=True)
class Quotient:
    """`dividend` divided by a positive number, rounded down."""

    dividend: Index
    divisor: int


@dataclass(frozen=True)
class Scaled:
    """`atom` times an open size. To the solver, this and a `Ratio` are variables of their own."""

    atom: Atom
    size: Atom


@dataclass(frozen=True)
class Ratio:
    """A position, which is never negative, divided by an open size and rounded down."""

    dividend: Index
    divisor: Index


_COMPOUNDS = (Quotient, Scaled, Ratio)
_COMPOUND_TYPES = frozenset(_COMPOUNDS)


def _always(value: ir.Value) -> bool:
    return True


class Index:
    """A constant plus a sum of atoms with integer coefficients. Immutable."""

    __slots__ = ("_hash", "_variables", "constant", "terms")

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        self.constant = constant
        if terms and 0 in terms.values():
            terms = {atom: factor for atom, factor in terms.items() if factor}
        self.terms: Mapping[Atom, int] = terms or {}  # Nobody changes it afterwards.
        self._hash: int | None = None
        self._variables: list[Atom] | None = None

    @staticmethod
    def variable(atom: Hashable) -> Index:
        return Index(0, {atom: 1})

    @staticmethod
    def of(value: ir.Value, looks_into: Callable[[ir.Value], bool] = _always) -> Index:
        """Read a value of type `index`. Whatever is not affine becomes an atom.

        Only a product or quotient with an open size that it `looks_into` becomes a compound.
        """
        if isinstance(owner := value.owner, ir.Block):
            return Index(0, {value: 1})
        source = owner.operation
        of = Index.of if looks_into is _always else partial(Index.of, looks_into=looks_into)
        match source.name:
            case "arith.constant":
                return Index(source.attributes["value"].value)
            case "affine.apply" if results := _map_results(source, of):
                return results[0]
            case "arith.addi":
                return of(source.operands[0]) + of(source.operands[1])
            case "arith.subi":
                return of(source.operands[0]) - of(source.operands[1])
            case "arith.muli" if not looks_into(value) and of(source.operands[1]).is_size:
                pass
            case "arith.muli":
                left, right = (of(factor) for factor in source.operands)
                if left.is_constant or right.is_constant:
                    return right * left.constant if left.is_constant else left * right.constant
                if right.is_size:
                    return left.times(right)
            case "arith.divui" if looks_into(value) and (divisor := of(source.operands[1])).is_size:
                return of(source.operands[0]).over(divisor)
        return Index.variable(value)

    @property
    def is_constant(self) -> bool:
        return not self.terms

    @property
    def is_size(self) -> bool:
        return bool(self.terms) and all(map(is_size_argument, self.terms))

    @property
    def is_linear(self) -> bool:
        return _COMPOUND_TYPES.isdisjoint(map(type, self.terms))

    @property
    def is_affine(self) -> bool:
        """Whether no open size multiplies or divides any of it."""
        return self.is_linear or all(
            atom.dividend.is_affine if isinstance(atom, Quotient) else False
            for atom in self.terms
            if isinstance(atom, _COMPOUNDS)
        )

    def step(self, atom: Atom) -> Dim | None:
        """How far one step of `atom` moves it, if that is always the same."""
        scaled = {x: n for x, n in self.terms.items() if isinstance(x, Scaled) and x.atom == atom}
        if not (self - Index(0, scaled)).is_linear_in(atom):
            return None
        step: Dim = sum((x.size * n for x, n in scaled.items()), self.coefficient(atom))
        return step

    def coefficient(self, atom: Atom) -> int:
        return self.terms.get(atom, 0)

    def variables(self) -> list[Atom]:
        """The atoms at the leaves, those inside quotients too, each once."""
        if self._variables is None:
            self._variables = [*self.terms]
            if not self.is_linear:
                self._variables = [*dict.fromkeys(chain.from_iterable(map(_leaves, self.terms)))]
        return self._variables

    def is_linear_in(self, atom: Atom) -> bool:
        """Whether `atom` stays out of every compound."""
        compounds = (term for term in self.terms if type(term) in _COMPOUND_TYPES)
        return self.is_linear or not any(atom in _leaves(term) for term in compounds)

    def part(self, wanted: Callable[[Atom], bool]) -> Index:
        """The terms whose variables are all `wanted`, without the constant."""
        return Index(0, {a: n for a, n in self.terms.items() if all(map(wanted, _leaves(a)))})

    def evaluate(self, value_of: Callable[[Atom], Any]) -> Any:
        """Compute with any kind of number, such as NumPy arrays."""
        total = self.constant
        for atom, factor in self.terms.items():
            if isinstance(atom, Quotient):
                total = total + atom.dividend.evaluate(value_of) // atom.divisor * factor
            elif isinstance(atom, _COMPOUNDS):
                total = (
                    total + rebuilt(atom, lambda x: Index(x.evaluate(value_of))).constant * factor
                )
            else:
                total = total + value_of(atom) * factor
        return total

    def substitute(self, values: Mapping[Atom, IndexLike]) -> Index:
        if values.keys().isdisjoint(self.variables()):
            return self
        constant, terms = self.constant, dict[Atom, int]()
        for atom, factor in self.terms.items():
            if type(atom) in _COMPOUND_TYPES:
                value = rebuilt(atom, lambda inner: inner.substitute(values))
            elif (given := values.get(atom)) is None:
                terms[atom] = terms.get(atom, 0) + factor
                continue
            else:
                value = given if type(given) is Index else as_index(given)
            constant += value.constant * factor
            for inner, inner_factor in value.terms.items():
                terms[inner] = terms.get(inner, 0) + inner_factor * factor
        return Index(constant, terms)

    def bound(self) -> Index:
        """With the arguments of the kernel that is being built in place of its sizes."""
        sizes = [atom for atom in self.variables() if isinstance(atom, Size)]
        return self.substitute({size: Index.variable(argument_for(size)) for size in sizes})

    def emit(self) -> ir.Value:
        """Build the value. Every variable must be an IR value, or a size."""
        if self.is_constant:
            return emit.index_constant(self.constant)
        index = _made_affine(self.bound())
        first = index.variables()[0]
        return first if index == Index.variable(first) else _emit_map("affine.apply", [index])

    def times(self, size: Index) -> Index:
        total = self * size.constant
        for factor, n in size.terms.items():
            total += Index(0, {_scaled(atom, factor): m * n for atom, m in self.terms.items()})
            total += Index.variable(factor) * (self.constant * n)
        return total

    def over(self, size: Index) -> Index:
        """Divide a position by a size."""
        common = math.gcd(size.constant, *size.terms.values()) or 1
        dividend, divisor = self // common, size // common
        if divisor.is_constant or dividend == Index():
            return dividend
        return Index.variable(Ratio(dividend, divisor))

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
        terms, other = dict(self.terms), as_index(other)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Index(self.constant + other.constant, terms)

    def __mul__(self, factor: Dim) -> Index:
        if isinstance(factor, Size):
            return self.times(as_index(factor))
        if isinstance(factor, Index):
            raise TypeError(f"an index is linear, so ({self}) * ({factor}) is not one")
        return Index(self.constant * factor, {a: n * factor for a, n in self.terms.items()})

    def __floordiv__(self, divisor: Dim) -> Index:
        if isinstance(divisor, Size):
            return self.over(as_index(divisor))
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

    def __mod__(self, divisor: Dim) -> Index:
        return self - self // divisor * divisor

    def ceil_divide(self, divisor: int) -> Index:
        return (self + divisor - 1) // divisor

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: IndexLike) -> Index:
        if type(other) is not Index:
            return self + -other
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) - factor
        return Index(self.constant - other.constant, terms)

    def __rsub__(self, other: Dim) -> Index:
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
    if isinstance(number, Size):
        terms = {Size({atoms: 1}): factor for atoms, factor in number.terms.items() if atoms}
        return Index(number.terms.get((), 0), terms)
    return number if isinstance(number, Index) else Index(number)


def rebuilt(atom: Quotient | Scaled | Ratio, change: Callable[[Index], Index]) -> Index:
    """A compound, from its parts after `change`."""
    if isinstance(atom, Scaled):
        return change(Index.variable(atom.atom)).times(change(Index.variable(atom.size)))
    if isinstance(atom, Ratio):
        return change(atom.dividend).over(change(atom.divisor))
    return change(atom.dividend) // atom.divisor


def dot(indices: Iterable[Index], factors: Iterable[Dim]) -> Index:
    return sum((index * factor for index, factor in zip(indices, factors, strict=True)), Index())


def dense_strides(shape: Sequence[_DimT]) -> list[_DimT]:
    return [cast(_DimT, product(shape[axis + 1 :])) for axis in range(len(shape))]


def unflatten(position: Index, shape: Sequence[Dim]) -> list[Index]:
    """The subscripts of the element at `position` of a dense array."""
    if 0 in shape:
        return [Index()] * len(shape)
    subscripts = []
    for size, stride in zip(reversed(shape), reversed(dense_strides(shape)), strict=True):
        # Written so that the quotients cancel when the subscripts are flattened again.
        above = Index() if stride * size == product(shape) else position // (stride * size)
        subscripts.append(Index() if size == 1 else position // stride - above * size)
    return subscripts[::-1]


def terms_of(value: ir.Value, extremum: str) -> list[Index]:
    """The indices of which `value` is the `extremum`, "min" or "max"; else just itself."""
    source = defining_op(value, f"affine.{extremum}")
    return (source and _map_results(source)) or [Index.of(value)]


def emit_extremum(indices: Sequence[Index], extremum: str) -> ir.Value:
    if len(indices) == 1:
        return indices[0].emit()
    return _emit_map(f"affine.{extremum}", [_made_affine(index.bound()) for index in indices])


def _leaves(atom: Atom) -> list[Atom]:
    if not isinstance(atom, _COMPOUNDS):
        return [atom]
    if isinstance(atom, Scaled):
        return [*_leaves(atom.atom), *_leaves(atom.size)]
    divisor = atom.divisor.variables() if isinstance(atom, Ratio) else []
    return atom.dividend.variables() + divisor


def _scaled(atom: Atom, size: Atom) -> Atom:
    if isinstance(size, Size) and isinstance(atom, Size):
        return atom * size
    if isinstance(size, Size) and isinstance(atom, Scaled) and isinstance(atom.size, Size):
        return Scaled(atom.atom, atom.size * size)
    return Scaled(atom, size)


def _made_affine(index: Index) -> Index:
    """Build what an affine map cannot say, and give the index in terms of those values."""
    if index.is_affine:
        return index
    total = Index(index.constant)
    for atom, factor in index.terms.items():
        if isinstance(atom, Scaled):
            left, right = (Index.variable(each).emit() for each in (atom.atom, atom.size))
            atom = emit.value("arith.muli", left.type, left, right)
        elif isinstance(atom, Ratio):
            left, right = atom.dividend.emit(), atom.divisor.emit()
            atom = emit.value("arith.divui", left.type, left, right)
        elif isinstance(atom, Quotient):
            atom = Quotient(_made_affine(atom.dividend), atom.divisor)
        total += Index(0, {atom: factor})
    return total


def _map_results(
    operation: ir.Operation, of: Callable[[ir.Value], Index] = Index.of
) -> list[Index]:
    """None, if the map is only semi-affine."""
    affine_map = operation.attributes["map"]
    return applied(affine_map, map(of, operation.operands)) if is_affine_map(affine_map) else []


@cache
def is_affine_map(attribute: ir.AffineMapAttr) -> bool:
    results = _read_map(attribute)
    return bool(results) and all(result.is_affine for result in results)


def applied(affine_map: ir.AffineMapAttr, operands: Iterable[Index]) -> list[Index]:
    values = dict(enumerate(operands))
    return [result.substitute(values) for result in _read_map(affine_map)]


@cache
def _read_map(attribute: ir.AffineMapAttr) -> list[Index]:
    """The results in terms of operand positions; none if an `Index` cannot say them."""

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
            case ir.AffineMulExpr():
                return left.times(right)
            case ir.AffineFloorDivExpr() if not right.is_constant:
                return left.over(right)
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


def as_map(
    indices: Sequence[Index], dims: Sequence[Atom], symbols: Sequence[Atom] = ()
) -> ir.AffineMapAttr:
    """Only `symbols` may multiply and divide."""

    def term(atom: Atom) -> ir.AffineExpr:
        if isinstance(atom, Quotient):
            return ir.AffineExpr.get_floor_div(build(atom.dividend), atom.divisor)
        if isinstance(atom, Ratio):
            return ir.AffineExpr.get_floor_div(build(atom.dividend), build(atom.divisor))
        if isinstance(atom, Scaled):
            return term(atom.atom) * term(atom.size)
        if atom in symbols:
            return ir.AffineSymbolExpr.get(symbols.index(atom))
        return ir.AffineDimExpr.get(dims.index(atom))

    def build(index: Index) -> ir.AffineExpr:
        terms = (term(atom) * factor for atom, factor in index.terms.items())
        return sum(terms, ir.AffineConstantExpr.get(index.constant))

    return ir.AffineMapAttr.get(ir.AffineMap.get(len(dims), len(symbols), [*map(build, indices)]))
