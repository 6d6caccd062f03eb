import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.loop_language import (
    built,
    like,
    nest_of,
    numbers,
)

import milliner as acc
from milliner import Array, Dimension, Role, Scalar


def adder(package, A, **options):
    """A function that adds to each element of a matrix its row number."""
    nest = nest_of(A.shape, lambda i, j: A[i, j].set(A[i, j] + acc.cast(i + 1, float)))
    plan = nest.create_plan()
    plan.vectorize(nest.get_indices()[1])
    dimensions = [size for size in A.shape if isinstance(size, Dimension)]
    return package.add(plan, [A, *dimensions], **options)


def added(values):
    return values + np.arange(1, len(values) + 1)[:, None]


def test_a_callable_passes_arrays_and_temporaries():
    package, A = acc.Package(), like(a := numbers(3, 5))
    add = adder(package, A, function_opts={"public": False, "no_inline": True})

    def main(first, second):
        scratch = Array(Role.TEMP, shape=(3, 5), layout=Array.Layout.LAST_MAJOR)
        for each in (first, scratch, scratch):
            add(each)
        second[2, 1] = scratch[2, 1]

    name = package.add(main, (A, A), "main", function_opts={"no_inline_into": True}).name
    library = built(package)
    assert list(library) == [name]
    library.main(first=a, second=(b := np.zeros_like(a)))
    assert_array_equal(a, added(numbers(3, 5)))
    assert b[2, 1] == b.sum() == 6


@pytest.mark.parametrize("declared", ["placeholder", "dense", "dynamic"])
def test_views_are_passed_through_two_calls(declared):
    package, A = acc.Package(), like(a := numbers(2, 9, 12))
    M, N = acc.create_dimensions()
    Tile = {
        "placeholder": Array(Role.INPUT_OUTPUT, shape=(9, 12)).sub_array((0, 0), (2, 4)),
        "dense": Array(Role.INPUT_OUTPUT, shape=(2, 4)),
        "dynamic": Array(Role.INPUT_OUTPUT, shape=(M, N)),
    }[declared]
    add, sizes = adder(package, Tile), (2, 4) if declared == "dynamic" else ()
    middle = package.add(
        lambda P: add(P.sub_array((1, 1), (2, 4), (2, 1)), *sizes), [like(numbers(4, 5))]
    )
    nest = nest_of((2,), lambda i: middle(A.slice([0], [i]).sub_array((4 * i, 2), (4, 5), (1, 2))))
    name = package.add(nest, [A]).name
    built(package)[name](a)
    expected = numbers(2, 9, 12)
    for i in range(2):
        tile = expected[i, 4 * i : 4 * i + 4, 2::2][1::2, 1:]
        tile[...] = added(tile)
    assert_array_equal(a, expected)


def test_scalars_and_indices_are_passed():
    package, A = acc.Package(), like(a := numbers(4))
    place, factor, result = Dimension(), Scalar(float), Scalar(float, Role.OUTPUT)
    scaled = package.add(lambda A, p, f, r: r.set(A[p] * f), [A, place, factor, result])

    def logic(i):
        variable = Scalar(float, Role.TEMP)
        scaled(A, i, 3, variable)
        scaled(A, i, variable, A[i])

    name = package.add(nest_of((4,), logic), [A]).name
    built(package)[name](a)
    assert_array_equal(a, 3 * numbers(4) ** 2)


def test_calls_on_separate_rows_run_in_parallel():
    package, A, Bias = acc.Package(), like(a := numbers(16, 7)), like(numbers(7), Role.INPUT)
    Row = like(numbers(7))
    row = nest_of((7,), lambda j: Row[j].set(Row[j] + Bias[j]))
    add = package.add(row, [Row, Bias], function_opts={"public": False})
    nest = nest_of((16,), lambda i: add(A.slice([0], [i]), Bias))
    plan = nest.create_plan()
    plan.parallelize(nest.get_indices())  # A warning would fail the test.
    name = package.add(plan, [A, Bias]).name
    built(package)[name](a, numbers(7))
    assert_array_equal(a, numbers(16, 7) + numbers(7))


def test_a_view_with_run_time_strides_can_be_taken_only_from_another_function():
    package, N = acc.Package(), Dimension()
    A = Array(Role.INPUT_OUTPUT, shape=(4, N))
    with pytest.warns(acc.ScheduleWarning, match="only other functions"):
        add = adder(package, A.sub_array((0, 0), (2, 3)))
    name = package.add(lambda A, N: add(A.sub_array((1, N - 3), (2, 3))), [A, N]).name
    built(package)[name](a := np.zeros((4, 5), np.float32), 5)
    assert_array_equal(a[1:3, 2:], added(np.zeros((2, 3))))
    assert a.sum() == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda A: [], "takes 1 arguments"),
        (lambda A: [Array(Role.INPUT_OUTPUT, shape=(3, 5))], "listed in args"),
        (lambda A: [Array(Role.TEMP, shape=(3, 4))], "has size 5, not 4"),
        (lambda A: [Array(Role.TEMP, shape=(3, 5), element_type=int)], "float32"),
        (lambda A: [Array(Role.CONST, data=numbers(3, 5))], "CONST"),
        (lambda A: [A.sub_array((1, 0), (3, 5))], "outside its range"),
    ],
)
def test_bad_calls(arguments, message):
    package, A = acc.Package(), like(numbers(3, 5))
    add = adder(package, A)
    with pytest.raises(ValueError, match=message):
        package.add(lambda A: add(*arguments(A)), [A])
