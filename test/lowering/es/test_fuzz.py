"""Quick runs of the fuzzers in `support/fuzz_graphs.py`, `fuzz_sizes.py` and `fuzz_products.py`."""

from collections import Counter

import pytest
from support import fuzz_products, fuzz_sizes
from support.fuzz_graphs import check


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_near_misses_keep_their_results(first):
    for seed in range(first, first + 50):
        check(seed, compile=seed == first)


def test_open_sizes_give_what_fixed_ones_do():
    outcomes = sum((fuzz_sizes.check(seed, compile=seed == 4) for seed in range(24)), Counter())
    assert outcomes["computed"] > outcomes["refused"] > 0


def test_quantised_products_are_exact():
    made = sum((fuzz_products.check(seed, compile=seed < 3) for seed in range(100)), Counter())
    assert set(made) == set(fuzz_products.MADE)
