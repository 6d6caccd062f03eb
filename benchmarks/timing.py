"""Timing that holds up on a noisy machine: the contenders take turns, and medians count."""

import statistics
import time
from collections.abc import Callable, Mapping

_TURN_SECONDS = 0.05
_PAUSE_SECONDS = 0.02  # Long enough for the last contender's workers to stop spinning.


def race(contenders: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """The median seconds a call of each contender, after about `seconds` each and five turns."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    deadline, turns = time.perf_counter() + seconds * len(contenders), 0
    while turns < 5 or time.perf_counter() < deadline:
        turns += 1
        for name, call in contenders.items():
            time.sleep(_PAUSE_SECONDS)
            times[name] += _turn(call)
    return {name: statistics.median(each) for name, each in times.items()}


def _turn(call: Callable[[], object]) -> list[float]:
    call()  # Wakes the threads and refills the caches.
    times: list[float] = []
    stop = time.perf_counter() + _TURN_SECONDS
    while (start := time.perf_counter()) < stop or len(times) < 2:
        call()
        times.append(time.perf_counter() - start)
    return times
