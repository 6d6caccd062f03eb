"""Formulas over open sizes as 64-bit arithmetic that never traps, and that notices overflow."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.size import Applied, Dim, Size, Symbol, terms_of
from milliner.dialects.errors import InputError
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.llvm import abi


class Checked(NamedTuple):
    """`number` means nothing if `overflowed` holds. None says that it cannot."""

    number: Number
    overflowed: Number | None = None


class Formulas:
    """Builds each formula once. Make a copy for a nested block, whose values stay in it."""

    def __init__(self, outer: Formulas | None = None) -> None:
        self._named: dict[str, Number] = dict(outer._named) if outer else {}
        self._built: dict[Dim, Checked] = dict(outer._built) if outer else {}

    def bind(self, symbol: Symbol, value: ir.Value) -> None:
        if symbol.name in self._named:
            raise InputError(f"the size {symbol.name!r} has a value already")
        self._named[symbol.name] = Number(value, ScalarType.index).cast(ScalarType.int64)

    def __getitem__(self, size: Dim) -> Checked:
        if size not in self._built:
            self._built[size] = self._build(size)
        return self._built[size]

    def _build(self, size: Dim) -> Checked:
        if not isinstance(size, Size):
            too_large = None if -(2**63) <= size < 2**63 else Number.constant(1, ScalarType.bool)
            return Checked(Number.constant(size, ScalarType.int64), too_large)
        if isinstance(atom := size.atom, Symbol):
            if atom.name not in self._named:
                raise InputError(f"the size {atom.name!r} has no value here")
            return Checked(self._named[atom.name])
        if isinstance(atom, Applied):
            left, right = self[atom.left], self[atom.right]
            if atom.function == "//":
                return _quotient(left, right, atom.right)
            return _joined(left.number.binary(atom.function, right.number), left, right)
        (monomial, factor), *others = terms_of(size).items()
        if others:
            terms = [Size({m: n}) if m else n for m, n in terms_of(size).items()]
            return reduce(lambda a, b: _exactly("add", a, b), map(self.__getitem__, terms))
        if factor != 1:
            return _exactly("mul", self[Size({monomial: 1})], self[factor])
        return _exactly("mul", self[Size({monomial[:-1]: 1})], self[Size.of(monomial[-1])])


def _joined(number: Number, *sources: Checked) -> Checked:
    flags = [each.overflowed for each in sources if each.overflowed is not None]
    return Checked(number, reduce(Number.__or__, flags) if flags else None)


def _exactly(name: str, left: Checked, right: Checked) -> Checked:
    pair = ir.Type.parse("!llvm.struct<(i64, i1)>")
    operands = left.number.value, right.number.value
    both = emit.value(f"llvm.intr.s{name}.with.overflow", pair, *operands)
    number = Number(abi.field(both, 0, abi.integer(64)), ScalarType.int64)
    wrapped = Number(abi.field(both, 1, abi.integer(1)), ScalarType.bool)
    return _joined(number, Checked(number, wrapped), left, right)


def _quotient(left: Checked, right: Checked, formula: Dim) -> Checked:
    """Rounds down, and gives 0 for a divisor of 0."""
    dividend, divisor = left.number, right.number
    if isinstance(formula, int) and 0 < formula < 2**63:
        sign = dividend >> 63  # A negative number's complement divides as it should.
        return _joined(((dividend ^ sign) / divisor) ^ sign, left)
    wraps = dividend.compare("==", -(2**63)) & divisor.compare("==", -1)
    traps = divisor.compare("==", 0) | wraps
    safe = traps.select(divisor.like(1), divisor)
    rest = dividend.binary("rem", safe)
    is_above = rest.compare("!=", 0) & (rest ^ safe).compare("<", 0)
    floor = traps.select(safe.like(0), dividend / safe - is_above.cast(ScalarType.int64))
    return _joined(floor, Checked(floor, wraps), left, right)
