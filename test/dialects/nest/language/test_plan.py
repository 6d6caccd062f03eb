import re
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.loop_language import (
    Matmul,
    built,
    compiled,
    like,
    nest_of,
    numbers,
)

import milliner as acc
from milliner import Array, Nest, Role, ScalarType


def tiled(**options):
    matmul = Matmul(**options)
    i, j, k = matmul.indices
    ii, jj, kk = matmul.schedule.tile({i: 6, j: 16, k: 4})
    matmul.schedule.reorder(j, k, i, kk, ii, jj)
    return matmul, matmul.schedule.get_indices()


@pytest.mark.parametrize("target", [{}, {"vector_bytes": 64, "vector_registers": 32}])
def test_the_usual_matmul(target):
    matmul, (j, _, i, kk, ii, jj) = tiled(m=29, n=37, k=23)
    plan = matmul.schedule.create_plan(acc.Target(**target))
    plan.cache(matmul.B, i)
    plan.cache(matmul.C, kk)
    plan.kernelize(unroll_indices=(ii,), vectorize_indices=jj)
    plan.parallelize(j, policy="dynamic")
    matmul.check(plan)
    assert [line.strip() for line in str(plan).splitlines() if "#" in line or "with" in line] == [
        "for j in range(3):  # parallel",
        "with cache(B):",
        "with cache(C):",
        "for ii in range(min(29 - 6 * i, 6)):  # unrolled",
        "for jj in range(min(37 - 16 * j, 16)):  # vectorized",
    ]


def test_a_plan_follows_its_schedule():
    matmul = Matmul()
    plan = matmul.schedule.create_plan()
    plan.kernelize(matmul.indices[2])
    matmul.schedule.split(matmul.indices[2], 4)
    assert "for k in range(3):  # unrolled" in str(plan)
    matmul.check(plan)


@pytest.mark.parametrize("request_name", ["parallelize", "vectorize"])
def test_a_request_that_would_change_the_result_is_dropped(request_name):
    A = like(a := numbers(40))
    nest = nest_of((39,), lambda i: A[i + 1].set(A[i + 1] + A[i]))
    getattr(plan := nest.create_plan(), request_name)(nest.get_indices())
    with pytest.warns(acc.ScheduleWarning, match="write to A") as caught:
        compiled(plan, [A])(a)
    assert caught[0].filename == __file__
    assert_array_equal(a, numbers(40).cumsum())


def test_threads_are_limited_by_the_user_and_by_a_named_target():
    def limit(target, **options):
        plan = (nest := Nest((64,))).create_plan(target)
        plan.parallelize(nest.get_indices(), **options)
        found = re.search(r"max_threads = (\d+)", acc.Package().add(plan, []).program.text())
        return found and int(found[1])

    named = acc.Target("Intel 6700")
    assert [limit(None), limit(None, max_threads=99)] == [None, 99]
    assert [limit(named), limit(named, max_threads=3), limit(named, max_threads=99)] == [8, 3, 8]
    with pytest.raises(ValueError, match="max_threads"):
        limit(None, max_threads=0)


def test_an_unroll_past_the_limit_is_refused():
    A = like(numbers(4))
    plan = (nest := nest_of((10**6,), lambda i: A[0].set(A[1]))).create_plan()
    plan.unroll(nest.get_indices())
    with pytest.raises(ValueError, match=r"test_plan.py:\d+: .*the limit is"):
        compiled(plan, [A])


def test_what_a_cache_exposes():
    matmul, (_, k, i, kk, ii, _) = tiled()
    plan = matmul.schedule.create_plan()
    outer = plan.cache(matmul.A, i, trigger_index=k, layout=Array.Layout.LAST_MAJOR)
    inner, budget = plan.cache(outer, level=2), plan.cache(matmul.B, max_elements=64)
    assert (outer.target, outer.level, outer.trigger_level) == (matmul.A, 4, 5)
    assert (inner.target, inner.index, inner.layout) == (outer, ii, Array.Layout.LAST_MAJOR)
    assert (budget.index, budget.max_elements, budget.element_type) == (
        None,
        64,
        ScalarType.float32,
    )
    plan.cache(matmul.C, kk, layout=(1, 6), thrifty=True, element_type=ScalarType.float64)
    matmul.check(plan)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda p, m, o: p.cache(m.A),
        lambda p, m, o: p.cache(m.A, o[1], level=2),
        lambda p, m, o: p.cache(m.A, level=0),
        lambda p, m, o: p.cache(m.A, level=7),
        lambda p, m, o: p.cache(m.A, max_elements=0),
        lambda p, m, o: p.cache(m.A, level=3, trigger_level=2),
        lambda p, m, o: p.cache(m.A, level=2, trigger_index=o[0]),
        lambda p, m, o: p.cache(m.A, o[2], trigger_level=6),
        lambda p, m, o: p.cache(m.C, level=2, trigger_level=3),
        lambda p, m, o: p.cache(m.C, level=2, double_buffer=True),
        lambda p, m, o: p.cache(m.A, level=2, double_buffer_location=p.target.MemorySpace.PRIVATE),
        lambda p, m, o: p.cache(m.A, level=2, location=p.target.MemorySpace.GLOBAL),
        lambda p, m, o: p.cache(m.A, level=2, strategy=acc.CacheStrategy.BLOCKED),
        lambda p, m, o: p.cache(m.A, level=2, layout=(1,)),
        lambda p, m, o: p.cache(p.cache(m.A, level=2), level=2),
        lambda p, m, o: p.cache(p.cache(m.A, level=3), level=2, trigger_level=4),
        lambda p, m, o: p.cache(p.cache(m.A, level=3), max_elements=4),
        lambda p, m, o: p.cache(p.cache(m.A, max_elements=4), max_elements=4),
        lambda p, m, o: p.parallelize((o[1], o[0])),
        lambda p, m, o: p.parallelize((o[0], o[2])),
        lambda p, m, o: p.kernelize(o[-2:], o[-1]),
        lambda p, m, o: p.pack_and_embed_buffer(m.A, "wrapper"),
    ],
)
def test_misuse(misuse):
    matmul, order = tiled()
    with pytest.raises(ValueError):
        misuse(matmul.schedule.create_plan(), matmul, order)


def test_a_cache_never_narrows():
    matmul, order = tiled(dtype=np.int32)
    matmul.a *= 1000
    plan = matmul.schedule.create_plan()
    plan.cache(matmul.A, order[2], element_type=ScalarType.int8)
    with pytest.warns(acc.ScheduleWarning, match="int8 cannot hold"):
        matmul.check(plan)


@pytest.mark.parametrize("in_args", [False, True])
def test_an_embedded_constant(in_args):
    matmul, _ = tiled(constant=True)
    package, plan = acc.Package(), matmul.schedule.create_plan()
    plan.pack_and_embed_buffer(matmul.B, "embedded")
    package.add(plan, (matmul.A, matmul.B, matmul.C) if in_args else matmul.args, "main")
    library = built(package)
    matmul.check_function(library.embedded)
    matmul.check_function((lambda a, c: library.main(a, matmul.b, c)) if in_args else library.main)


def test_packing_at_run_time():
    matmul, _ = tiled()
    package, plan = acc.Package(), matmul.schedule.create_plan()
    plan.emit_runtime_init_pack(matmul.B, "pack_b", "size_of_b")
    package.add(plan, matmul.args, "main")
    library = built(package)
    packed = np.zeros(library.size_of_b(), np.float32)
    library.pack_b(matmul.b, packed)
    matmul.check_function(lambda a, _, c: library.main(a, packed, c))


def test_tile_scratch_does_not_grow_the_stack():
    A, trips = like(a := np.zeros(64, np.float32)), 10**6
    nest = nest_of((trips, 32), lambda i, j: A[i % 2 * 32 + j].set(A[i % 2 * 32 + j] + 1))
    (plan := nest.create_plan()).cache(A, level=1)
    function = compiled(plan, [A])
    previous = threading.stack_size(128 * 1024)
    try:
        (thread := threading.Thread(target=function, args=[a])).start()
    finally:
        threading.stack_size(previous)
    thread.join()
    assert_array_equal(a, trips // 2)


def test_gpus_are_refused():
    nest = Nest((4, 4, 4))
    with pytest.raises(NotImplementedError, match="GPU"):
        nest.create_plan(acc.Target("NVidia V100"))
    with pytest.raises(NotImplementedError, match="GPU"):
        nest.create_plan().bind({})
    with pytest.raises(NotImplementedError, match="GPU"):
        nest.create_plan().tensorize(nest.get_indices(), acc.MMAShape.M16xN16xK4_B1)


def test_a_cache_filled_outside_a_parallel_loop_lasts_through_it():
    matmul = Matmul()
    plan = matmul.schedule.create_plan()
    plan.parallelize(matmul.indices[1])
    plan.cache(matmul.A, matmul.indices[1])
    matmul.check(plan)


def test_many_small_caches_in_like_branches():
    """Merging those branches once gave LLVM lifetime markers that it could not accept."""
    a, most = numbers(3, 7, dtype=np.int32), np.int32([-99])
    A, Most = like(a, Role.INPUT, layout=Array.Layout.LAST_MAJOR), like(most)
    nest = nest_of((3, 7), lambda i, j: Most[0].set(acc.max(Most[0], A[i, j])))
    schedule, j = nest.create_schedule(), nest.get_indices()[1]
    schedule.pad(j, 2)
    inner, middle = schedule.split(j, 2), schedule.split(j, 3)
    plan = schedule.create_plan()
    plan.vectorize(inner)
    outer = plan.cache(A, middle, layout=Array.Layout.FIRST_MAJOR, thrifty=True)
    plan.cache(outer, inner, thrifty=True, double_buffer=True)
    compiled(plan, [A, Most])(np.asfortranarray(a), most)
    assert most[0] == a.max()


def test_a_warning_names_the_array_of_a_cache():
    A = like(numbers(9, 9), name="grid")
    nest = nest_of((9, 8), lambda i, j: A[i, j + 1].set(A[i, j]))
    plan, (_, j) = nest.create_plan(), nest.get_indices()
    plan.cache(A, j)
    plan.vectorize(j)
    with pytest.warns(acc.ScheduleWarning, match="the write to the cache of grid"):
        compiled(plan, [A])
