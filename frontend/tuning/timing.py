"""Timing on a noisy machine: short runs are interleaved, and compared within each round."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TURN_SECONDS = 0.001
_SETTLED_SECONDS = 0.01  # A longer call needs no warm-up.
_BEYOND_NOISE = 3
_RESOLUTION = 1e-9
_USUAL_SPREAD = 0.03  # What to expect of a turn until there are enough to tell.
_MEDIAN_ERROR = 1.86  # The standard error of a median, in median deviations over root n.


class Rounds:
    """Each runner makes one call and returns its seconds, as a number or an array of them."""

    def __init__(self, runners: Sequence[Callable[[], Any]]) -> None:
        self._runners = runners
        self._logs: list[NDArray[np.float64]] = []  # By round, then by runner.
        self._shuffler = np.random.default_rng()
        self._start = perf_counter()

    def __len__(self) -> int:
        return len(self._logs)

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._start

    def play(self) -> None:
        """One more turn for each, in an order that favours none."""
        order = self._shuffler.permutation(len(self._runners))
        turns = {int(number): _turn(self._runners[number]) for number in order}
        seconds = np.array([turns[number] for number in sorted(turns)])
        self._logs.append(np.log(np.maximum(seconds, _RESOLUTION)))

    def seconds(self) -> NDArray[np.float64]:
        """For each runner, with what slowed a whole round taken out."""
        logs = np.array(self._logs)
        levels = np.median(logs - np.median(logs, axis=0), axis=1, keepdims=True)
        typical: NDArray[np.float64] = np.median(logs - levels, axis=0) + np.median(levels, axis=0)
        return np.exp(typical)

    def error(self) -> float:
        """The standard error of each of those, as a share of it."""
        logs, count = np.array(self._logs), len(self)
        gaps = (logs - np.roll(logs, 1, axis=1)) / math.sqrt(2) if logs.shape[1] > 1 else logs
        deviation = float(np.median(abs(gaps - np.median(gaps, axis=0))))
        return _MEDIAN_ERROR * (deviation + _USUAL_SPREAD / count) / math.sqrt(count)

    def first_is_slower(self) -> bool:
        """Whether more rounds could hardly put the first runner ahead of the second."""
        first, second = self.seconds()
        margin = 0.005 + 4 * self.error() if len(self) > 1 else math.log(_BEYOND_NOISE)
        return bool(math.log(first / second) > margin)


def _turn(runner: Callable[[], Any]) -> Any:
    first = runner()  # Wakes the threads and refills the caches.
    if np.sum(first) > _SETTLED_SECONDS:
        return first
    stop = perf_counter() + _TURN_SECONDS
    times = [runner()]
    while perf_counter() < stop:
        times.append(runner())
    return np.median(times, axis=0)
