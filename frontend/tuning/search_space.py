"""Where candidates come from: the points of a grid, or the knobs of an automatic schedule."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

from milliner.dialects.errors import MillinerError
from milliner.lowering.scheduling.choices import Knob
from milliner.tuning.record import Choices
from milliner.tuning.tasks import Contender

Identity: TypeAlias = frozenset[tuple[str, int | str]]

_T = TypeVar("_T")
_MOST_OFFERS = 400


def identity(choices: Choices) -> Identity:
    return frozenset(choices.items())


@dataclass(frozen=True)
class Candidate:
    choices: Choices
    contender: Contender
    plain: Contender  # Parameters may change the logic, so each candidate has its own.
    knobs: Mapping[str, Knob] = field(default_factory=dict)

    @property
    def code(self) -> str:
        return self.contender.source.digest

    @property
    def values(self) -> Choices:
        return {name: knob.value for name, knob in self.knobs.items()} or self.choices


class Offer(NamedTuple):
    choices: Choices
    values: Choices  # A guess, since choosing one knob may move others.
    boldness: float = 0  # How far it is from a candidate that is known to be good.


class SearchSpace:
    """`trace` raises a `MillinerError` for choices that make no valid program."""

    baseline: Choices | None = None  # The winner must be shown to be faster than this.

    def __init__(self, kernel: str, trace: Callable[[Choices], Candidate]) -> None:
        self.kernel = kernel
        self._traced = lru_cache(32)(lambda choices: trace(dict(sorted(choices))))

    def trace(self, choices: Choices) -> Candidate:
        candidate: Candidate = self._traced(identity(choices))
        return candidate

    def has(self, choices: Choices, code: str | None = None) -> bool:
        """Whether what a record says of these choices, which once gave `code`, applies here."""
        raise NotImplementedError

    def offers(self, leaders: Sequence[Choices], tried: set[Identity]) -> list[Offer]:
        """Some that are not `tried`; none if there are no more."""
        raise NotImplementedError


class Grid(SearchSpace):
    def __init__(
        self, kernel: str, trace: Callable[[Choices], Candidate], points: Sequence[Choices]
    ) -> None:
        super().__init__(kernel, trace)
        self.points = {identity(point): point for point in points}

    def has(self, choices: Choices, code: str | None = None) -> bool:
        """The grid, or the plan itself, may have been edited since."""
        try:
            return identity(choices) in self.points and code in (None, self.trace(choices).code)
        except MillinerError:
            return False

    def offers(self, leaders: Sequence[Choices], tried: set[Identity]) -> list[Offer]:
        left = [key for key in self.points if key not in tried]
        near = [key for best in map(identity, leaders) for key in left if len(key - best) == 1]
        return [Offer(self.points[key], self.points[key]) for key in (*_some(near), *_some(left))]


class Neighbourhood(SearchSpace):
    """The schedules that are one or two knobs away from the best so far."""

    baseline: Choices = {}  # noqa: RUF012 - Choices are never changed.

    def has(self, choices: Choices, code: str | None = None) -> bool:
        return all(isinstance(value, int) and abs(value) < 2**63 for value in choices.values())

    def offers(self, leaders: Sequence[Choices], tried: set[Identity]) -> list[Offer]:
        offers, automatic = list[Offer](), self.trace(self.baseline).values
        for leader in map(self.trace, leaders or [self.baseline]):
            moves = [
                (name, value, 1 + rank / len(knob.alternatives))
                for name, knob in leader.knobs.items()
                for rank, value in enumerate(knob.alternatives)
                if value != knob.value
            ]
            pairs = [(a, b) for a, b in itertools.combinations(moves, 2) if a[0] != b[0]]
            for group in ([(move,) for move in moves], pairs):
                made = (_moved(leader, each, automatic) for each in group)
                offers += _some([each for each in made if identity(each.choices) not in tried])
        return offers


def _moved(leader: Candidate, moves: Sequence[tuple[str, int, float]], automatic: Choices) -> Offer:
    """A choice that is undone, or that has lost its knob, is left to the scheduler again."""
    changes: Choices = {name: value for name, value, _ in moves}
    undone = {n for n in changes.keys() & leader.choices.keys() if changes[n] == automatic.get(n)}
    kept = leader.knobs.keys() - undone
    choices = {name: value for name, value in (leader.choices | changes).items() if name in kept}
    return Offer(choices, leader.values | changes, sum(move[2] for move in moves))


def _some(items: list[_T]) -> list[_T]:
    return random.Random(len(items)).sample(items, min(len(items), _MOST_OFFERS))
