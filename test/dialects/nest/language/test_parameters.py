import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.loop_language import (
    Matmul,
    built,
    compiled,
    nest_of,
    numbers,
)

import milliner as acc
from milliner import Array, Nest, Role


def test_expressions_follow_pythons_rules():
    P, Q = acc.create_parameters()
    expressions = [P + 0, 20 - P, P / Q, P // Q, 2**Q, divmod(P, Q), -P, abs(-P), P > Q, P != Q]
    P.set_value(7)
    Q.set_value(2)
    values = [each.get_value() for each in expressions]
    assert values == [7, 13, 3.5, 3, 4, (3, 1), -7, 7, True, True]
    assert {P: 1, Q: 2}[Q] == 2 and (P == Q) is False
    with pytest.raises(RuntimeError):
        print(acc.create_parameters())


def test_one_plan_makes_many_functions():
    rows, tile, order, layout, level, policy, unrolled, scale = acc.create_parameters()
    A = Array(Role.INPUT, shape=(rows, rows + 3), layout=layout)
    B, nest = Array(Role.INPUT_OUTPUT, shape=A.shape), Nest(A.shape)
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _():
        for _ in range(scale):
            B[i, j] += A[i, j] if type(scale) is int else None

    schedule = nest.create_schedule()
    schedule.pad(j, tile - 1)
    jj = schedule.split(j, tile * 4 / 2)
    schedule.reorder(order)
    plan = schedule.create_plan()
    plan.cache(A, level=level, layout=layout)
    plan.kernelize(unrolled)
    plan.parallelize(i, policy=policy)
    assert "set_value" in str(plan)
    first, last = Array.Layout.FIRST_MAJOR, Array.Layout.LAST_MAJOR
    keys = rows, tile, order, layout, level, policy, unrolled, scale
    choices = [
        (5, 1, (i, j, jj), first, 1, "static", jj, 1),
        (7, 3, (j, jj, i), last, 3, "", (), 2),
    ]
    package = acc.Package()
    functions = package.add(plan, [A, B], "f", [dict(zip(keys, c, strict=True)) for c in choices])
    library = built(package)
    for function, (n, *_, times), memory in zip(functions, choices, "CF", strict=True):
        a, b = np.asarray(numbers(n, n + 3), order=memory), np.zeros((n, n + 3), np.float32)
        library[function.name](a, b)
        assert_array_equal(b, times * a)
    described = functions[1].auxiliary["accera"]["parameters"]
    assert (described["rows"], described["order"]) == (7, "['j', 'jj', 'i']")


def test_a_parameter_that_is_left_out_keeps_its_earlier_value():
    size, scale = acc.create_parameters()
    A, package = Array(Role.INPUT_OUTPUT, shape=(size,)), acc.Package()
    nest = nest_of((size,), lambda i: A[i].set(A[i] * scale))
    with pytest.raises(ValueError, match="size has no value"):
        package.add(nest, [A], parameters={scale: 9})
    package.add(nest, [A], parameters={size: 3, scale: 2})
    with pytest.warns(acc.ScheduleWarning, match="size keeps the value 3") as caught:
        function = package.add(nest, [A], parameters={scale: 5})
    assert [each.filename for each in caught] == [__file__]
    assert function.auxiliary["accera"]["parameters"] == {"scale": 5, "size": 3}
    built(package)[function.name](a := numbers(3))
    assert_array_equal(a, 5 * numbers(3))
    scale.set_value(7)
    compiled(nest, [A], parameters={size: 3})(a)
    assert_array_equal(a, 35 * numbers(3))


def test_a_bad_value_is_reported_at_the_call_that_used_it():
    size = acc.create_parameters()
    matmul = Matmul()
    matmul.schedule.split(matmul.indices[0], size)
    line = sys._getframe().f_lineno - 1
    with pytest.raises(ValueError, match=f"test_parameters.py:{line}: .*at least 1, not 0"):
        acc.Package().add(matmul.schedule, matmul.args, parameters={size: 0})
    with pytest.raises(ValueError, match="create_parameter_grid"):
        acc.Package().add(matmul.schedule, matmul.args, parameters={size: [2, 4]})


def test_fusing_parameterised_schedules():
    size, order = acc.create_parameters()
    matmul, other = Matmul(), Nest((13,)).create_schedule()
    i, j, k = matmul.indices
    ii = matmul.schedule.split(i, size)
    matmul.schedule.reorder(order)
    other.split(other.get_indices(), size)
    fused = acc.fuse(matmul.schedule, other, partial=1)
    matmul.check(fused, parameters={size: 4, order: (i, k, j, ii)})


def test_grids():
    P, Q, R = acc.create_parameters()
    i, j = Nest((2, 2)).get_indices()

    def values(*args, **options):
        return [tuple(each.values()) for each in acc.create_parameter_grid(*args, **options)]

    assert values({P: [1, 2], Q: (3, 4), R: 5}) == [(1, 3, 5), (1, 4, 5), (2, 3, 5), (2, 4, 5)]
    assert values({P: (i, j), Q: "static"}) == [((i, j), "static"), ((j, i), "static")]
    choices = {P: range(9), Q: range(9)}
    for keep in (lambda *p: p[0][0] * p[0][1] == 49, lambda p, q: p * q == 49):
        assert values(choices, keep) == [(7, 7)]
    sample = values(choices, sample=5, seed=3)
    assert len(set(sample)) == 5
    assert sample == values(choices, sample=5, seed=3) != values(choices, sample=5, seed=4)


def test_the_least_of_a_parameter_and_a_number_waits_for_its_value():
    size = acc.create_parameters()
    least = acc.min(size, 4)
    with pytest.raises(ValueError, match="size has no value"):
        min(size, 4)
    size.set_value(3)
    assert least.get_value() == 3


def test_a_cache_hierarchy_is_checked_against_the_order_that_is_given():
    order, matmul = acc.DelayedParameter("order"), Matmul()
    i, j, k = matmul.indices
    matmul.schedule.reorder(order)
    plan = matmul.schedule.create_plan()
    plan.cache(plan.cache(matmul.A, k), j)
    matmul.check(plan, parameters={order: (k, i, j)})
    with pytest.raises(ValueError, match="inside its source"):
        matmul.check(plan, parameters={order: (i, j, k)})
