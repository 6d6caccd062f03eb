"""Arithmetic on dimensions, in the shapes of nests and arrays."""

import numpy as np
import pytest
from support.loop_language import compiled, nest_of, numbers

import milliner as acc
from milliner import Array, Role


def differences():
    H, W = acc.create_dimensions()
    A, B = (
        Array(Role.INPUT, "A", shape=(H, W)),
        Array(Role.OUTPUT, "B", shape=(H - 2, (W + 1) // 2)),
    )
    T = Array(Role.TEMP, shape=(2 * H * W - 1,))

    def logic(i, j):
        T[i * W + j] = A[i + 2, 2 * j]
        B[i, j] = T[i * W + j] - A[i, 2 * j]

    return nest_of(B.shape, logic), (H, W, A, B)


def test_shapes_follow_their_formulas():
    function = compiled(*differences())
    for height, width in (7, 9), (3, 4), (7, 9), (2, 1), (1, 5):
        a = numbers(height, width)
        wanted = (a[2:] - a[:-2])[:, ::2]
        for sizes in (), (height, width):
            function(*sizes, a, found := np.zeros_like(wanted))
            np.testing.assert_array_equal(found, wanted)
    with pytest.raises(TypeError, match="H - 2 of 'B' must have the length 5, not 6, since H = 7"):
        function(numbers(7, 9), numbers(6, 5))


def test_a_dimension_may_appear_only_in_formulas():
    N = acc.Dimension("N")
    P = acc.DelayedParameter("P")
    A = Array(Role.OUTPUT, "A", shape=(N * N - P,))
    nest = nest_of((N * N - P,), lambda i: A.__setitem__(i, 1))
    function = compiled(nest, (N, A), parameters={P: 2})
    function(3, found := np.zeros(7, np.float32))
    assert found.all()
    with pytest.raises(TypeError, match="must have the length 14, not 7"):
        function(np.int64(4), found)


def test_it_needs_the_version_that_can_say_it():
    assert "milliner.version = 4" in acc.Package().add(*differences()).program.text()


def test_a_subscript_past_a_formula_is_refused():
    N = acc.Dimension("N")
    A = Array(Role.OUTPUT, shape=(N - 1,))
    with pytest.raises(ValueError, match="outside its range"):
        acc.Package().add(nest_of((N + 1,), lambda i: A.__setitem__(i, 1)), (N, A))


def test_it_prints_and_refuses_what_is_no_size():
    H, W = acc.create_dimensions()
    assert "range(H - 2)" in str(acc.Nest((H - 2,)).create_schedule())
    for mistake in (lambda: H * 0.5), (lambda: H // W), (lambda: H // 0):
        with pytest.raises(ValueError, match="whole number"):
            mistake()
    with pytest.raises(ValueError, match="args lists"):
        acc.Package().add(acc.Nest((H,)), (H, H - 1))
