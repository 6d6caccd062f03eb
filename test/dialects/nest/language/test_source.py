"""`Plan.to_python()`: run again, the text must give the same function, whose name is its hash."""

import pytest
from support.loop_language import Matmul
from support.random_nests import NESTS, Case

import milliner as acc


def assert_round_trip(plan, args, variables, **options):
    exec(source := plan.to_python(), variables)
    first, again = (acc.Package().add(each, args, **options) for each in (plan, variables["plan"]))
    assert (again.name, again.target) == (first.name, first.target), source


class OneNest(Case):
    sources = (lambda case: case.transform(case.random.choice(NESTS)(case)),)


@pytest.mark.parametrize("seed", range(60))
def test_random_plans(seed):
    case = OneNest(seed)
    variables = {each.name: each for each in case.initial}
    variables |= {name: each for each, name in case.plan.schedule.names().items()}
    assert_round_trip(case.plan, case.args, {"nest": case.plan.schedule.nests[0], **variables})


@pytest.mark.parametrize("name", ["HOST", "Raspberry Pi 4B"])
def test_an_automatic_plan_with_its_target(name):
    case, target = Matmul(300, 200, 100), acc.Target(name, cache_sizes=[16, 64])
    target.num_threads = 3
    variables = {"nest": case.nest, "A": case.A, "B": case.B, "C": case.C}
    assert_round_trip(acc.autoschedule(case.nest, target), case.args, variables)


def test_fusions_and_parameters_keep_their_variables():
    X = acc.Array(acc.Role.INPUT_OUTPUT, shape=(8, 6))
    size = acc.create_parameters()
    scale = acc.Nest((8, 6))
    shift = acc.Nest((8,))
    (row, column), (line,) = scale.get_indices(), shift.get_indices()
    scale.iteration_logic(lambda: X[row, column].set(X[row, column] * 2))
    shift.iteration_logic(lambda: X[line, 0].set(1))
    first = scale.create_schedule()
    lane = first.split(column, 2 * size)
    first.reorder(row, column, lane)
    plan = (fused := acc.fuse(first, shift.create_schedule(), partial=1)).create_plan()
    plan.vectorize(fused.get_indices()[-1])
    assert "lane = part.split(column, (2 * size))" in plan.to_python()
    variables = {"scale": scale, "shift": shift, "X": X, "size": size}
    assert_round_trip(plan, [X], variables, parameters={size: 2})
