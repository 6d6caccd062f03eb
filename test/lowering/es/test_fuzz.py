"""Quick runs of the fuzzers in `support/fuzz_graphs.py` and `fuzz_sizes.py`."""

from collections import Counter

import pytest
from support import fuzz_sizes
from support.fuzz_graphs import check


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_near_misses_keep_their_results(first):
    for seed in range(first, first + 50):
        check(seed, compile=seed == first)


def test_open_sizes_give_what_fixed_ones_do():
    outcomes = sum((fuzz_sizes.check(seed, compile=seed == 4) for seed in range(24)), Counter())
    assert outcomes["computed"] > outcomes["refused"] > 0
