"""Sizes that stay open until the call, as canonical polynomials over named sizes."""

from __future__ import annotations

import ast
import keyword
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, TypeAlias

from milliner.dialects.errors import InputError, UnsupportedError

Monomial: TypeAlias = "tuple[Symbol | Applied, ...]"

TYPICAL = 128
MAX_TERMS = 2000  # In one formula, written out.
MAX_DEPTH = 48

_MAX_SOLVED = 5  # With more names, bounds come from each term's own.
_MAX_EXACT = 6  # The solver's work may double with each minimum or maximum.


class UndecidedError(UnsupportedError):
    """The answer depends on an open size. A rule that meets this declines."""


@dataclass(frozen=True)
class Symbol:
    """A named size from `low` to `high`. Schedules are chosen for its `typical` value."""

    name: str
    low: int = 0
    high: int | None = None
    typical: int = TYPICAL


@dataclass(frozen=True)
class Applied:
    """What a polynomial cannot say: "min", "max" or "//". A quotient by 0 is 0."""

    function: str
    left: Dim
    right: Dim


class Size:
    """An integer that is known only at the call. It has `+ - * // %`, with ints and other sizes.

    `==` says whether two sizes are the same formula, and so are always equal. `<` and its like
    raise `UndecidedError` unless the answer is the same for all values of the named sizes.
    """

    __array_ufunc__ = None  # So that NumPy's integers defer to the operators here.

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (-len(term[0]), repr(term[0]))))
        inner = [
            x for atoms in terms for atom in atoms for x in _operands(atom) if isinstance(x, Size)
        ]
        self._count: int = sum(len(x) or 1 for x in terms) + sum(each._count for each in inner)
        self._depth: int = 1 + max((each._depth for each in inner), default=0)
        if self._count > MAX_TERMS or self._depth > MAX_DEPTH:
            names = ", ".join(symbol.name for symbol in symbols_in(self))
            raise UnsupportedError(
                f"a formula for a size is past the limit of {MAX_TERMS} terms or {MAX_DEPTH} "
                f"levels: fix some of {names}, or give equal sizes one name"
            )

    @staticmethod
    def of(atom: Symbol | Applied) -> Size:
        return Size({(atom,): 1})

    @staticmethod
    def named(name: str, low: int = 0, high: int | None = None, typical: int = TYPICAL) -> Size:
        """An open size from `low` to `high`, both included. Code is tuned for `typical`."""
        if not isinstance(name, str) or not name:
            raise InputError(f"the name of a size must be some text, not {name!r}")
        try:
            low, typical = operator.index(low), operator.index(typical)
            high = None if high is None else operator.index(high)
        except TypeError:
            raise InputError(f"the bounds of the size {name!r} must be whole numbers") from None
        if high is not None and high < low:
            raise InputError(f"the size {name!r} cannot be from {low} to {high}")
        return named(name, low, high, typical)

    @property
    def atom(self) -> Symbol | Applied | None:
        """The atom that it is, if it is no more than one."""
        ((monomial, factor), *others) = self.terms.items()
        return monomial[0] if not others and factor == len(monomial) == 1 else None

    def __add__(self, other: Dim) -> Dim:
        if not _is_dim(other):
            return NotImplemented
        return _sum([*self.terms.items(), *terms_of(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        if not _is_dim(other):
            return NotImplemented
        return _product(self, other if isinstance(other, Size) else int(other))

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other if _is_dim(other) else NotImplemented

    def __rsub__(self, other: int) -> Dim:
        return -self + other if _is_dim(other) else NotImplemented

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other) if _is_dim(other) else NotImplemented

    def __rfloordiv__(self, other: int) -> Dim:
        return _quotient(other, self) if _is_dim(other) else NotImplemented

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other if _is_dim(other) else NotImplemented

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self if _is_dim(other) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __ge__(self, other: Dim) -> bool:
        return _decided(self - other, self, ">=", other) if _is_dim(other) else NotImplemented

    def __gt__(self, other: Dim) -> bool:
        return _decided(self - other - 1, self, ">", other) if _is_dim(other) else NotImplemented

    def __le__(self, other: Dim) -> bool:
        return _decided(other - self, self, "<=", other) if _is_dim(other) else NotImplemented

    def __lt__(self, other: Dim) -> bool:
        return _decided(other - self - 1, self, "<", other) if _is_dim(other) else NotImplemented

    def __bool__(self) -> bool:
        if always(self - 1) or always(-self - 1):
            return True
        raise UndecidedError(f"whether {self} is 0 is not known until the call")

    def __index__(self) -> int:
        raise UndecidedError(f"needs a fixed size, but {self} is not known until the call")

    def __eq__(self, other: object) -> bool:
        return self.terms == other.terms if isinstance(other, Size) else NotImplemented

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(self.terms.items()))

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        return spelled(self, lambda symbol: symbol.name)


Dim: TypeAlias = int | Size  # Arithmetic gives an int whenever no open size is left.


def named(name: str, low: int = 0, high: int | None = None, typical: int = TYPICAL) -> Size:
    typical = max(low, typical if high is None else min(typical, high))
    return Size.of(Symbol(name, low, high, typical))


def minimum(*sizes: Dim) -> Dim:
    return reduce(lambda a, b: _extremum("min", a, b), sizes)


def maximum(*sizes: Dim) -> Dim:
    return reduce(lambda a, b: _extremum("max", a, b), sizes)


def product(sizes: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for size in sizes:
        total *= size
    return total


def ceil_divide(size: Dim, divisor: Dim) -> Dim:
    return (size + divisor - 1) // divisor


def terms_of(size: Dim) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Size) else {(): int(size)} if size else {}


def symbols_in(*sizes: Dim) -> list[Symbol]:
    return list(dict.fromkeys(symbol for size in sizes for symbol in _occurrences(size)))


def _occurrences(size: Dim) -> Iterator[Symbol]:
    for atom in (atom for monomial in terms_of(size) for atom in monomial):
        if isinstance(atom, Symbol):
            yield atom
        for each in _operands(atom):
            yield from _occurrences(each)


_FUNCTIONS: Mapping[str, Callable[[Any, Any], Any]] = {
    "//": lambda a, b: 0 if b == 0 else a // b,
    "min": minimum,
    "max": maximum,
}


def evaluate(
    size: Dim,
    value_of: Callable[[Symbol], Any],
    functions: Mapping[str, Callable[[Any, Any], Any]] = _FUNCTIONS,
) -> Any:
    """Compute with ints, with other sizes or, given its own `functions`, any kind of number."""

    def of_atom(atom: Symbol | Applied) -> Any:
        if isinstance(atom, Symbol):
            return value_of(atom)
        operands = (evaluate(each, value_of, functions) for each in (atom.left, atom.right))
        return functions[atom.function](*operands)

    return sum(math.prod(map(of_atom, atoms)) * factor for atoms, factor in terms_of(size).items())


def value_at(size: Dim, value_of: Callable[[Symbol], int]) -> int:
    """Where each name has this value, or the nearest within its bounds."""

    def clamped(symbol: Symbol) -> int:
        value = max(value_of(symbol), symbol.low)
        return value if symbol.high is None else min(value, symbol.high)

    return int(evaluate(size, clamped, {**_FUNCTIONS, "min": min, "max": max}))


def length_at(size: int | str, values: Mapping[str, int]) -> int:
    """The length of an axis that is a number, one of some names, or a formula over them."""
    if isinstance(size, int) or size in values:
        return int(size if isinstance(size, int) else values[size])
    return max(value_at(from_text(size), lambda symbol: values[symbol.name]), 0)


def typical(size: Dim) -> int:
    return value_at(size, lambda symbol: symbol.typical)


def always(condition: Dim) -> bool:
    """Whether `condition` is sure not to be negative."""
    return _always(condition) if isinstance(condition, Size) else condition >= 0


@lru_cache(maxsize=16384)
def _always(condition: Size) -> bool:
    """Most that fail do so at some simple values, which are quicker to try than to solve for."""
    symbols = symbols_in(condition)
    rising = {symbol: 2 + n for n, symbol in enumerate(symbols)}
    falling = dict(zip(reversed(symbols), rising.values(), strict=True))
    trials = dict.fromkeys(symbols, 0), dict.fromkeys(symbols, 1), rising, falling
    return (
        all(value_at(condition, x.__getitem__) >= 0 for x in trials) and bounds(condition)[0] >= 0
    )


@lru_cache(maxsize=4096)
def bounds(size: Dim, *given: Dim) -> tuple[float, float]:
    """Limits on the value, where none of `given` is negative. If that is nowhere, they cross.

    They are tight unless open sizes multiply or divide one another, or the formula is long.
    """
    if not given and not isinstance(size, Size):
        return size, size
    used = [symbol for each in (size, *given) for symbol in _occurrences(each)]
    if len(set(used)) > _MAX_SOLVED or (not given and len(used) == len(set(used))):
        ends = [sorted(n * x for x in _interval(atoms)) for atoms, n in terms_of(size).items()]
        return sum(low for low, _ in ends), sum(high for _, high in ends)
    from milliner.dialects.solver import extremes  # Loading a package needs no isl.

    system = _System()
    stated = [f"x = {system.formula(size)}", *(f"{system.formula(each)} >= 0" for each in given)]
    known = " and ".join([*stated, *system.limits])
    return extremes(f"{{ [{', '.join(['x', *system.names.values()])}] : {known} }}")


class _System:
    """Formulas in isl's notation. What is not linear becomes a variable, with limits."""

    def __init__(self) -> None:
        self.names: dict[Monomial, str] = {}
        self.limits: list[str] = []
        self._exact = 0

    def formula(self, size: Dim) -> str:
        terms = terms_of(size).items()
        return " + ".join(f"{n} * ({self._term(atoms)})" for atoms, n in terms) or "0"

    def _term(self, monomial: Monomial) -> str:
        match monomial:
            case ():
                return "1"
            case (Applied("//", left, int(divisor)),):
                return f"floor(({self.formula(left)}) / {divisor})"
        if monomial not in self.names:
            self.names[monomial] = name = f"v{len(self.names)}"
            self.limits += list(self._limits(name, monomial))
        return self.names[monomial]

    def _limits(self, name: str, monomial: Monomial) -> Iterator[str]:
        match monomial:
            case (Applied("min" | "max" as function, left, right),):
                self._exact += 1
                if self._exact <= _MAX_EXACT:
                    yield f"{name} = {function}({self.formula(left)}, {self.formula(right)})"
                    return
                relation = "<=" if function == "min" else ">="
                yield from (f"{name} {relation} {self.formula(each)}" for each in (left, right))
        low, high = _interval(monomial)
        yield from [f"{name} >= {low}"] * math.isfinite(low)
        yield from [f"{name} <= {high}"] * math.isfinite(high)
        for at, atom in enumerate(monomial if len(monomial) > 1 else ()):
            if bounds(Size.of(atom)) == (0, 1) and self._exact < _MAX_EXACT:
                self._exact += 1  # It switches the other factors on or off.
                switch, rest = self._term((atom,)), self._term(monomial[:at] + monomial[at + 1 :])
                yield f"(({switch} = 0 and {name} = 0) or ({switch} = 1 and {name} = {rest}))"
                return


def _interval(monomial: Monomial) -> tuple[float, float]:
    if not monomial:
        return 1, 1
    if len(monomial) > 1:
        (a, b), (c, d) = bounds(Size.of(monomial[0])), bounds(Size({monomial[1:]: 1}))
        corners = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
        return min(corners), max(corners)
    (atom,) = monomial
    if isinstance(atom, Symbol):
        return atom.low, math.inf if atom.high is None else atom.high
    (a, b), (c, d) = bounds(atom.left), bounds(atom.right)
    if atom.function == "//" and c == d > 0:
        return a // c if math.isfinite(a) else a, b // c if math.isfinite(b) else b
    if atom.function == "//":
        return (0, b) if min(a, c) >= 0 else (-math.inf, math.inf)
    return (min(a, c), min(b, d)) if atom.function == "min" else (max(a, c), max(b, d))


def _operands(atom: Symbol | Applied) -> tuple[Dim, ...]:
    return (atom.left, atom.right) if isinstance(atom, Applied) else ()


def _is_dim(other: object) -> bool:
    return isinstance(other, Size) or (
        hasattr(other, "__index__") and not getattr(other, "ndim", 0)
    )


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    total: dict[Monomial, int] = {}
    for monomial, factor in terms:
        total[monomial] = total.get(monomial, 0) + factor
    total = {monomial: factor for monomial, factor in total.items() if factor}
    return Size(total) if any(total) else total.get((), 0)


@lru_cache(maxsize=16384)
def _product(left: Size, right: Dim) -> Dim:
    pairs = ((a, m, b, n) for a, m in left.terms.items() for b, n in terms_of(right).items())
    return _sum((tuple(sorted(a + b, key=repr)), m * n) for a, m, b, n in pairs)


def _decided(condition: Dim, left: Dim, relation: str, right: Dim) -> bool:
    low, high = bounds(condition)
    if low < 0 <= high:
        raise UndecidedError(f"whether {left} {relation} {right} is not known until the call")
    return low >= 0


def candidates(function: str, size: Dim) -> list[Dim]:
    """The sizes of which it is the "min" or the "max": `min(a, b) + 1` has `a + 1` and `b + 1`."""
    found = [
        (atoms[0], factor)
        for atoms, factor in terms_of(size).items()
        if len(atoms) == 1 and isinstance(atoms[0], Applied) and atoms[0].function != "//"
    ]
    if len(found) != 1 or (found[0][0].function == function) != (found[0][1] > 0):
        return [size]
    ((atom, factor),) = found
    rest = size - Size.of(atom) * factor
    return [x for each in _operands(atom) for x in candidates(function, each * factor + rest)]


@lru_cache(maxsize=4096)
def _extremum(function: str, a: Dim, b: Dim) -> Dim:
    """Those within are merged, so that a chain of slices keeps a short formula."""

    def beats(first: Dim, second: Dim) -> bool:
        return always(second - first if function == "min" else first - second)

    if beats(a, b) or beats(b, a):
        return a if beats(a, b) else b
    firsts, seconds = candidates(function, a), candidates(function, b)
    seconds = [x for x in seconds if not any(beats(each, x) for each in firsts)]
    firsts = [x for x in firsts if not any(beats(each, x) for each in seconds)]
    return _balanced(function, sorted([*firsts, *seconds], key=repr))


def _balanced(function: str, sizes: list[Dim]) -> Dim:
    if len(sizes) == 1:
        return sizes[0]
    half = len(sizes) // 2
    left, right = _balanced(function, sizes[:half]), _balanced(function, sizes[half:])
    if isinstance(left, Size) or isinstance(right, Size):
        return Size.of(Applied(function, left, right))
    return _extremum(function, left, right)


def _quotient(dividend: Dim, divisor: Dim) -> Dim:
    if isinstance(divisor, Size):
        exact = exact_quotient(dividend, divisor)
        return Size.of(Applied("//", dividend, divisor)) if exact is None else exact
    if divisor <= 0:
        return _quotient(-dividend, -divisor) if divisor else 0
    terms, divisor = terms_of(dividend), int(divisor)
    whole = _sum((m, n // divisor) for m, n in terms.items() if not m or n % divisor == 0)
    rest = dividend - whole * divisor
    if not isinstance(rest, Size):
        return whole
    for monomial, factor in rest.terms.items():  # (a // m + b) // n is (a + b * m) // (m * n).
        match monomial, factor:
            case (Applied("//", left, int(inner)) as atom,), 1:
                return whole + (left + (rest - Size.of(atom)) * inner) // (inner * divisor)
    common = math.gcd(divisor, *(factor for monomial, factor in rest.terms.items() if monomial))
    reduced = _sum((monomial, factor // common) for monomial, factor in rest.terms.items())
    found = Size.of(Applied("//", reduced, divisor // common))
    low, high = bounds(found)
    return whole + (int(low) if low == high else found)


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The polynomial that gives `dividend` when it is multiplied by `divisor`, if there is one."""
    (lead, scale), *_ = terms_of(divisor).items()
    quotient: Dim = 0
    while dividend != 0:
        (monomial, factor), *_ = terms_of(dividend).items()
        rest = list(monomial)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % scale:
            return None
        term = _sum([(tuple(rest), factor // scale)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def spelled(size: Dim, name_of: Callable[[Symbol], str]) -> str:
    """As an expression in Python."""

    def grouped(size: Dim) -> str:
        is_simple = not isinstance(size, Size) or isinstance(size.atom, Symbol)
        return spelled(size, name_of) if is_simple else f"({spelled(size, name_of)})"

    def atom_text(atom: Symbol | Applied, is_alone: bool) -> str:
        if isinstance(atom, Symbol):
            return name_of(atom)
        if atom.function != "//":
            return f"{atom.function}({spelled(atom.left, name_of)}, {spelled(atom.right, name_of)})"
        text = f"{grouped(atom.left)} // {grouped(atom.right)}"
        return text if is_alone else f"({text})"

    text = ""
    for monomial, factor in terms_of(size).items():
        is_alone = len(monomial) == 1 and (factor == 1 or (factor == -1 and bool(text)))
        parts = [str(abs(factor))] * (abs(factor) != 1 or not monomial)
        parts += [atom_text(atom, is_alone) for atom in monomial]
        text += (" - " if factor < 0 else " + ") if text else "-" * (factor < 0)
        text += " * ".join(parts)
    return text or "0"


def to_text(size: Dim) -> str:
    """The form that IR and packages hold. A named size is `name[low:high:typical]`, or its name."""

    def name_of(symbol: Symbol) -> str:
        name = symbol.name
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        given = symbol.low or "", "" if symbol.high is None else symbol.high, symbol.typical
        limits = "" if symbol == Symbol(name) else "[{}:{}:{}]".format(*given)
        return (name if is_plain else ascii(name)) + limits

    return spelled(size, name_of)


_OPERATORS: Mapping[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: _quotient,
}


@lru_cache(maxsize=4096)
def from_text(text: str) -> Dim:
    def read(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number)):
                return int(number)
            case ast.Name(name) | ast.Constant(str(name)):
                return named(name)
            case ast.Subscript(ast.Name(name) | ast.Constant(str(name)), ast.Slice() as limits):
                given = {"low": limits.lower, "high": limits.upper, "typical": limits.step}
                return named(name, **{key: int(read(x)) for key, x in given.items() if x})
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.BinOp(left, function, right) if type(function) in _OPERATORS:
                return _OPERATORS[type(function)](read(left), read(right))
            case ast.Call(ast.Name("min" | "max" as function), [left, right], []):
                a, b = read(left), read(right)  # As it is written: simplifying would need isl.
                is_open = isinstance(a, Size) or isinstance(b, Size)
                return Size.of(Applied(function, a, b)) if is_open else _extremum(function, a, b)
        raise SyntaxError

    try:
        size: Dim = read(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError, UnsupportedError):
        raise InputError(f"{text!r:.80} is not a formula for a size") from None
    return size
