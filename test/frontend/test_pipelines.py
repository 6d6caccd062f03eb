"""Several nests in one plan. The fuzzer draws many more."""

import numpy as np
import pytest
from support.loop_language import compiled, like, nest_of, numbers

import milliner as acc
from milliner import Array, Role

pytestmark = pytest.mark.filterwarnings("error::milliner.ScheduleWarning")

TARGET = acc.Target(num_threads=3, vector_bytes=16, cache_sizes=[4, 32])


def filling(array, formula):
    return nest_of(array.shape, lambda *at: array.__setitem__(at, formula(*at)))


def edges(height, width):
    """The squares of an image, summed down the columns and then differenced, at clamped rows."""
    A, B = (Array(role, shape=(height, width)) for role in (Role.INPUT, Role.OUTPUT))
    T, U = (Array(Role.TEMP, name, shape=(height, width)) for name in "TU")

    def row(y):
        return acc.min(acc.max(y, 0), height - 1)

    nests = [
        filling(T, lambda y, x: acc.sqrt(A[y, x] ** 4)),
        filling(U, lambda y, x: sum(T[row(y + n), x] for n in range(-2, 3))),
        filling(B, lambda y, x: U[row(y + 4), x] - U[row(y - 1), x] + U[y, x]),
    ]
    return nests, (A, B)


def check_edges(function, height, width):
    a, y = numbers(height, width), np.arange(height)
    u = sum((a * a).take(y + n, 0, mode="clip") for n in range(-2, 3))
    function(a, found := np.zeros_like(a))
    np.testing.assert_array_equal(
        found, u.take(y + 4, 0, mode="clip") - u.take(y - 1, 0, mode="clip") + u
    )


def test_filters_slide_and_their_plan_can_be_pasted():
    H, W = acc.create_dimensions()
    nests, args = edges(H, W)
    plan = acc.autoschedule(nests, TARGET)
    text = plan.to_python()
    assert text.count(".slide(") == 2
    names = dict(zip(["nest", "nest2", "nest3"], nests, strict=True))
    exec(text, names)
    assert str(names["plan"]).count("a ring") == 2
    function = compiled(names["plan"], (H, W, *args))
    for size in (1, 1), (3, 40), (150, 333):
        check_edges(function, *size)


def test_a_debug_build_checks_against_the_whole_nests(tmp_path, capfd):
    (first, second, third), args = edges(21, 19)
    schedule, middle = third.create_schedule(), second.create_schedule()
    y, _ = schedule.get_indices()
    schedule.compute_at(middle, y)
    middle.slide(first, middle.get_indices()[0])
    schedule.split(y, 8)
    package = acc.Package()
    package.add(schedule, args, "edges")
    package.build("p", acc.Package.Format.HAT_DYNAMIC, acc.Package.Mode.DEBUG, output_dir=tmp_path)
    check_edges(acc.load(tmp_path / "p.hat").edges, 21, 19)
    assert not capfd.readouterr().err


def test_attention_is_fused_on_tiles_of_rows():
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 37, 24), np.float32)
    Q, K, V, Y = (like(q, role) for role in (*[Role.INPUT] * 3, Role.OUTPUT))
    S, L = Array(Role.TEMP, shape=(2, 37, 37)), Array(Role.TEMP, shape=(2, 37))
    M = Array(Role.TEMP, shape=q.shape)

    def meet(h, i, j, d):
        S[h, i, j] += Q[h, i, d] * K[h, j, d]

    def weigh(h, i, j):
        S[h, i, j] = weight = acc.exp(S[h, i, j] / 5)
        L[h, i] += weight

    def mix(h, i, j, d):
        M[h, i, d] += S[h, i, j] * V[h, j, d]

    nests = [nest_of((*S.shape, 24), meet), nest_of(S.shape, weigh), nest_of((*S.shape, 24), mix)]
    plan = acc.autoschedule([*nests, filling(Y, lambda h, i, d: M[h, i, d] / L[h, i])], TARGET)
    assert "partial=3" in plan.to_python() and "compute_whole" not in plan.to_python()
    compiled(plan, (Q, K, V, Y))(q, k, v, found := np.zeros_like(q))
    weights = np.exp(q @ k.transpose(0, 2, 1) / 5)
    np.testing.assert_allclose(found, weights / weights.sum(2, keepdims=True) @ v, atol=1e-5)


def test_what_would_change_the_result_is_refused():
    A, T = Array(Role.INPUT_OUTPUT, "A", shape=(8, 8)), Array(Role.TEMP, "T", shape=(8, 8))
    B = Array(Role.OUTPUT, "B", shape=(8, 8))
    copy, sums = filling(T, lambda i, j: A[i, j]), filling(T, lambda i, j: T[i, j] + A[i, j])
    flipped, in_place = (filling(x, lambda i, j: T[7 - i, j]) for x in (B, A))
    for method, producer, consumer, reason in [
        ("inline", sums, flipped, "at its own indices"),
        ("slide", copy, flipped, "the same distance further"),
        ("compute_at", copy, in_place, "the write to A .* changes what the producer reads"),
        ("compute_at", flipped, copy, "writes B, which is not a TEMP"),
    ]:
        schedule = consumer.create_schedule()
        getattr(schedule, method)(producer, *schedule.get_indices()[: method != "inline"])
        with pytest.raises(ValueError, match=f"test_pipelines.py.*{reason}"):
            compiled(schedule, (A, B))
    with pytest.raises(ValueError, match="already"):
        schedule.compute_whole(flipped)
    for given in [], [copy, copy], [copy, schedule]:
        with pytest.raises(ValueError, match="list"):
            acc.autoschedule(given)
