"""The box around the elements that some accesses touch while the outer variables are fixed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.navigate import block_of, defined_within
from milliner.dialects.nest.accesses import Access

IsOuter = Callable[[Atom], bool]


@dataclass
class Span:
    """One side of the box. `extent` is None for all of an axis that has a run-time size."""

    origin: Index
    extent: int | None


def footprint(found: Sequence[Access], is_outer: IsOuter) -> list[Span]:
    return [_span(found, axis, is_outer) for axis in range(len(found[0].subscripts))]


def volume(box: Sequence[Span]) -> float:
    return math.prod(math.inf if span.extent is None else span.extent for span in box)


def outside_of(scope: ir.Operation) -> IsOuter:
    return lambda atom: isinstance(atom, ir.Value) and not defined_within(atom, scope)


def visible_in(block: ir.Block) -> IsOuter:
    """True of the values that are fixed for a whole run of `block`: its own and those outside."""
    is_outside = outside_of(block.owner.operation)
    return lambda atom: block_of(atom) == block or is_outside(atom)


def _span(found: Sequence[Access], axis: int, is_outer: IsOuter) -> Span:
    size = found[0].root.type.shape[axis]
    bases = {access.subscripts[axis].part(is_outer) for access in found}
    base = bases.pop() if len(bases) == 1 else Index()
    low, high = math.inf, -math.inf
    for access in found:
        least, most = access.facts.range(access.subscripts[axis] - base)
        low, high = min(low, least), max(high, most)
        if high - low + 1 >= (size if size >= 0 else math.inf):
            ends = ((each.facts, x) for each in found for x in (base, each.subscripts[axis] - base))
            if base.terms and size > 0 and all(facts.implies(end) for facts, end in ends):
                return Span(base, size)  # What lies before belongs to other iterations.
            return Span(Index(), size if size >= 0 else None)
    if low > high:  # None of them is ever reached.
        return Span(base, 1)
    return Span(base + int(low), int(high - low) + 1)
