"""Interval arithmetic, which settles most questions about indices long before a solver could."""

import math
from collections.abc import Iterable

from milliner.dialects.analysis.index import Atom, Index, Quotient

Interval = tuple[float, float]  # The ends are integers, or infinite.

_ANYTHING = -math.inf, math.inf


class Box:
    """The constant bounds that some conditions put on single variables."""

    def __init__(self, conditions: Iterable[Index]) -> None:
        self.sides: dict[Atom, Interval] = {}
        self.tied: set[Atom] = set()  # The variables of the other conditions.
        for condition in conditions:
            variables = condition.variables()
            factor = condition.coefficient(variables[0]) if len(condition.terms) == 1 else 0
            if abs(factor) != 1:
                self.tied.update(variables)
                continue
            low, high = self.sides.get(variables[0], _ANYTHING)
            self.sides[variables[0]] = (
                (max(low, -condition.constant), high)
                if factor > 0
                else (low, min(high, condition.constant))
            )

    def hull(self, index: Index) -> Interval:
        """Ends between which `index` stays, though it need not reach them."""
        low: float = index.constant
        high = low
        for atom, factor in index.terms.items():
            if type(atom) is Quotient:
                ends = [x if math.isinf(x) else x // atom.divisor for x in self.hull(atom.dividend)]
            else:
                ends = [*self.sides.get(atom, _ANYTHING)]
            low, high = low + ends[factor < 0] * factor, high + ends[factor > 0] * factor
        return low, high

    def is_tight_for(self, index: Index) -> bool:
        """Whether `index` reaches both ends of its hull."""
        sides = (None if atom in self.tied else self.sides.get(atom) for atom in index.terms)
        return all(side and side[0] <= side[1] for side in sides)

    def nearest_zero(self, atom: Atom) -> int:
        low, high = self.sides.get(atom, _ANYTHING)
        return int(min(max(low, 0), high))

    def conditions_on(self, atoms: Iterable[Atom]) -> list[Index]:
        found = []
        for atom in atoms:
            low, high = self.sides.get(atom, _ANYTHING)
            found += [] if math.isinf(low) else [Index(-int(low), {atom: 1})]
            found += [] if math.isinf(high) else [Index(int(high), {atom: -1})]
        return found
