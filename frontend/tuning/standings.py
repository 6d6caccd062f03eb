"""Each candidate's time on one CPU, estimated from all the measurements there."""

import math
from collections.abc import Sequence

import numpy as np

from milliner.tuning.record import Heat

_PLACEMENT = 0.004  # Each process gets other pages of memory, which favour other candidates.
_DRIFT = 0.2  # Of the whole machine's speed, from one heat to the next.
_SURE = 2  # Standard errors.
FEWEST_RACES, _MARGIN = 3, 1.01


class Standings:
    """A least-squares fit of log times: a term for each candidate, and one for each heat."""

    def __init__(self, heats: Sequence[Heat]) -> None:
        self._heats = heats
        codes = list(dict.fromkeys(code for heat in heats for code in heat.seconds))
        places = {code: place for place, code in enumerate(codes)}
        precision, pull = np.zeros((len(codes), len(codes))), np.zeros(len(codes))
        self._weights = dict.fromkeys(codes, 0.0)
        for heat in heats:
            at, weight = [places[code] for code in heat.seconds], _weight(heat)
            own = weight * (np.eye(len(at)) - weight / (len(at) * weight + _DRIFT**-2))
            precision[np.ix_(at, at)] += own
            pull[at] += own @ np.log(list(heat.seconds.values()))
            for code in heat.seconds:
                self._weights[code] += weight
        fitted = np.exp(np.linalg.solve(precision, pull)).tolist()
        self.seconds: dict[str, float] = dict(zip(codes, fitted, strict=True))

    def error(self, code: str) -> float:
        return 1 / math.sqrt(self._weights[code])

    def at_worst(self, code: str) -> float:
        """An upper confidence bound, so that a candidate with few timings counts as slower."""
        return self.seconds[code] * math.exp(_SURE * self.error(code))

    def at_best(self, code: str) -> float:
        return self.seconds[code] * math.exp(-self.error(code))

    def has_outrun(self, code: str, other: str) -> bool:
        """Whether the races that both ran show, beyond chance, that the first is faster."""
        races = [h for h in self._heats if h.is_race and code in h.seconds and other in h.seconds]
        lead = sum(_weight(h) * math.log(h.seconds[other] / h.seconds[code]) for h in races)
        return lead > _SURE * math.sqrt(2 * sum(map(_weight, races)))

    def is_surely_faster(self, code: str, other: str) -> bool:
        """It must also have won in each of several processes, since memory may favour either."""
        races = [h for h in self._heats if h.is_race and code in h.seconds and other in h.seconds]
        always = all(h.seconds[code] * _MARGIN < h.seconds[other] for h in races)
        return len(races) >= FEWEST_RACES and always and self.has_outrun(code, other)


def _weight(heat: Heat) -> float:
    return math.hypot(min(heat.error, 1), _PLACEMENT) ** -2
