"""Index arithmetic and what isl concludes from it, against plain enumeration."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index, dense_strides, dot, unflatten

SEEDED = settings(derandomize=True, max_examples=150, deadline=None)
RANGES = {"a": range(-3, 5), "b": range(8), "c": range(3)}
POINTS = [dict(zip(RANGES, each, strict=True)) for each in itertools.product(*RANGES.values())]
FACTS = Facts(
    condition
    for name, values in RANGES.items()
    for condition in (Index.variable(name) - values[0], values[-1] - Index.variable(name))
)

# Each expression is a function, so that it can run on indices and on integers alike.
EXPRESSIONS = st.recursive(
    st.sampled_from(list(RANGES)).map(lambda name: lambda at: at[name]),
    lambda inner: st.one_of(
        st.builds(lambda f, g: lambda at: f(at) + g(at), inner, inner),
        st.builds(
            lambda f, n, m: lambda at: f(at) * n + m, inner, st.integers(-8, 24), st.integers(-9, 9)
        ),
        st.builds(lambda f, n: lambda at: f(at) // n, inner, st.integers(1, 16)),
        st.builds(lambda f, n: lambda at: f(at) % n, inner, st.integers(1, 16)),
    ),
    max_leaves=5,
)


@SEEDED
@given(EXPRESSIONS)
def test_forms_and_ranges_agree_with_integers(expression):
    index = expression({name: Index.variable(name) for name in RANGES})
    values = [expression(point) for point in POINTS]
    for form in index, FACTS.simplify(index):
        assert [form.evaluate(point.get) for point in POINTS] == values
    assert index.substitute(POINTS[7]) == Index(values[7])
    assert FACTS.range(index) == (min(values), max(values))


@SEEDED
@given(st.lists(st.integers(1, 6), min_size=1, max_size=4).filter(lambda shape: max(shape) > 1))
def test_flattening_undoes_unflattening_without_any_division(shape):
    position = Index.variable("position")
    assert dot(unflatten(position, shape), dense_strides(shape)) == position


def test_a_product_of_indices_is_refused():
    with pytest.raises(TypeError, match="linear"):
        Index.variable("i") * Index.variable("j")
