"""The arguments that candidates run on, and how their results are judged."""

import numpy as np
import pytest

import milliner as acc
from milliner.tuning.examples import examples_for
from milliner.tuning.mismatch import first_mismatch


def test_made_up_integers_suit_the_subscripts_that_they_reach():
    starts = acc.Array(role=acc.Role.INPUT, element_type=int, shape=(21,))
    columns = acc.Array(role=acc.Role.INPUT, element_type=int, shape=(300,))
    x = acc.Array(role=acc.Role.INPUT, shape=(5,))
    y = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(20,))
    nest = acc.Nest((20,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        acc.ForRange(starts[i], starts[i + 1], 1, lambda n: y[i].set(y[i] + acc.log(x[columns[n]])))

    function = acc.Package().add(nest, (starts, columns, x, y))
    examples = examples_for(function.program, function.name, {})
    drawn = {name: each.values(0) for name, each in examples.values.items()}
    assert set(drawn["columns"]) == set(range(5))
    assert (np.diff(drawn["starts"]) >= 0).all()
    assert 0 <= drawn["starts"][0] < drawn["starts"][-1] <= 300
    assert (drawn["x"] > 0).all()
    assert examples.carried == {"y"}


@pytest.mark.parametrize(
    ("found", "wanted", "is_right"),
    [
        ([1.00001, 1e-6], [1.0, 0.0], True),
        ([1.001, 0.0], [1.0, 0.0], False),
        ([np.nan, np.inf], [np.nan, np.inf], True),
        ([np.nan, 1.0], [1.0, 1.0], False),
        ([-np.inf, 1.0], [np.inf, 1.0], False),
        ([np.inf, 2.0], [np.inf, 1.0], False),
        ([10**9 + 1], [10**9], False),
        ([], [], True),
    ],
)
def test_only_rounding_is_forgiven(found, wanted, is_right):
    dtype = np.int64 if np.array(wanted).dtype.kind == "i" else np.float32
    fault = first_mismatch({"y": np.array(found, dtype)}, {"y": np.array(wanted, dtype)}, None)
    assert bool(fault) != is_right
