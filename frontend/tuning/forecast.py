"""Which candidate to try next: a Gaussian process predicts its time from similar ones.

Each knob has an effect of its own, near values have similar effects, and knobs interact a little.
So gains that were found one at a time get combined, and a bad direction is not followed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliner.tuning.record import Choices
from milliner.tuning.search_space import Offer

_SCALE = 0.05  # Losses are in this unit, and compressed above it: all bad candidates are alike.
_WORST = 3.0
_OWN, _JOINT, _NOISE = 0.25, 0.25, 0.02  # Variances: a knob's effect, interactions, the rest.
_CAUTION = 0.3  # Most changes to a good schedule make it worse.
_MOST_SAMPLES = 500


class Sample(NamedTuple):
    values: Choices
    seconds: float  # Infinite for a failure.
    error: float


def most_promising(offers: Sequence[Offer], samples: Sequence[Sample]) -> Offer:
    """A random weight on exploration makes concurrent tasks try different candidates."""
    exploration = np.random.default_rng([len(offers), len(samples)]).uniform(0.5, 1.5, len(offers))
    samples = sorted(samples, key=lambda each: each.seconds)[:_MOST_SAMPLES]
    mean, deviation = np.zeros(len(offers)), np.ones(len(offers))
    if samples and samples[0].seconds < math.inf:
        mean, deviation = _predict([each.values for each in offers], samples)
    boldness = np.array([each.boldness for each in offers])
    return offers[int(np.argmin(mean - exploration * deviation + _CAUTION * boldness))]


def _predict(
    points: Sequence[Choices], samples: Sequence[Sample]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    seconds, errors = np.array([each[1:] for each in samples]).T
    excess = np.log(seconds / seconds.min()) / _SCALE
    losses = np.minimum(np.arcsinh(excess), _WORST)
    noise = _NOISE + (errors / _SCALE) ** 2 / (1 + excess**2)
    covariance = _covariance([*(each.values for each in samples), *points], len(samples))
    among, across = covariance[: len(samples)], covariance[len(samples) :]
    weights = np.linalg.solve(among + np.diag(noise), across.T).T
    variance = among[0, 0] - (weights * across).sum(axis=1)
    return losses.mean() + weights @ (losses - losses.mean()), np.sqrt(np.maximum(variance, 0))


def _covariance(points: Sequence[Choices], count: int) -> NDArray[np.float64]:
    """Of each point with each of the first `count`."""
    own, joint = np.zeros((len(points), count)), np.ones((len(points), count))
    for name in {name for point in points for name in point}:
        values = [point.get(name) for point in points]
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        at = np.array([places[value] for value in values])
        likeness = np.array([[_likeness(a, b) for b in places] for a in places])[at][:, at[:count]]
        own += likeness
        joint *= (1 + likeness) / 2
    return _OWN * own + _JOINT * joint


def _likeness(first: int | str | None, second: int | str | None) -> float:
    if first == second:
        return 1
    if isinstance(first, int) and isinstance(second, int) and min(first, second) > 0:
        return 0.8 * math.sqrt(min(first, second) / max(first, second))
    return 0
