"""What is known about some integers, and what follows from it. isl gives exact answers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import islpy as isl

from milliner.dialects.analysis.index import Atom, Index, Quotient, Ratio, Scaled, rebuilt
from milliner.dialects.analysis.intervals import Box
from milliner.dialects.solver import extremes, is_empty

# Throughout, a condition is an `Index` that is not negative.
Conditions = Sequence[Index]
Alternatives = Sequence[Conditions]


def equal(left: Index, right: Index | int) -> list[Index]:
    return [left - right, right - left]


def negation(condition: Index) -> Index:
    return -condition - 1


def precedes(first: Sequence[Index], second: Sequence[Index]) -> Alternatives:
    """The ways for `first` to come before `second` in dictionary order."""
    ways: list[Conditions] = []
    same: list[Index] = []
    for left, right in zip(first, second, strict=True):
        gap = right - left
        if gap.terms or gap.constant > 0:
            ways.append([*same, gap - 1])
        if gap.terms:
            same += equal(gap, 0)
        elif gap.constant:
            break
    return ways


class Facts:
    """Conditions that all hold. Immutable."""

    def __init__(self, conditions: Iterable[Index] = ()) -> None:
        self.conditions = tuple(dict.fromkeys(conditions))
        self._ranges: dict[Index, tuple[float, float]] = {}

    def assuming(self, conditions: Iterable[Index]) -> Facts:
        added = tuple(conditions)
        return Facts(self.conditions + added) if added else self

    def variables(self) -> list[Atom]:
        return list(dict.fromkeys(atom for each in self.conditions for atom in each.variables()))

    def allows(self, *choices: Alternatives) -> bool:
        """Whether the facts can hold together with one alternative of each choice."""
        choices = tuple([*self._still_open(each)] for each in ([self.conditions], *choices))
        if not all(choices):
            return False
        if all(any(map(self._holds_nearest_zero, each)) for each in choices):
            return True
        names = _Names()
        parts = [" or ".join(f"({names.conjunction(way)})" for way in each) for each in choices]
        parts.append(names.conjunction(self.box.conditions_on([*names])))
        return not is_empty(names.set(" and ".join(f"({part})" for part in parts)))

    def _still_open(self, ways: Alternatives) -> Iterator[Conditions]:
        """The ways that the box does not rule out, less the conditions that it implies."""
        for way in ways:
            hulls = [*map(self.box.hull, way)]
            if all(high >= 0 for _, high in hulls):
                yield [each for each, (low, _) in zip(way, hulls, strict=True) if low < 0]

    def _holds_nearest_zero(self, way: Conditions) -> bool:
        return all(each.is_affine and each.evaluate(self.box.nearest_zero) >= 0 for each in way)

    def implies(self, condition: Index) -> bool:
        if condition in self.conditions or self.box.hull(condition)[0] >= 0:
            return True
        low, _ = self.range(condition)
        return low >= 0

    def range(self, index: Index) -> tuple[float, float]:
        """The least and greatest value of `index`: integers, or infinite.

        Facts that contradict each other may give a least above the greatest.
        """
        if index.is_constant:
            return index.constant, index.constant
        if self.box.is_tight_for(index):
            return self.box.hull(index)
        moving = index - index.constant
        if moving not in self._ranges:
            names = _Names()
            value, known = names.text(moving), names.conjunction(self._bearing_on(moving))
            self._ranges[moving] = extremes(names.set(f"x = {value} and {known}", leading="x"))
        low, high = self._ranges[moving]
        return low + index.constant, high + index.constant

    @cached_property
    def box(self) -> Box:
        return Box(self.conditions)

    def fixed_value(self, index: Index) -> int | None:
        low, high = self.box.hull(index)
        if low != high:
            low, high = self.range(index)
        return int(low) if low == high else None

    def tightest(self, bounds: Iterable[Index], extremum: str) -> list[Index]:
        """Those of `bounds` that can decide their `extremum`, "min" or "max"."""
        kept = sorted(dict.fromkeys(bounds), key=lambda bound: bound.is_constant)
        sign = 1 if extremum == "min" else -1
        for bound in list(kept):
            if any(self.implies((bound - other) * sign) for other in kept if other is not bound):
                kept.remove(bound)
        return kept

    def simplify(self, index: Index) -> Index:
        """Drop from each quotient the terms that are too small to change it."""
        if index.is_linear:
            return index
        total = Index(index.constant)
        for atom, factor in index.terms.items():
            if isinstance(atom, Quotient):
                total += self._divide(self.simplify(atom.dividend), atom.divisor) * factor
            elif isinstance(atom, Scaled | Ratio):
                is_zero = isinstance(atom, Ratio) and self.implies(atom.divisor - 1 - atom.dividend)
                total += 0 if is_zero else rebuilt(atom, self.simplify) * factor
            else:
                total += Index(0, {atom: factor})
        return total

    def _divide(self, dividend: Index, divisor: int) -> Index:
        # (unit * a + b) // (unit * m) is (a + b // unit) // m, and b // unit may be fixed.
        units = {divisor, *(math.gcd(divisor, factor) for factor in dividend.terms.values())}
        for unit in sorted(units - {1}, reverse=True):
            small = Index(dividend.constant, {a: n for a, n in dividend.terms.items() if n % unit})
            if (carry := self.fixed_value(small // unit)) is not None:
                return ((dividend - small) // unit + carry) // (divisor // unit)
        return dividend // divisor

    def _bearing_on(self, index: Index) -> list[Index]:
        """The conditions linked to `index` by shared variables. Small questions recur."""
        reached, linked = set(index.variables()), []
        waiting = [(condition, condition.variables()) for condition in self.conditions]
        while touching := [pair for pair in waiting if not reached.isdisjoint(pair[1])]:
            waiting = [pair for pair in waiting if reached.isdisjoint(pair[1])]
            for condition, variables in touching:
                linked.append(condition)
                reached.update(variables)
        return linked


def covers(
    written: tuple[Sequence[Index], Facts],
    read: tuple[Sequence[Index], Facts],
    shared: Sequence[Atom],
) -> bool:
    """Whether each point that `read` can name, `written` names too, for all `shared` values."""
    if not all(each.is_affine for each in (*written[0], *written[1].conditions)):
        return False
    names = _Names()
    images = []
    for subscripts, facts in (written, read):
        point = [Index.variable(atom) for atom in shared] + list(subscripts)
        images.append((", ".join(map(names.text, point)), names.conjunction(facts.conditions)))
    domain = ", ".join(names.values())
    cover, needed = (isl.Map(f"{{ [{domain}] -> [{p}] : {c} }}").range() for p, c in images)
    return bool(needed.is_subset(cover))


class _Names(dict[Atom, str]):
    """Writes isl's notation, naming variables in order of appearance."""

    def text(self, index: Index) -> str:
        return index.text(lambda atom: self.setdefault(atom, f"v{len(self)}"), "floor(({}) / {})")

    def conjunction(self, conditions: Conditions) -> str:
        return " and ".join(f"{self.text(condition)} >= 0" for condition in conditions) or "true"

    def set(self, formula: str, leading: str = "") -> str:
        return f"{{ [{', '.join(filter(None, [leading, *self.values()]))}] : {formula} }}"
