"""A call reads each formula as the compiler wrote it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milliner import InputError
from milliner.dialects import size
from milliner.package.formula import spelled, symbols_in, value_of

NAMES = ["n", "min", "class", "a b[1:2:3]", "it's \"\\", "café", "0"]
SIZES = st.recursive(
    st.integers(-9, 9)
    | st.sampled_from(
        [size.named(x, n - 3, None if n % 2 else 50, 7) for n, x in enumerate(NAMES)]
    ),
    lambda inner: st.builds(
        lambda function, a, b: function(a, b),
        st.sampled_from(
            [
                *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b),
                *(lambda a, b: a // b if b != 0 else a, size.minimum, size.maximum),
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(SIZES, st.lists(st.integers(0, 9), min_size=len(NAMES), max_size=len(NAMES)))
def test_it_agrees_with_the_compiler(formula, numbers):
    text, values = size.to_text(formula), dict(zip(NAMES, numbers, strict=True))
    assert value_of(text, values) == size.evaluate(formula, lambda symbol: values[symbol.name])
    assert spelled(text) == repr(formula)
    assert symbols_in(text) == [(x.name, x.low, x.high) for x in size.symbols_in(formula)]


@pytest.mark.parametrize("text", ["n **", "n ** 2", "exit(1, 2)", "(" * 500])
def test_other_text_is_refused(text):
    with pytest.raises(InputError, match="is not a formula"):
        value_of(text, {"n": 1})
