"""How the tuner reasons about timings, on made-up ones."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from milliner.lowering.scheduling.choices import Knob
from milliner.tuning.forecast import Sample, most_promising
from milliner.tuning.record import Heat
from milliner.tuning.search_space import Neighbourhood, identity
from milliner.tuning.standings import Standings
from milliner.tuning.timing import Rounds


def test_rounds_see_two_percent_through_drift_and_spikes():
    noise, speed = np.random.default_rng(0), [1.0]

    def runner(seconds):
        return lambda: seconds * speed[0] * noise.normal(1, 0.005) * (1 + (noise.random() < 0.1))

    rounds = Rounds([runner(1.02), runner(1)])
    for _ in range(100):
        speed[0] = noise.uniform(1, 1.5)
        rounds.play()
    first, second = rounds.seconds()
    assert first / second == pytest.approx(1.02, abs=0.005)
    assert rounds.error() < 0.003
    assert rounds.first_is_slower()


def test_standings_follow_ratios_and_not_the_machines_speed():
    standings = Standings(
        [
            Heat({"a": 1.0, "b": 0.9}, 0.001, is_race=True),
            Heat({"b": 1.8, "c": 1.7}, 0.001, is_race=False),
            Heat({"c": 1.0, "lucky": 0.95}, 0.1, is_race=False),
        ]
    )
    assert standings.seconds["c"] / standings.seconds["a"] == pytest.approx(0.85, abs=0.002)
    assert sorted("abc", key=standings.at_worst) == ["c", "b", "a"]
    assert standings.at_worst("lucky") > standings.at_worst("c")
    assert standings.has_outrun("b", "a")
    assert not standings.has_outrun("a", "b")
    assert not standings.has_outrun("c", "b")  # The heat that picks a candidate cannot prove it.


def test_a_winner_must_win_in_every_process():
    def is_sure(*times):
        heats = [Heat({"automatic": 1.0, "other": x}, 0.001, is_race=True) for x in times]
        return Standings(heats).is_surely_faster("other", "automatic")

    assert is_sure(0.9, 0.95, 0.97)
    assert not is_sure(0.8, 0.8)
    assert not is_sure(0.8, 0.8, 0.8, 1.02)


def test_the_search_combines_small_gains():
    """Four of eight knobs are one or two steps from their best, among 390,625 settings."""
    sizes, best = (4, 8, 16, 32, 64), dict(zip("abcdefgh", (64, 8, 32, 4, *[16] * 4), strict=True))

    def trace(choices):
        values = dict.fromkeys(best, 16) | choices
        knobs = {name: Knob(value, sizes) for name, value in values.items()}
        return SimpleNamespace(choices=choices, values=values, knobs=knobs)

    def seconds(values):
        return 1 + 0.02 * sum(abs(math.log2(values[name] / best[name])) for name in best)

    space, noise, tried, choices = Neighbourhood("k", trace), np.random.default_rng(0), {}, {}
    for _ in range(50):
        values = trace(choices).values
        tried[identity(choices)] = Sample(values, seconds(values) * noise.normal(1, 0.004), 0.004)
        leaders = [dict(each) for each in sorted(tried, key=lambda each: tried[each].seconds)[:2]]
        choices = most_promising(space.offers(leaders, set(tried)), [*tried.values()]).choices
    assert seconds(trace(leaders[0]).values) <= 1.02
