"""What follows from the conditions on open sizes that a graph has tested."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.navigate import operations
from milliner.dialects.size import (
    Applied,
    Dim,
    Size,
    Symbol,
    always,
    bounds,
    candidates,
    evaluate,
    maximum,
    minimum,
    named,
    symbols_in,
    terms_of,
    value_at,
)


@dataclass
class Knowledge:
    tested: set[Dim] = field(default_factory=set)  # None of these is negative.
    narrower: dict[Symbol, Dim] = field(default_factory=dict)

    @property
    def zeros(self) -> list[Size]:
        """The differences between sizes that must be equal."""
        return [x for x in self.tested if isinstance(x, Size) and -x in self.tested]

    def copy(self) -> Knowledge:
        return Knowledge(set(self.tested), dict(self.narrower))

    def within(self, block: ir.Block) -> Knowledge:
        """This, and what `block` tests."""
        inner = self.copy()
        for op in filter(None, map(ops.Require.match, operations(block))):
            inner.learn(op.size)
        return inner

    def learn(self, condition: Dim) -> None:
        """Only a condition on one name narrows it: others may be tested after its first use."""
        self.tested.add(condition)
        if len(symbols := symbols_in(condition)) == 1:
            (symbol,) = symbols
            low, high = bounds(self.narrowed(Size.of(symbol)), self.narrowed(condition))
            if low == high:
                self.narrower[symbol] = int(low)
            elif low < high and (low, high) != bounds(Size.of(symbol)):
                greatest = int(high) if math.isfinite(high) else None
                self.narrower[symbol] = named(symbol.name, int(low), greatest, symbol.typical)

    def narrowed(self, size: Dim) -> Dim:
        """In terms of names with tighter bounds. It is for questions, and never goes in the IR."""
        if not isinstance(size, Size) or self.narrower.keys().isdisjoint(symbols_in(size)):
            return size
        narrowed: Dim = evaluate(size, lambda x: self.narrower.get(x, Size.of(x)))
        return narrowed

    def simplified(self, size: Dim) -> Dim:
        """Once `n` is at most 512, `min(n, 512)` is `n`."""
        declared = {symbol.name: Size.of(symbol) for symbol in symbols_in(size)}
        simple: Dim = evaluate(self.narrowed(size), lambda symbol: declared[symbol.name])
        return simple

    def holds(self, condition: Dim) -> bool:
        return condition in self.tested or always(self.narrowed(condition))

    def refutes(self, condition: Dim) -> bool:
        return always(-1 - self.narrowed(condition))

    def are_equal(self, a: Dim, b: Dim) -> bool:
        return self.holds(a - b) and self.holds(b - a)

    def may_stretch(self, size: Dim, other: Dim) -> bool:
        """Whether `size` is open, and may be 1 while `other` is not."""
        if not isinstance(size, Size) or self.are_equal(size, other):
            return False
        if set(_sources(other)) <= set(_sources(size)):
            return False
        one, other = self.narrowed(size), self.narrowed(other)
        own = symbols_in(one)
        tried = [value_at(x, lambda symbol: 1 if symbol in own else 2) for x in (one, other)]
        if tried[0] == 1 != tried[1]:
            return True
        low, high = bounds(other, one - 1, 1 - one)
        return low < 1 or high > 1


def either(*sizes: Dim) -> Dim:
    """What `sizes` broadcast to, where any of them may be 1. A 1 stretches to 0 as well."""
    sources = sorted({each for size in sizes for each in _sources(size)}, key=repr)
    return _either(sources)


def _either(sizes: Sequence[Dim]) -> Dim:
    return maximum(*sizes) * minimum(1, *sizes)


@lru_cache(maxsize=4096)
def _sources(size: Dim) -> Sequence[Dim]:
    """The sizes that broadcast to it, if it is the formula for that."""
    for atom in next(iter(terms_of(size)), ()):
        if isinstance(atom, Applied) and atom.function == "max":
            found = candidates("max", Size.of(atom))
            if all(map(always, found)) and _either(found) == size:
                return found
    return [size]
