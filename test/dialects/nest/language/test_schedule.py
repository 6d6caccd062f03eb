import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.guarded import Guarded
from support.loop_language import (
    built,
    compiled,
    like,
    nest_of,
    numbers,
)

import milliner as acc
from milliner import Dimension, Nest, Role, Scalar, ScalarType


def test_split_tile_and_reorder_keep_the_books():
    nest = Nest((10, 12))
    i, j = nest.get_indices()
    schedule = nest.create_schedule()
    ii, jj = schedule.tile({i: 4, j: 8.0})
    assert schedule._indices == schedule.get_indices() == [i, ii, j, jj]
    assert [schedule.get_index_range(each) for each in (i, ii)] == [(0, 10, 4), (0, 4, 1)]
    schedule.reorder(order=(i, j, ii, jj))
    outer = schedule.split(i, 6)
    assert schedule.get_indices() == [i, outer, j, ii, jj]
    assert [schedule.get_index_range(each) for each in (i, outer)] == [(0, 10, 8), (0, 8, 4)]
    assert schedule.is_valid_loop_order((j, i, jj, ii, outer))
    assert not schedule.is_valid_loop_order((jj, j, i, ii, outer))
    assert nest.create_schedule().get_indices() == [i, j]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda s, i, ii, j: s.reorder(i, j),
        lambda s, i, ii, j: s.reorder(ii, i, j),
        lambda s, i, ii, j: s.reorder(i, j, j),
        lambda s, i, ii, j: s.split(j, 0),
        lambda s, i, ii, j: s.split(j, 2.5),
        lambda s, i, ii, j: s.split(Nest((2,)).get_indices(), 2),
        lambda s, i, ii, j: s.tile({i: 2, j: -1}),
        lambda s, i, ii, j: s.pad(j, -1),
        lambda s, i, ii, j: s.skew(j, j),
    ],
)
def test_misuse_leaves_the_schedule_alone(misuse):
    schedule = Nest((8, 8)).create_schedule()
    i, j = schedule.get_indices()
    ii = schedule.split(i, 2)
    with pytest.raises(ValueError):
        misuse(schedule, i, ii, j)
    assert schedule.get_indices() == [i, ii, j]


@pytest.mark.filterwarnings("ignore::milliner.dialects.errors.ScheduleWarning")
@pytest.mark.parametrize(
    ("transform", "position"),
    [
        (lambda s, i, j: s.reorder(j, i), lambda i, j: (j, i)),
        (lambda s, i, j: s.reorder(j, i, s.split(j, 2)), lambda i, j: (j // 2, i, j)),
        (
            lambda s, i, j: (s.pad(j, 2), s.reorder(j, i, s.split(j, 3))),
            lambda i, j: ((j + 2) // 3, i, j),
        ),
        (lambda s, i, j: s.skew(i, j), lambda i, j: (i + j, j)),
        (lambda s, i, j: s.skew(i, j, unroll_loops_smaller_than=3), lambda i, j: (i + j, j)),
    ],
)
def test_points_are_visited_in_the_order_asked_for(transform, position):
    Order, clock = like(order := np.zeros((4, 5), np.int32)), Scalar(ScalarType.int32, Role.TEMP)
    nest = nest_of((4, 5), lambda i, j: (Order[i, j].set(clock), clock.set(clock + 1)))
    transform(schedule := nest.create_schedule(), *nest.get_indices())
    compiled(schedule, [Order])(order)
    points = sorted(np.ndindex(4, 5), key=lambda point: position(*point))
    assert [order[point] for point in points] == list(range(20))


def test_a_reorder_that_changes_the_result_warns_and_builds():
    A = like(a := numbers(4, 4))
    nest = nest_of((3, 3), lambda i, j: A[i + 1, j].set(A[i, j + 1] + 1))
    i, j = nest.get_indices()
    (schedule := nest.create_schedule()).reorder(j, i)
    with pytest.warns(acc.ScheduleWarning, match="A"):
        compiled(schedule, [A])(a)
    expected = numbers(4, 4)
    for j, i in np.ndindex(3, 3):
        expected[i + 1, j] = expected[i, j + 1] + 1
    assert_array_equal(a, expected)


@pytest.mark.parametrize(
    ("size", "first", "second", "which"),
    [(28, 16, 16, 1), (6, 3, 2, 0), (6, 3, 2, 1), (16, 2, 4, 0), (16, 2, 4, 1), (10, 5, 3, 1)],
)
def test_uneven_splits_and_their_caches_touch_each_element_once(size, first, second, which):
    Y = like(np.zeros(size, np.float32))
    nest, package = nest_of((size,), lambda i: Y[i].set(Y[i] + 1)), acc.Package()
    for cached in (False, True):
        schedule = nest.create_schedule()
        loops = [i := nest.get_indices(), schedule.split(i, first)]
        loops.append(schedule.split(loops[which], second))
        schedule.reorder(loops)
        plan = schedule.create_plan()
        if cached:
            plan.cache(plan.cache(Y, loops[1]), loops[2])
            plan.vectorize(loops[2])
        package.add(plan, [Y])
    library = built(package)
    for name in library:
        for flush_with_end in (True, False):
            y = Guarded(numbers(size), flush_with_end=flush_with_end)
            library[name](y.array)
            assert_array_equal(y.array, numbers(size) + 1)
            assert y.is_intact


def test_printing(capsys):
    N = Dimension("N")
    nest = Nest((N, 10))
    i, j = nest.get_indices()
    schedule = nest.create_schedule()
    jj = schedule.split(j, 4)
    schedule.reorder(j, i, jj)
    schedule.print()
    assert capsys.readouterr().out.splitlines() == [
        "for j in range(3):",
        "    for i in range(N):",
        "        for jj in range(min(10 - 4 * j, 4)):",
        "            logic(i=i, j=4 * j + jj)",
    ]
