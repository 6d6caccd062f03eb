"""`milliner.tune` on grids and nests. No test depends on how long anything really takes."""

import json
from collections import defaultdict

import numpy as np
import pytest
from support.tuning import Rigged, check_scale, retimed, statuses, tiled_scale

import milliner as acc

ENOUGH = 600  # A grid ends when it has been tried.


def matmul(m, n, k):
    A = acc.Array(role=acc.Role.INPUT, shape=(m, k))
    B = acc.Array(role=acc.Role.INPUT, shape=(k, n))
    C = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(m, n))
    nest = acc.Nest((m, n, k))
    i, j, p = nest.get_indices()

    @nest.iteration_logic
    def _():
        C[i, j] += A[i, p] * B[p, j]

    return nest, (A, B, C)


def trap():
    """In the plain order, each element of N is cleared before it is used."""
    N = acc.Array(role=acc.Role.INPUT_OUTPUT, element_type=int, shape=(3, 2))
    X = acc.Array(role=acc.Role.INPUT, shape=(4,))
    Y = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(2, 2))
    use, order = acc.create_parameters()
    nest = acc.Nest((2, 2))
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _():
        if use == "subscript":
            Y[i, j] = X[acc.as_index(N[i, j])]
        elif use == "count":
            acc.ForRange(0, N[i, j], 1, lambda _: Y[i, j].set(Y[i, j] / 2 + 1))
        else:
            Y[i, j] = acc.cast(N[i, j], acc.ScalarType.float32)
        N[i + 1, 1 - j] = 0

    schedule = nest.create_schedule()
    schedule.reorder(order=order)
    return schedule, (N, X, Y), {use: ["subscript", "count", "value"], order: (i, j)}


TRAP_INPUTS = {"N": [[0, 0], [2**44, 0], [0, 0]]}


def test_candidates_that_crash_hang_or_are_wrong_are_passed_over():
    schedule, args, grid = trap()
    result = acc.tune(schedule, args, ENOUGH, parameters=grid, inputs=TRAP_INPUTS, time_limit=3)
    found = {(t.choices["use"], t.choices["order"]): (t.status, t.reason) for t in result.trials}
    assert found == {
        ("subscript", "i,j"): ("ok", ""),
        ("count", "i,j"): ("ok", ""),
        ("value", "i,j"): ("ok", ""),
        ("subscript", "j,i"): ("crashed", "running: Segmentation fault"),
        ("count", "j,i"): ("timed out", "running took more than 3 s"),
        ("value", "j,i"): ("wrong", "Y[1, 0] is 1.7592186e+13, not 0.0; 1 of 4 elements differ"),
    }
    (order,) = (value for key, value in result.parameters.items() if key.name == "order")
    assert [index.name for index in order] == ["i", "j"]
    assert all(reason in str(result) for _, reason in found.values())


def test_it_is_an_error_if_the_plain_nest_fails(tmp_path):
    schedule, args, grid = trap()
    first, record = acc.create_parameter_grid(grid)[:2], tmp_path / "record.json"
    inputs = {"N": np.full((3, 2), 2**44)}
    with pytest.raises(acc.TuningError, match=r"plain nest failed: .*Segmentation.*inputs="):
        acc.tune(schedule, args, ENOUGH, parameters=first, inputs=inputs, record=record)
    assert json.loads(record.read_text())["entries"][0]["candidates"] == {}


def test_a_grid_resumes_from_its_record(tmp_path):
    plan, args, tile = tiled_scale()
    options = {"record": tmp_path / "new" / "record.json", "threads": 1}
    first = acc.tune(plan, args, ENOUGH, parameters={tile: [0, 8, 32]}, **options)
    assert statuses(first) == {0: "refused", 8: "ok", 32: "ok"}
    check_scale(first, args)

    plan, args, tile = tiled_scale()
    read = acc.tune(plan, args, 0, parameters={tile: [16, 8, 32]}, **options)
    assert statuses(read) == {8: "ok", 32: "ok", 16: "not tried"}
    assert [*read.parameters.values()] == [*first.parameters.values()]

    resumed = acc.tune(plan, args, ENOUGH, parameters={tile: [16, 8, 32]}, **options)
    assert statuses(resumed) == {8: "ok", 16: "ok", 32: "ok"}
    (entry,) = json.loads(options["record"].read_text())["entries"]
    assert sum(not heat["is_race"] for heat in entry["heats"]) == 3

    unknown = "the record has no candidate"
    with pytest.raises(acc.TuningError, match=unknown):
        acc.tune(plan, args, 0, parameters={tile: [8, 32]}, **options | {"threads": 2})
    plan.parallelize(plan.schedule.get_indices()[0])
    with pytest.raises(acc.TuningError, match=unknown):
        acc.tune(plan, args, 0, parameters={tile: [8, 32]}, **options)


@pytest.mark.parametrize("others", [0.5, 0.999])
def test_a_nest_keeps_its_automatic_schedule_unless_another_is_surely_faster(others, tmp_path):
    seconds = defaultdict(lambda: 1e-3 * (others if seconds else 1))
    (nest, args), record = matmul(45, 70, 33), tmp_path / "record.json"
    with Rigged(lambda answer, _: retimed(answer, seconds.__getitem__)) as executor:
        while len(seconds) < 2:  # Each call tries at least one more.
            result = acc.tune(nest, args, 0.1, record=record, executor=executor)
    assert {trial.status for trial in result.trials} == {"ok"}
    assert result.speedup == pytest.approx(2 if others == 0.5 else 1, rel=0.01)
    assert (result.best.to_python() == acc.autoschedule(nest).to_python()) == (others != 0.5)
    assert acc.tune(nest, args, 0, record=record).best.to_python() == result.best.to_python()
    a, b, c = (np.random.default_rng(0).random(each.shape, np.float32) for each in args)
    wanted = c + a @ b
    acc.jit(result.best, args)(a, b, c)
    np.testing.assert_allclose(c, wanted, 1e-5)


def test_run_time_sizes_are_part_of_the_key(tmp_path):
    M, K = acc.create_dimensions()
    (nest, arrays), record = matmul(M, 24, K), tmp_path / "record.json"
    args, sizes = (*arrays, M, K), {"M": 7, "K": 50}
    assert acc.tune(nest, args, 0.1, inputs=sizes, record=record).trials[0].status == "ok"
    assert acc.tune(nest, args, 0, inputs={"A": np.ones((7, 50))}, record=record).trials
    assert not acc.tune(nest, args, 0, inputs={"M": 8, "K": 50}, record=record).trials
    with pytest.raises(acc.InputError, match=r"which run-time sizes .* inputs=\{'K': 256\}"):
        acc.tune(nest, args, inputs={"M": 8})


def test_an_argument_may_arrive_packed():
    nest, (A, B, C) = matmul(130, 130, 130)  # Large enough to travel as parcels.
    width = acc.create_parameters()
    schedule = nest.create_schedule()
    i, j, p = schedule.get_indices()
    schedule.reorder(j, i, p, schedule.split(j, width))
    plan = schedule.create_plan()
    plan.emit_runtime_init_pack(B, "pack", "packed_size")
    result = acc.tune(plan, (A, B, C), ENOUGH, parameters=[{width: 8}, {width: 16}])
    assert statuses(result, "width") == {8: "ok", 16: "ok"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": -1}, "budget must be a number"),
        ({"budget": "60"}, "budget must be a number"),
        ({"budget": float("nan")}, "budget must be a number"),
        ({"time_limit": 0}, "time_limit must be more than 0"),
        ({"tolerance": -1}, "tolerance must be a number"),
        ({"threads": 0}, "threads must be a whole number"),
        ({"executor": 4}, "executor must be of type Executor"),
        ({"record": 4}, "given by its path"),
        ({"parameters": None}, "nothing to vary"),
        ({"parameters": []}, "the grid of parameters is empty"),
        ({"parameters": 3}, "a dict, or a list of dicts"),
        ({"parameters": {"tile": [8]}}, "come from create_parameters"),
        ({"target": acc.Target.HOST}, "a plan has its own target"),
        ({"inputs": {"Z": 1}}, "inputs names 'Z', not one of A, B"),
        ({"inputs": {"A": np.ones(3)}}, r"'A' must have the shape \(1000,\)"),
        ({"inputs": {"A": "text"}}, "'A' must hold values of type float32"),
    ],
)
def test_bad_options(options, message):
    plan, args, tile = tiled_scale()
    with pytest.raises(acc.InputError, match=message):
        acc.tune(plan, args, **{"parameters": {tile: [8, 16]}, **options})


def test_a_target_that_cannot_run_here_is_refused():
    is_x86 = acc.Target.HOST.machine.architecture == "x86_64"
    target = acc.Target("neoverse-n1" if is_x86 else "znver3")
    with pytest.raises(acc.TuningError, match="cannot run code for"):
        acc.tune(*matmul(8, 8, 8), ENOUGH, target=target)
