"""Formulas over open sizes, against Python's own integers."""

import operator
import random

import numpy as np
import pytest

from milliner.dialects.analysis import size as sizes
from milliner.dialects.errors import InputError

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
