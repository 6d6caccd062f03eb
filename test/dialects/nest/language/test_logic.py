import re
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.loop_language import (
    Matmul,
    compiled,
    like,
    numbers,
    traced,
)

import milliner as acc
from milliner import Nest

SCRIPT = """
A = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(6,))
nest = acc.Nest(shape=(6,))
i = nest.get_indices()
weights = [1, 2, 3]

def weighted():
    return sum(w * A[i] for w in weights)

@nest.iteration_logic
def _():
    A[i] = weighted() + late

args = [A]
A = i = weighted = None
late = 100
"""


def test_globals_are_captured_at_decoration_but_numbers_late():
    exec(SCRIPT, script := {"acc": acc, "__name__": "script"})
    compiled(script["nest"], script["args"])(a := numbers(6))
    assert_array_equal(a, 6 * numbers(6) + 100)
    assert script["A"] is script["i"] is None


def test_closure_variables_are_captured_in_each_round_of_a_loop():
    data = [numbers(n) for n in (3, 4, 5)]
    arrays, schedules = [like(each) for each in data], []
    for A in arrays:
        nest = Nest(A.shape)
        (i,) = nest.get_indices()

        @nest.iteration_logic
        def _():
            A[i] += 1  # noqa: B023

        schedules.append(nest.create_schedule())
    compiled(acc.fuse(schedules), arrays)(*data)
    for each in data:
        assert_array_equal(each, numbers(len(each)) + 1)


@pytest.mark.parametrize("values", [(0, 1, 2), ([0], [1], [2]), tuple(np.arange(3)[:, None])])
def test_a_variable_that_has_changed_is_read_late_with_a_warning(values):
    A, nests = like(a := np.zeros(3, np.float32)), []
    for t in values:
        nests.append(nest := Nest((1,)))
        nest.iteration_logic(lambda: A[np.sum(t)].set(A[np.sum(t)] + 1))  # noqa: B023
    with pytest.warns(acc.ScheduleWarning, match=r"t was .*[01].* now, as .*2.*`t=t`") as caught:
        compiled(acc.fuse(nest.create_schedule() for nest in nests), [A])(a)
    assert_array_equal(a, [0, 0, 3])
    assert len(caught) == 2 and caught[0].filename == __file__


def test_variables_that_mean_the_same_draw_no_warning(recwarn):
    A, nest, count, sizes, t = like(numbers(4)), Nest((1,)), 0, [1, 2], 1

    @nest.iteration_logic
    def _(t=t):
        nonlocal count
        count += 1
        A[t] = sum(sizes)

    sizes, t = [1, 2], 2
    for _ in range(2):
        acc.Package().add(nest, [A])
    assert count == 2 and not recwarn


def test_bodies_run_in_order_and_reach_objects_by_any_route():
    held = types.SimpleNamespace(A=like(a := numbers(4)))
    nest = Nest((4,))
    by_name = {"i": nest.get_indices()[0]}

    @acc.logic_function
    def double():
        held.A[by_name["i"]] *= 2

    assert nest.iteration_logic(double) is None
    nest.iteration_logic()(lambda: (held.A[by_name["i"]].set(held.A[by_name["i"]] + 1), double()))
    assert nest.get_shape() == [4] and nest.get_logic()[0] is double
    compiled(nest, [held.A])(a)
    assert_array_equal(a, (numbers(4) * 2 + 1) * 2)


def test_logic_is_traced_once_in_add_and_its_errors_pass_unchanged():
    calls = []
    traced(calls.append)
    assert len(calls) == 1
    with pytest.raises(KeyError):
        traced(lambda i: {}["missing"])


def test_an_index_of_another_nest_is_refused():
    A, (other,) = like(numbers(4)), Nest((4,)).get_indices()
    with pytest.raises(ValueError, match="does not come from get_indices"):
        traced(lambda i: A[other], A)


def test_every_op_has_a_line_of_the_user():
    matmul = Matmul()
    plan = matmul.schedule.create_plan()
    plan.vectorize(matmul.schedule.split(matmul.indices[1], 8))
    plan.cache(matmul.B, level=2)
    text = acc.Package().add(plan, matmul.args).program.text(locations=True)
    files = set(re.findall(r'loc\(".*?([^/"]+)":', text))
    assert files == {"test_logic.py", "loop_language.py"}
    assert text.count("loc(unknown)") == 1  # The module.
