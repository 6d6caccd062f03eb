import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.guarded import Guarded
from support.loop_language import (
    compiled,
    like,
    nest_of,
    numbers,
    traced,
)

import milliner as acc
from milliner import If
from milliner._lang_python._lang import _If


@pytest.mark.parametrize("vectorize", [False, True])
def test_a_chain_of_branches(vectorize):
    """The second condition reads memory that only the first keeps within bounds."""
    source = Guarded(numbers(11))
    A, B = like(source.array), like(b := np.zeros(16, np.float32))

    def logic(i):
        def put(value):
            return lambda: B[i].set(value)

        _If(i >= 11, put(1)).ElseIf(A[i] > 0, put(2)).ElseIf(i % 2 == 0, put(3)).Else(put(4))

    plan = (nest := nest_of((16,), logic)).create_plan()
    if vectorize:
        plan.vectorize(nest.get_indices())
    compiled(plan, [A, B])(source.array, b)
    expected = np.where(source.array > 0, 2, 3 + np.arange(11) % 2)
    assert_array_equal(b, [*expected, *[1] * 5])


def test_conditions_known_while_tracing_trace_one_branch():
    taken = []

    def logic(i):
        If(False, lambda: taken.append(1)).ElseIf(1, lambda: taken.append(2)).Else(pytest.fail)

    traced(logic)
    assert taken == [2]


def test_for_range_is_pythons_range():
    bounds = start, stop, step = acc.create_dimensions()
    A = like(np.zeros((3, 12), np.int32))

    def logic(_):
        for row, each in enumerate([(1, stop, 3), (stop, 0, -4), bounds]):
            acc.ForRange(*each, lambda k, row=row: A[row, k].set(A[row, k] + 1))

    function = compiled(nest_of((1,), logic), [start, stop, step, A])
    for first, end, stride in [(0, 11, 2), (9, 2, -3), (5, 5, 4), (7, 3, 2), (3, 7, -9), (0, 9, 0)]:
        expected = np.zeros((3, 12), np.int32)
        expected[0, 1:end:3] = expected[1, end:0:-4] = 1
        if stride:
            expected[2, first:end:stride] = 1
        function(first, end, stride, a := np.zeros_like(expected))
        assert_array_equal(a, expected)


@pytest.mark.parametrize(
    "logic",
    [lambda i: 1 if i < 2 else 0, lambda i: i < 2 and i > 0, lambda i: not i, lambda i: max(i, 1)],
)
def test_python_cannot_branch_on_a_traced_value(logic):
    with pytest.raises(TypeError, match=r"test_control.py:\d+: .*If, where, logical_and"):
        traced(logic)


def test_python_cannot_count_to_a_traced_value():
    with pytest.raises(TypeError, match="ForRange"):
        traced(lambda i: range(i))


def test_a_value_cannot_leave_its_branch_or_function():
    A, kept = like(numbers(4)), []

    def logic(i):
        If(i > 0, lambda: kept.append(A[i]))
        A[0] = kept[0]

    with pytest.raises(RuntimeError, match="branch or loop that has ended"):
        traced(logic, A)
    with pytest.raises(RuntimeError, match="another function"):
        traced(lambda i: A[i].set(kept[0]), A)


def test_else_must_follow_its_if():
    A = like(numbers(4))

    def logic(i):
        branch = If(i > 0, lambda: None)
        A[i] = 0
        branch.Else(lambda: None)

    with pytest.raises(RuntimeError, match="directly follow"):
        traced(logic, A)
