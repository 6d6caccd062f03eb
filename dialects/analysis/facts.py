"""What is known about some integers, and what follows from it. isl gives exact answers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import islpy as isl

from milliner.dialects.analysis.index import Atom, Index, Quotient, Ratio, Scaled, rebuilt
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
        if not all(choices):
            return False
        names = _Names()
        parts = [names.conjunction(self.conditions)]
        for choice in choices:
            parts.append(" or ".join(f"({names.conjunction(way)})" for way in choice))
        return not is_empty(names.set(" and ".join(f"({part})" for part in parts)))

    def implies(self, condition: Index) -> bool:
        if condition in self.conditions:
            return True
        low, _ = self.range(condition)
        return low >= 0

    def range(self, index: Index) -> tuple[float, float]:
        """The least and greatest value of `index`: integers, or infinite.

        Facts that contradict each other may give a least above the greatest.
        """
        if index.is_constant:
            return index.constant, index.constant
        if (found := self._range_in_box(index)) is not None:
            return found
        moving = index - index.constant
        if moving not in self._ranges:
            names = _Names()
            value, known = names.text(moving), names.conjunction(self._bearing_on(moving))
            self._ranges[moving] = extremes(names.set(f"x = {value} and {known}", leading="x"))
        low, high = self._ranges[moving]
        return low + index.constant, high + index.constant

    def _range_in_box(self, index: Index) -> tuple[float, float] | None:
        """Most questions are about sums of counters with fixed bounds, and need no solver."""
        low: float = index.constant
        high = low
        for atom, factor in index.terms.items():
            ends = self._box.get(atom)
            if ends is None or ends[0] > ends[1]:
                return None
            low, high = low + ends[factor < 0] * factor, high + ends[factor > 0] * factor
        return low, high

    @cached_property
    def _box(self) -> dict[Atom, list[float]]:
        """The bounds of each variable that is compared only with constants."""
        box, tied = dict[Atom, list[float]](), set[Atom]()
        for condition in self.conditions:
            variables = condition.variables()
            factor = condition.coefficient(variables[0]) if len(condition.terms) == 1 else 0
            if abs(factor) != 1:
                tied.update(variables)
                continue
            ends = box.setdefault(variables[0], [-math.inf, math.inf])
            if factor > 0:
                ends[0] = max(ends[0], -condition.constant)
            else:
                ends[1] = min(ends[1], condition.constant)
        return {atom: ends for atom, ends in box.items() if atom not in tied}

    def fixed_value(self, index: Index) -> int | None:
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
