import numpy as np
import pytest
from support.loop_language import compiled, like, nest_of, numbers

import milliner as acc
from milliner import Array, Role

pytestmark = pytest.mark.filterwarnings("error::milliner.ScheduleWarning")


def clamp(at, size):
    return acc.min(acc.max(at, 0), size - 1)


def test_a_row_of_any_length_on_threads_and_in_vectors():
    N = acc.Dimension("N")
    A, B = Array(Role.INPUT, shape=(N,)), Array(Role.OUTPUT, shape=(N,))
    nest = nest_of((N,), lambda i: B.__setitem__(i, A[clamp(i - 3, N)] - A[clamp(9 - i, N)]))
    plan = nest.create_plan()
    plan.parallelize(nest.get_indices())
    plan.vectorize(nest.get_indices())
    function = compiled(plan, (N, A, B))
    for size in 1, 2, 5, 17, 1500:
        a, i = numbers(size), np.arange(size)
        function(a, found := np.zeros_like(a))
        np.testing.assert_array_equal(
            found, a.take(i - 3, mode="clip") - a.take(9 - i, mode="clip")
        )


def test_a_window_over_register_tiles():
    a, w = numbers(9, 300), numbers(3, 5)
    A, W, B = like(a, Role.INPUT), like(w, Role.INPUT), like(a)

    def logic(i, j, y, x):
        B[i, j] += A[clamp(i + y - 1, 9), clamp(j + x - 2, 300)] * W[y, x]

    plan = acc.autoschedule(nest_of((9, 300, 3, 5), logic), acc.Target(vector_bytes=16))
    compiled(plan, (A, W, B))(a, w, found := np.zeros_like(a))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, [[1], [2]], "edge"), (3, 5))
    np.testing.assert_array_equal(found, (windows * w).sum((2, 3)))
