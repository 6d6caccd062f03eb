"""Formulas over open sizes, against Python's own integers."""

import operator
import random

import numpy as np
import pytest

from milliner.dialects import size as sizes
from milliner.dialects.errors import InputError, UnsupportedError

N, M = sizes.named("n"), sizes.named("past + 1", 1, 9)
FUNCTIONS = [
    *((each, each) for each in (operator.add, operator.sub, operator.mul)),
    *((each, each) for each in (operator.floordiv, operator.mod)),
    (sizes.minimum, min),
    (sizes.maximum, max),
]


def drawn(choose, values, depth):
    if not depth or choose.random() < 0.2:
        number = choose.randint(-3, 8)
        return choose.choice([(N, values["n"]), (M, values["past + 1"]), (number, number)])
    (a, x), (b, y) = drawn(choose, values, depth - 1), drawn(choose, values, depth - 1)
    formula, exact = choose.choice(FUNCTIONS if y else FUNCTIONS[:3])
    return formula(a, b), exact(x, y)


def test_formulas_keep_their_values_their_bounds_and_their_text():
    choose = random.Random(0)
    for _ in range(600):
        values = {"n": choose.randint(0, 20), "past + 1": choose.randint(1, 9)}
        size, value = drawn(choose, values, 3)
        assert sizes.evaluate(size, lambda symbol, at=values: at[symbol.name]) == value
        low, high = sizes.bounds(size)
        assert low <= value <= high
        assert sizes.from_text(sizes.to_text(size)) == size


def test_equal_formulas_are_equal():
    assert (N + 2) * (M + 2) * 6 // (M + 2) == 6 * N + 12
    assert ((N + 1) // 2 + 1) // 2 == (N + 3) // 4
    assert sizes.minimum(sizes.minimum(N, 512), N) == sizes.minimum(512, N)
    assert np.int64(3) * N - N * 3 == 0


def test_a_comparison_is_true_false_or_refused():
    assert N // 2 <= N and not M > 9 and M
    for question in (lambda: N < M), (lambda: bool(N)), (lambda: range(N)):
        with pytest.raises(sizes.UndecidedError, match="until the call"):
            question()


@pytest.mark.parametrize("text", ["n ** 2", "open('x')", "n[m:]", "", "(" * 999])
def test_other_text_is_refused(text):
    with pytest.raises(InputError, match="not a formula"):
        sizes.from_text(text)


def test_bounds_hold_where_a_condition_does():
    choose = random.Random(1)
    for _ in range(150):
        values = {"n": choose.randint(0, 3), "past + 1": choose.randint(1, 3)}
        (size, value), (given, least) = drawn(choose, values, 4), drawn(choose, values, 2)
        low, high = sizes.bounds(size, given - least)
        assert low <= value <= high


def test_a_chain_of_clamps_stays_short():
    size = N
    for _ in range(100):
        size = sizes.maximum(size - 1, 0)
    assert size == sizes.maximum(N - 100, 0)


def test_a_vast_formula_is_refused():
    size = N
    with pytest.raises(UnsupportedError, match="past the limit of 2000 terms"):
        for _ in range(100):
            size = size * size
