"""A quick run of the fuzzer in `support/fuzz_graphs.py`."""

import pytest
from support.fuzz_graphs import check


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_near_misses_keep_their_results(first):
    for seed in range(first, first + 50):
        check(seed, compile=seed == first)
