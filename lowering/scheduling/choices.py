"""The scheduler's decisions that a tuner may overrule, by name."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

_FACTORS = (2, 1 / 2, 3 / 2, 2 / 3, 4, 1 / 4)


@dataclass(frozen=True)
class Knob:
    """What a decision came to, and other values worth a try, likeliest first."""

    value: int
    alternatives: tuple[int, ...]


@dataclass
class Choices:
    """Every value gives a right schedule. One in `chosen` that does not suit is passed over."""

    chosen: Mapping[str, int] = field(default_factory=dict)
    knobs: dict[str, Knob] = field(default_factory=dict)
    prefix: str = ""

    def one_of(self, name: str, default: int, options: Iterable[int]) -> int:
        options = list(dict.fromkeys([default, *options]))
        wanted = self.chosen.get(self.prefix + name, default)
        value = wanted if wanted in options else default
        return self._settle(name, value, sorted(options, key=lambda each: abs(each - value)))

    def flag(self, name: str, default: bool) -> bool:
        return bool(self.one_of(name, int(default), (0, 1)))

    def size(self, name: str, most: float, total: int, multiple: int = 1) -> int:
        """The length of the nearly equal pieces that `total` is cut into."""
        value = evenly(total, self.chosen.get(self.prefix + name, most), multiple)
        others = (evenly(total, value * factor, multiple) for factor in _FACTORS)
        return self._settle(name, value, others)

    def _settle(self, name: str, value: int, options: Iterable[int]) -> int:
        if others := tuple(each for each in dict.fromkeys(options) if each != value):
            self.knobs[self.prefix + name] = Knob(value, others)
        return value


def evenly(total: int, most: float, multiple: int = 1) -> int:
    """A tile of at most about `most` that cuts `total` into nearly equal parts."""
    parts = math.ceil(total / max(int(most), multiple))
    return max(1, math.ceil(total / max(parts, 1) / multiple)) * multiple
