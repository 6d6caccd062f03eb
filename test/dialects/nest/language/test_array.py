import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.loop_language import (
    Matmul,
    compiled,
    like,
    nest_of,
    numbers,
    traced,
)

import milliner as acc
from milliner import Array, Dimension, Nest, Role, ScalarType


def test_properties_and_defaults():
    A = Array(role=Role.INPUT, shape=(2, 3))
    assert (A.shape, A.element_type, A.name) == ([2, 3], ScalarType.float32, "")
    assert A.layout is A.requested_layout is Array.Layout.FIRST_MAJOR
    assert A.flags is acc.AllocateFlags.NONE
    assert len({A, Array(role=Role.INPUT, shape=(2, 3))}) == 2
    assert Array(Role.INPUT, element_type=int, shape=[1]).element_type is ScalarType.int64
    assert Array(Role.INPUT, element_type=float, shape=[1]).element_type is ScalarType.float32
    assert Array(Role.INPUT, shape=(10, 20, 50), layout=(1, 200, 10)).layout == (1, 200, 10)
    assert acc.type_size_bytes(ScalarType.float16) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (acc.inf, acc.inf)},
        {"shape": (-1,)},
        {"shape": (2.5,)},
        {"shape": None},
        {"shape": (2,), "element_type": str},
        {"shape": (2,), "element_type": np.float32},
        {"shape": (2,), "role": Role.CONST},
    ],
)
def test_invalid_declarations(options):
    with pytest.raises(ValueError):
        Array(**{"role": Role.INPUT, **options})


def test_constants_of_unsupported_types():
    with pytest.raises(NotImplementedError):
        Array(Role.CONST, data=np.ones(2, np.complex64))
    with pytest.raises(NotImplementedError):
        Array(Role.CONST, data=np.ones(2), element_type=ScalarType.bfloat16)


@pytest.mark.parametrize("vectorize", [False, True])
@pytest.mark.parametrize(
    ("options", "view"),
    [
        ({"layout": Array.Layout.LAST_MAJOR}, lambda memory: memory[:15].reshape(5, 3).T),
        ({"layout": (12, 2), "offset": 3}, lambda memory: memory[3:39].reshape(3, 12)[:, :10:2]),
        ({"layout": (-5, -1), "offset": 14}, lambda memory: memory[14::-1].reshape(3, 5)),
    ],
)
def test_layouts(options, view, vectorize):
    A = Array(Role.INPUT_OUTPUT, shape=(3, 5), **options)
    nest = nest_of((3, 5), lambda i, j: A[i, j].set(A[i, j] + acc.cast(10 * i + j, float)))
    plan = nest.create_plan()
    if vectorize:
        plan.vectorize(nest.get_indices()[1])
    memory, expected = numbers(40), numbers(40)
    view(expected)[...] += np.add.outer(10 * np.arange(3), np.arange(5))
    compiled(plan, [A])(view(memory))
    assert_array_equal(memory, expected)


def test_strides_may_overlap_only_if_the_array_is_not_written():
    A, b = Array(Role.INPUT, shape=(3, 4), layout=(1, 1)), np.zeros((3, 4), np.float32)
    B, windows = like(b), np.lib.stride_tricks.sliding_window_view(numbers(6), 4)
    compiled(nest_of((3, 4), lambda i, j: B[i, j].set(A[i, j])), [A, B])(windows, b)
    assert_array_equal(b, windows)
    with pytest.raises(ValueError, match="overlap"):
        traced(lambda i: A[0, i].set(0), A)


def test_inf_takes_the_extent_of_each_nest():
    A = Array(Role.INPUT_OUTPUT, shape=(3, acc.inf))
    assert A.shape == [3, acc.inf]
    for n in (5, 8):
        a = numbers(3, n)
        compiled(nest_of((3, n), lambda i, j: A[i, j].set(A[i, j] * 2)), [A])(a)
        assert A.shape == [3, n]
        assert_array_equal(a, 2 * numbers(3, n))
    with pytest.raises(ValueError, match="plain index"):
        traced(lambda i: A[0, 2 * i].set(0), A)
    with pytest.raises(NotImplementedError):
        acc.Package().add(lambda A: None, [A])


def test_an_input_array_can_be_written():
    A = like(a := numbers(4), Role.INPUT)
    compiled(nest_of((4,), lambda i: A[i].set(7)), [A])(a)
    assert_array_equal(a, 7)


@pytest.mark.parametrize("layout", [*Array.Layout, (1, 100)])
def test_constants(layout):
    data, b = numbers(9, 11, dtype=np.float64), np.zeros((9, 11), np.int16)
    A, B = Array(Role.CONST, data=data, element_type=ScalarType.int16, layout=layout), like(b)
    expected, data[...] = data.copy(), 0
    compiled(nest_of(A.shape, lambda i, j: B[i, j].set(A[i, j])), [B])(b)
    assert_array_equal(b, expected)


def test_a_constant_in_args_is_the_callers_and_otherwise_cannot_be_written():
    A, B = Array(Role.CONST, data=np.ones(4, np.float32)), like(b := np.zeros(4, np.float32))
    compiled(nest_of((4,), lambda i: B[i].set(A[i])), [A, B])(numbers(4), b)
    assert_array_equal(b, numbers(4))
    with pytest.raises(ValueError, match="A is CONST"):
        traced(lambda i: A[i].set(0))


@pytest.mark.parametrize("size", [5, 3000, Dimension("n")])
def test_a_temporary_is_zero_on_every_call(size):
    T = Array(Role.TEMP, shape=(2, size), layout=Array.Layout.LAST_MAJOR)
    A, dimensions = Array(Role.INPUT_OUTPUT, shape=(size,)), [size] * isinstance(size, Dimension)

    def logic(i):
        T[1, i] += A[i]
        A[i] += T[1, i] + T[0, i]

    function, n = compiled(nest_of((size,), logic), [*dimensions, A]), 7 if dimensions else size
    a = numbers(n)
    for _ in range(2):
        function(*[n] * len(dimensions), a)
    assert_array_equal(a, 4 * numbers(n))


def test_a_temporary_sized_by_a_computed_value():
    N, A = Dimension(), like(a := numbers(4))

    def body(n, A):
        T = Array(Role.TEMP, shape=(n * 2,))
        acc.ForRange(0, n * 2, 1, lambda k: T[k].set(acc.cast(k, float)))
        A[0] = T[n + 1]

    compiled(body, [N, A])(5, a)
    assert a[0] == 6


def test_misplaced_arrays():
    T, N = Array(Role.TEMP, shape=(4,)), Dimension("N")
    A, B = Array(Role.INPUT_OUTPUT, shape=(4,)), Array(Role.INPUT, shape=(N,))
    with pytest.raises(ValueError, match="TEMP"):
        traced(lambda i: None, T)
    with pytest.raises(ValueError, match="array A must be listed in args"):
        traced(lambda i: A[i])
    with pytest.raises(ValueError, match=r"size N .* listed in args"):
        traced(lambda i: None, B)
    with pytest.raises(ValueError, match="twice"):
        traced(lambda i: None, A, A)


def test_views_nest_and_take_run_time_offsets():
    A, start = like(a := numbers(9, 12)), Dimension()

    def logic(i, j):
        outer = A.sub_array((start, 1), (6, 5), strides=(1, 2))
        outer.sub_array([1, 0], [3, 4], [2, 1])[i, j] += 100
        outer.slice([0], [0])[j] = 0

    compiled(nest_of((3, 4), logic), [A, start])(a, 2)
    expected = numbers(9, 12)
    expected[3:8:2, 1:9:2] += 100
    expected[2, 1:9:2] = 0
    assert_array_equal(a, expected)


def test_a_placeholder_has_the_layout_of_the_real_view():
    A = Array(Role.INPUT_OUTPUT, "A", shape=(8, 6))
    placeholder, seen = A.sub_array((0, 0), (2, 3)), []
    assert (placeholder.name, placeholder.shape) == ("A_sub", [2, 3])
    acc.Package().add(lambda A: seen.append(A.sub_array((4, 1), (2, 3)).layout), [A])
    assert seen == [placeholder.layout] == [(6, 1)]


def test_gather_and_lists_of_indices():
    rows, d = np.array([[2, 0], [1, 2]]), numbers(3, 5)
    Rows = Array(Role.INPUT, element_type=ScalarType.index, shape=(2, 2))
    D, Out, nest = like(d), like(out := np.zeros((2, 2, 5), np.float32)), Nest((2, 2, 5))
    indices = i, j, k = nest.get_indices()

    @nest.iteration_logic
    def _():
        Out[indices] = D[Rows[i, j], k]

    compiled(nest, [Rows, D, Out])(rows, d, out)
    assert_array_equal(out, d[rows])


@pytest.mark.parametrize(
    ("logic", "error", "message"),
    [
        (lambda A, i: A[i + 1], ValueError, "subscript 0 of A runs from 1 to 4, .* 0 to 3"),
        (lambda A, i: A[-1], ValueError, "from -1"),
        (lambda A, i: A.sub_array([0], [2])[i], ValueError, "view of A runs from 0 to 3"),
        (lambda A, i: A.sub_array([2], [4])[i], ValueError, "A runs from 2 to 5"),
        (lambda A, i: A[i, i], ValueError, "takes 1 subscripts, not 2"),
        (lambda A, i: A[1:], TypeError, "sub_array"),
        (lambda A, i: A[A[i]], TypeError, "integers"),
        (lambda A, i: list(A), TypeError, "iterated"),
    ],
)
def test_bad_subscripts(logic, error, message):
    A = Array(Role.INPUT, shape=(4,))
    with pytest.raises(error, match=rf"test_array.py:\d+: .*{message}"):
        traced(lambda i: logic(A, i), A)


def test_deferred_layout():
    matmul = Matmul(constant=True, layout=Array.Layout.DEFERRED)
    i, j, k = matmul.indices
    jj = matmul.schedule.split(j, 8)
    matmul.schedule.reorder(j, i, k, jj)
    plan = matmul.schedule.create_plan()
    of_a, of_b = plan.cache(matmul.A, k), plan.cache(matmul.B, i, layout=Array.Layout.LAST_MAJOR)
    for array, cache in [(matmul.B, of_a), (matmul.A, of_a)]:
        with pytest.raises(ValueError):
            array.deferred_layout(cache)
    matmul.B.deferred_layout(of_b)
    assert matmul.B.layout == of_b.layout
    with pytest.raises(ValueError, match="already"):
        matmul.B.deferred_layout(of_b)
    assert "packed(B)" in str(plan)
    matmul.check(plan)


def test_a_constant_that_cannot_be_stored_in_blocks_is_read_in_place():
    rows, data = Dimension(), numbers(6, 7)
    A = Array(Role.CONST, data=data, layout=Array.Layout.DEFERRED)
    B = like(b := np.zeros((6, 6), np.float32))
    plan = nest_of((rows, 6), lambda i, j: B[i, j].set(A[i, j] + A[i, j + 1])).create_plan()
    A.deferred_layout(plan.cache(A, level=1))
    with pytest.warns(acc.ScheduleWarning, match="not packed"):
        compiled(plan, [rows, B])(6, b)
    assert_array_equal(b, data[:, :-1] + data[:, 1:])


def test_a_subscript_is_refused_only_if_no_arguments_keep_it_in_range():
    N = Dimension()
    Fixed, Sized = Array(Role.INPUT, shape=(4,)), Array(Role.INPUT, shape=(N,))
    args = N, Fixed, Sized
    traced(lambda i: acc.If(i < N, lambda: Fixed[i] + Fixed[3 - i]), *args, shape=(7,))
    traced(lambda i: Fixed[i] + Sized[3], *args, shape=(N,))
    for logic in (lambda i: Sized[i + 1], lambda i: Fixed[i - 1], lambda i: Fixed[4]):
        with pytest.raises(ValueError, match="outside its range"):
            traced(logic, *args, shape=(N,))


def test_layouts_give_numpys_order():
    layouts = [*acc.Array.Layout, (1, 2)]
    arrays = [acc.Array(acc.Role.INPUT, shape=(2, 3), layout=each) for each in layouts]
    assert [A.requested_layout.to_numpy_order() for A in arrays] == ["C", "F", None, None]
