import numpy as np
import pytest
from support.loop_language import built, like, nest_of

import milliner as acc
from milliner import Array, Role, ScalarType

pytestmark = pytest.mark.filterwarnings("error::milliner.ScheduleWarning")


def test_sums_extremes_and_histograms_at_any_size_and_thread_count():
    N = acc.Dimension("N")
    A, S = Array(Role.INPUT, shape=(N,)), Array(Role.INPUT_OUTPUT, shape=(1,))
    top, counts = like(np.zeros(1, np.float32)), like(np.zeros(16, np.int64))

    def logic(i):
        S[0] -= A[i]
        top[0] = acc.max(top[0], A[i])
        counts[acc.cast(A[i] * 16, ScalarType.int32)] += 1

    plan = (nest := nest_of((N,), logic)).create_plan()
    plan.parallelize(nest.get_indices(), policy="dynamic")
    plan.vectorize(nest.get_indices())
    package = acc.Package()
    name = package.add(plan, (N, A, S, top, counts)).name
    library = built(package)
    for size in 0, 1, 37, 4099, 300_001:
        a, seen = np.random.default_rng(size).random(size, np.float32), set()
        for threads in 1, 3, 3, 5:
            library.set_num_threads(threads)
            total, peak, found = (
                np.ones(1, np.float32),
                np.full(1, -2, np.float32),
                np.ones(16, int),
            )
            library[name](a, total, peak, found)
            seen.add(total[0])
            assert peak[0] == a.max(initial=-2)
            np.testing.assert_array_equal(
                found, 1 + np.bincount((a * 16).astype(int), minlength=16)
            )
        assert len(seen) == 1
        assert seen.pop() == pytest.approx(1 - a.sum(dtype=float), rel=1e-5, abs=1e-5)


def test_the_automatic_plan_of_a_histogram_has_threads():
    image = np.random.default_rng(0).integers(0, 256, (301, 2100), np.uint8)
    A, counts = like(image, Role.INPUT), like(found := np.zeros(256, np.int32))

    def logic(i, j):
        counts[A[i, j]] += 1

    plan = acc.autoschedule(nest_of(image.shape, logic), acc.Target(num_threads=3))
    assert "parallelize" in plan.to_python()
    acc.jit(plan, (A, counts))(image, found)
    np.testing.assert_array_equal(found, np.bincount(image.ravel()))


def test_a_run_time_length_may_be_long():
    N = acc.Dimension("N")
    A, S = Array(Role.INPUT, shape=(N,), element_type=int), like(np.zeros(1, np.int64))

    def logic(i):
        S[0] += A[i]

    plan = acc.autoschedule(nest_of((N,), logic), acc.Target(num_threads=3))
    assert "parallelize" in plan.to_python()
    function = acc.jit(plan, (N, A, S))
    for size in 3, 65_537, 1_000_003:
        function(np.arange(size), found := np.zeros(1, np.int64))
        assert found[0] == size * (size - 1) // 2


def test_precise_sums_keep_their_order():
    a = np.random.default_rng(0).random(100_000, np.float32)
    A, S = like(a, Role.INPUT), like(total := np.zeros(1, np.float32))

    def logic(i):
        S[0] += A[i]

    plan = (nest := nest_of(a.shape, logic)).create_plan()
    plan.parallelize(nest.get_indices())
    acc.jit(plan, (A, S), function_opts={"high_precision_fp": True})(a, total)
    assert total[0] == a.cumsum()[-1]
