import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.loop_language import (
    built,
    compiled,
    like,
    nest_of,
    numbers,
)

import milliner as acc
from milliner import Array, Nest, Role


def counting(*shapes):
    """Schedules that each add a different power of ten to their own corner of one array."""
    A = like(a := np.zeros((9, 9), np.int32))
    nests = [
        nest_of(shape, lambda i, j, n=n: A[i, j].set(A[i, j] * 10 + n + 1))
        for n, shape in enumerate(shapes)
    ]
    expected = a.copy()
    for n, (rows, columns) in enumerate(shapes):
        expected[:rows, :columns] = expected[:rows, :columns] * 10 + n + 1

    def check(source):
        compiled(source, [A])(found := a.copy())
        assert_array_equal(found, expected)

    return [nest.create_schedule() for nest in nests], check


def test_indices_of_a_partial_fusion():
    first, second = Nest((4, 5, 6)).create_schedule(), Nest((4, 7, 2, 3)).create_schedule()
    fused = acc.fuse((first, second), partial=2)
    i, j, f, k, m, n = fused.get_indices()
    assert isinstance(fused, acc.FusedSchedule)
    assert (fused.get_fused_indices(), fused.get_unfused_indices()) == ([i, j], [k, m, n])
    assert fused.get_fusing_index() is f
    assert (fused.get_index_range(j), first.get_index_range(first.get_indices()[1])) == (
        (0, 7, 1),
        (0, 5, 1),
    )
    kk = fused.split(k, 2)
    for order in [(i, j, k, f, kk, m, n), (m, i, j, f, k, kk, n)]:
        with pytest.raises(ValueError, match="fusing index"):
            fused.reorder(order)
    with pytest.raises(ValueError, match="not in this schedule"):
        fused.split(first.get_indices()[0], 2)
    with pytest.raises(ValueError, match="4 loops"):
        acc.fuse(first, second)


@pytest.mark.parametrize("partial", [None, 1, 0])
def test_unequal_shapes_and_the_inputs_stay_as_they_were(partial):
    (first, second, third), check = counting((9, 4), (5, 7), (2, 9))
    before = str(first)
    fused = acc.fuse(first, second, third, partial=partial)
    assert str(first) == before
    second.split(second.get_indices()[0], 2)
    check(fused)


def test_tile_by_tile():
    schedules, check = counting((9, 8), (7, 9))
    fused = acc.fuse(schedules)
    i, j, f = fused.get_indices()
    ii, jj = fused.tile({i: 4, j: 4})
    fused.reorder(i, j, f, ii, jj)
    plan = fused.create_plan()
    plan.parallelize((i, j))
    plan.vectorize(jj)
    check(plan)


def test_fusing_a_fusion():
    (first, second, third), check = counting((9, 4), (5, 7), (6, 6))
    check(acc.fuse(acc.fuse(first, second), third, partial=2))


def test_unequal_steps_are_refused():
    schedules, _ = counting((8, 8), (8, 8))
    for schedule, size in zip(schedules, (2, 4), strict=True):
        schedule.split(schedule.get_indices()[0], size)
    with pytest.raises(ValueError, match="steps"):
        acc.fuse(schedules, partial=1)


def test_three_chained_adds_leave_no_output_unwritten():
    A, Out = like(a := numbers(7, 10)), like(out := np.full((7, 10), np.nan, np.float32))
    chain = [A, Array(Role.TEMP, shape=(7, 10)), Array(Role.TEMP, shape=(7, 10)), Out]
    schedules = [
        nest_of(
            (7, 10), lambda i, j, n=n: chain[n + 1][i, j].set(chain[n][i, j] + 1)
        ).create_schedule()
        for n in range(3)
    ]
    schedules[1].split(schedules[1].get_indices()[1], 4)
    compiled(acc.fuse(schedules, partial=1), [A, Out])(a, out)
    assert_array_equal(out, a + 3)


def test_a_fusion_that_changes_the_result_warns_and_builds():
    A, B = like(a := np.zeros(4, np.float32)), like(b := np.zeros(4, np.float32))
    nests = nest_of((4,), lambda i: A[i].set(1)), nest_of((4,), lambda i: B[i].set(A[3 - i]))
    with pytest.warns(acc.ScheduleWarning, match="write to A"):
        compiled(acc.fuse([nest.create_schedule() for nest in nests]), [A, B])(a, b)
    assert_array_equal(b, [0, 0, 1, 1])


def online_softmax(X, Sum):
    """Two nests that are right only when they take turns."""
    Peak, Old = (acc.Array(acc.Role.TEMP, shape=(1,)) for _ in range(2))

    def raise_peak(i):
        Old[0] = Peak[0]
        Peak[0] = acc.max(Peak[0], X[i])

    def add_term(i):
        Sum[0] = Sum[0] * acc.exp(Old[0] - Peak[0]) + acc.exp(X[i] - Peak[0])

    return acc.fuse(nest_of(X.shape, each).create_schedule() for each in (raise_peak, add_term))


def test_an_order_can_be_accepted(capfd):
    X, Sum = like(x := np.float32([1, 3, 2, 5, 9])), like(total := np.zeros(1, np.float32))
    schedule, package = online_softmax(X, Sum), acc.Package()
    with pytest.warns(acc.ScheduleWarning, match=r"call accept_order\(\)"):
        compiled(schedule, [X, Sum])
    schedule.accept_order()
    assert "schedule.accept_order()" in schedule.create_plan().to_python()
    package.add(schedule, [X, Sum], "f")
    built(package, mode=acc.Package.Mode.DEBUG).f(x, total)
    np.testing.assert_allclose(total, np.exp(x - 9).sum(), rtol=1e-6)
    assert capfd.readouterr().err == ""

    reader = nest_of((5,), lambda i: X[i].set(X[i] / Sum[0])).create_schedule()
    with pytest.warns(acc.ScheduleWarning, match="changes the result"):
        compiled(acc.fuse(schedule, reader, partial=1), [X, Sum])
