import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.loop_language import (
    compiled,
    like,
    nest_of,
    numbers,
    traced,
)

import milliner as acc
from milliner import Array, Dimension, If, Role, Scalar, ScalarType


def test_scalar_arguments_and_variables():
    scale, total = Scalar(ScalarType.float32), Scalar(ScalarType.float32, role=Role.TEMP)
    count, result = Scalar(ScalarType.int32, Role.INPUT_OUTPUT), Scalar(float, Role.OUTPUT)
    A = like(a := numbers(7))

    def logic(i):
        total.set(total + A[i] * scale)
        count.set(count + 1)
        result.set(total)

    function = compiled(nest_of((7,), logic), [A, scale, count, result])
    counted, summed = np.array([10], np.int32), np.zeros(1, np.float32)
    for _ in range(2):
        function(a, 0.5, counted, summed)
    assert (counted[0], summed[0]) == (24, a.sum() / 2)


def test_only_variables_can_be_set():
    x, A = Scalar(ScalarType.float32), like(numbers(4))
    for logic in (lambda i: x.set(1), lambda i: Scalar(3).set(1), lambda i: (A[i] + 1).set(1)):
        with pytest.raises(RuntimeError, match="cannot be set"):
            traced(logic, x, A)


def test_constants_in_every_form():
    A = like(a := np.zeros(6))
    made_outside, assigned, three = Scalar(value=0.1), Scalar(), Dimension(value=3)
    assigned.value = 2.5
    assert (Scalar().type, Scalar(3).type) == (ScalarType.float32, ScalarType.int8)
    assert Scalar(element_type=ScalarType.int16).type is ScalarType.int16

    def logic(i):
        A[0], A[1], A[2] = made_outside, assigned, Scalar(100) + Scalar(100)
        A[three + i] = Scalar(0.1) * 3

    compiled(nest_of((three,), logic), [A])(a)
    assert_array_equal(a, [0.1, 2.5, 200, *[0.1 * 3] * 3])


def test_a_subscript_reads_at_once_and_a_copy_is_its_own():
    A, B = like(a := numbers(5)), like(b := -numbers(5))

    def logic(i):
        old, copy = A[i], A[i].copy()
        copy += 1
        A[i], B[i] = B[i], old + copy

    compiled(nest_of((5,), logic), [A, B])(a, b)
    assert_array_equal([a, b], [-numbers(5), 2 * numbers(5) + 1])


def test_a_variable_made_in_logic_is_private_to_its_iteration():
    A, B = like(a := numbers(20, 6)), like(b := numbers(20))

    def logic(i):
        total = Scalar(ScalarType.float32, Role.TEMP)
        acc.ForRange(0, 6, 1, lambda k: total.set(total + A[i, k]))
        If(total < 0, lambda: total.set(0))
        B[i] = total

    plan = (nest := nest_of((20,), logic)).create_plan()
    plan.parallelize(nest.get_indices())
    compiled(plan, [A, B])(a, b)
    assert_array_equal(b, np.maximum(a.sum(axis=1), 0))


def test_dimensions_are_named_after_their_variables():
    M, N = acc.create_dimensions()
    (only,) = acc.create_dimensions(Role.OUTPUT)
    single = acc.create_dimensions()
    assert [each.name for each in (M, N, only, single)] == ["M", "N", "only", "single"]
    assert (M.type, M.role, only.role) == (ScalarType.index, Role.INPUT, Role.OUTPUT)
    with pytest.raises(RuntimeError, match="assign"):
        print(acc.create_dimensions())
    with pytest.raises(TypeError, match="only in iteration logic"):
        M % 1
    assert M != N and [M, N].index(N) == 1


def test_an_output_dimension_is_computed():
    start, stop = Scalar(ScalarType.float32), Scalar(ScalarType.float32)
    rows, size = Dimension(), Dimension("size", role=Role.OUTPUT)

    def logic(_):
        size.value = acc.cast(acc.ceil(stop - start), ScalarType.index) * rows

    found = np.zeros(1, np.int64)
    compiled(nest_of((1,), logic), [start, stop, rows, size])(0.5, 3.0, 4, found)
    assert found[0] == 12


def test_dimensions_may_follow_their_arrays_and_be_zero():
    M, N = acc.create_dimensions()
    A = Array(Role.INPUT_OUTPUT, shape=(M, N), layout=Array.Layout.LAST_MAJOR)
    nest = nest_of((M, N), lambda i, j: A[i, N - 1 - j].set(acc.cast(i * N + j, float)))
    function = compiled(nest, [A, N, M])
    for m, n in [(3, 5), (1, 1), (0, 4)]:
        function(a := np.zeros((m, n), np.float32, order="F"), n, m)
        assert_array_equal(a, np.arange(m * n).reshape(m, n)[:, ::-1])
