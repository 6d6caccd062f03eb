"""Formulas over open sizes as 64-bit arithmetic."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Applied, Dim, Symbol, terms_of

_INTEGER = ScalarType.int64


@dataclass
class SizeArithmetic:
    """Builds values at the insertion point, each once. Nothing traps, whatever the sizes are."""

    given: Mapping[Symbol, ir.Value]
    is_checked: bool = False
    tests: list[Number] = field(default_factory=list)  # With `is_checked`, those of overflow too.
    _known: dict[object, Number] = field(default_factory=dict)

    def value(self, size: Dim) -> Number:
        if size not in self._known:
            total = None
            for atoms, factor in terms_of(size).items():
                term = Number.constant(max(-(2**63), min(factor, 2**63 - 1)), _INTEGER)
                for atom in atoms:
                    term = self._multiply(term, self._atom(atom))
                total = term if total is None else self._add(total, term)
            self._known[size] = total or Number.constant(0, _INTEGER)
        return self._known[size]

    def require(self, size: Dim) -> None:
        self.tests.append(self.value(size).compare(">=", 0))

    def require_bounds(self, symbol: Symbol) -> None:
        value = self._atom(symbol)
        self.tests.append(value.compare(">=", symbol.low))
        if symbol.high is not None:
            self.tests.append(value.compare("<=", min(symbol.high, 2**63 - 1)))

    def verdict(self) -> ir.Value:
        holds = Number.constant(True, ScalarType.bool)
        for test in self.tests:
            holds &= test
        return holds.value

    def _atom(self, atom: Symbol | Applied) -> Number:
        if isinstance(atom, Symbol):
            if atom not in self.given:
                raise InputError(f"nothing gives the size '{atom.name}' a value")
            return Number(self.given[atom], _INTEGER)
        if atom not in self._known:
            a, b = self.value(atom.left), self.value(atom.right)
            self._known[atom] = (
                _divide(a, b) if atom.function == "//" else a.binary(atom.function, b)
            )
        return self._known[atom]

    def _multiply(self, a: Number, b: Number) -> Number:
        if not self.is_checked:
            return a * b
        made = emit.operation("arith.mulsi_extended", [a.value, b.value], [a.value.type] * 2)
        low, high = (Number(each, _INTEGER) for each in made.results)
        self.tests.append(high.compare("==", low >> 63))
        return low

    def _add(self, a: Number, b: Number) -> Number:
        total = a + b
        if self.is_checked:
            self.tests.append(((a ^ total) & (b ^ total)).compare(">=", 0))
        return total


def _divide(a: Number, b: Number) -> Number:
    """Rounds down, and gives 0 for a divisor of 0."""
    by_zero, by_minus_one = b.compare("==", 0), b.compare("==", -1)
    divisor = (by_zero | by_minus_one).select(b.like(1), b)
    quotient = Number(
        emit.value("arith.floordivsi", a.value.type, a.value, divisor.value), _INTEGER
    )
    return by_zero.select(a.like(0), by_minus_one.select(-a, quotient))
