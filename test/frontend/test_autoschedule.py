import numpy as np
import pytest
from support.loop_language import Matmul, built, compiled, like, nest_of, numbers

import milliner as acc
from milliner import Array, Role, ScalarType
from milliner._autoschedule import plan_with

pytestmark = pytest.mark.filterwarnings("error::milliner.ScheduleWarning")

# Caches so small that modest arrays are cut into several blocks of each kind.
SMALL_CACHES = {"cache_sizes": [2, 8], "num_threads": 3}
CRAMPED = acc.Target(**SMALL_CACHES)
AVX2 = acc.Target("znver3", num_threads=4, cache_sizes=[32, 512])


def einsum(spec, dtype=np.float32, **sizes):
    """A nest that adds `np.einsum(spec, ...)` to its result; its arrays; their values; the sum."""
    names = spec.replace("->", ",").split(",")
    values = [numbers(*(sizes[letter] for letter in name), dtype=dtype) for name in names]
    *inputs, result = arrays = [*(like(each, Role.INPUT) for each in values[:-1]), like(values[-1])]

    def logic(*point):
        at = [[point[list(sizes).index(letter)] for letter in name] for name in names]
        term = inputs[0][at[0]]
        for array, subscripts in zip(inputs[1:], at[1:], strict=False):
            term = term * array[subscripts]
        result[at[-1]] += term

    expected = values[-1] + np.einsum(spec, *values[:-1])
    return nest_of(list(sizes.values()), logic), arrays, values, expected


@pytest.mark.parametrize(
    ("spec", "dtype", "sizes"),
    [
        ("ik,kj->ij", np.float32, {"i": 67, "j": 131, "k": 141}),
        ("ik,kj->ij", np.float32, {"k": 70, "j": 90, "i": 7}),
        ("ki,jk->ij", np.float64, {"i": 45, "j": 53, "k": 61}),
        ("ik,jk->ij", np.float32, {"i": 5, "j": 23, "k": 301}),
        ("ik,kj->ji", np.int16, {"i": 70, "j": 19, "k": 33}),
        ("bik,kj->bij", np.int32, {"b": 3, "i": 13, "j": 37, "k": 29}),
        ("ik,k->i", np.float32, {"i": 103, "k": 77}),
        ("ij->j", np.float32, {"i": 103, "j": 177}),
        ("ij,ji->", np.float32, {"i": 33, "j": 47}),
        ("ijk->kij", np.uint8, {"i": 3, "j": 37, "k": 70}),
    ],
)
def test_sums_agree_with_numpy(spec, dtype, sizes):
    nest, arrays, values, expected = einsum(spec, dtype, **sizes)
    compiled(acc.autoschedule(nest, CRAMPED), arrays)(*values)
    np.testing.assert_array_equal(values[-1], expected)


@pytest.mark.parametrize(("width", "registers"), [(32, 16), (64, 32)])
def test_every_alternative_of_every_knob_is_right(width, registers):
    target = acc.Target(vector_bytes=width, vector_registers=registers, **SMALL_CACHES)
    nest, arrays, values, expected = einsum("ik,jk->ij", i=29, j=width * registers // 8 + 8, k=70)
    knobs, package = plan_with(nest, target, {})[1], acc.Package()
    assert {"tile_rows", "chunk", "block_columns", "pack_right", "parallel"} <= set(knobs)
    plans = [plan_with(nest, target, {n: k.alternatives[0]})[0] for n, k in knobs.items()]
    names = [package.add(plan, arrays, f"f{n}").name for n, plan in enumerate(plans)]
    library = built(package)
    for name in names:
        library[name](*values[:-1], result := values[-1].copy())
        np.testing.assert_array_equal(result, expected)


def test_the_plan_follows_the_accesses_and_not_the_order_of_the_loops():
    def outline(**sizes):
        nest = einsum("ik,kj->ij", **sizes)[0]
        for index, name in zip(nest.get_indices(), sizes, strict=True):
            index.name = name
        loops = str(acc.autoschedule(nest, AVX2)).splitlines()
        return [line for line in loops if "logic" not in line]

    usual = outline(i=300, j=400, k=500)
    assert usual == outline(k=500, j=400, i=300)
    assert "range(16):  # vectorized" in usual[-1]
    assert "range(6):  # unrolled" in usual[-2]


def test_threads_follow_the_target_and_the_work():
    def is_parallel(size, threads):
        nest = einsum("ij->i", i=size, j=size)[0]
        return "parallelize" in acc.autoschedule(nest, acc.Target(num_threads=threads)).to_python()

    assert is_parallel(2000, threads=4)
    assert not is_parallel(2000, threads=1)
    assert not is_parallel(20, threads=4)


def test_time_steps_stay_outside_a_vectorized_stencil():
    grid = numbers(2, 43, 70, dtype=np.int32)
    U, expected = like(grid), grid.copy()

    def logic(t, i, j):
        old = t % 2
        U[1 - old, i + 1, j + 1] = U[old, i, j + 1] + U[old, i + 2, j + 1] - U[old, i + 1, j]

    plan = acc.autoschedule(nest_of((5, 41, 68), logic), CRAMPED)
    assert "vectorize" in plan.to_python()
    compiled(plan, [U])(grid)
    for t in range(5):
        old = expected[t % 2]
        expected[1 - t % 2, 1:-1, 1:-1] = old[:-2, 1:-1] + old[2:, 1:-1] - old[1:-1, :-2]
    np.testing.assert_array_equal(grid, expected)


def test_a_padded_convolution_stays_inside_its_image():
    image, weights, out = numbers(21, 45), numbers(3, 3), np.zeros((21, 23), np.float32)
    A, W, B = like(image, Role.INPUT), like(weights, Role.INPUT), like(out)

    def logic(i, j, u, v):
        y, x = i + u - 1, 2 * j + v - 1
        inside = (y >= 0) & (y < 21) & (x >= 0) & (x < 45)
        acc.If(inside, lambda: B[i, j].set(B[i, j] + A[y, x] * W[u, v]))

    compiled(acc.autoschedule(nest_of((21, 23, 3, 3), logic)), [A, W, B])(image, weights, out)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1), (3, 3))[:, ::2]
    np.testing.assert_array_equal(out, np.einsum("ijuv,uv->ij", windows, weights))


@pytest.mark.parametrize("width", [1, 2, 67, 131])
def test_a_stencil_that_copies_its_border(width):
    size = acc.create_dimensions()
    A, B = Array(Role.INPUT, shape=(5, size)), Array(Role.OUTPUT, shape=(5, size))

    def logic(i, j):
        inside = (i > 0) & (i < 4) & (j > 0) & (j < size - 1)
        blur = acc.If(inside, lambda: B[i, j].set(A[i - 1, j] + A[i + 1, j + 1] - A[i, j - 1]))
        blur.Else(lambda: B[i, j].set(A[i, j]))

    a, found = numbers(5, width), np.zeros((5, width), np.float32)
    compiled(acc.autoschedule(nest_of((5, size), logic)), [size, A, B])(a, found)
    a[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 2:] - a[1:-1, :-2]
    np.testing.assert_array_equal(found, a)


def test_one_plan_serves_every_run_time_size():
    M, N, K = acc.create_dimensions()
    X, Y = Array(Role.INPUT, shape=(M, K)), Array(Role.INPUT, shape=(N, K))
    D = Array(Role.INPUT_OUTPUT, shape=(M, N))
    nest = nest_of((M, N, K), lambda i, j, k: D[i, j].set(D[i, j] + (X[i, k] - Y[j, k]) ** 2))
    distances = compiled(acc.autoschedule(nest, CRAMPED), (M, N, K, X, Y, D))
    for m, n, k in [(0, 3, 2), (1, 1, 1), (7, 33, 0), (13, 47, 35), (50, 600, 9)]:
        x, y, found = numbers(m, k), numbers(n, k) + 1, np.zeros((m, n), np.float32)
        distances(x, y, found)
        np.testing.assert_array_equal(found, ((x[:, None] - y) ** 2).sum(2))


def test_an_offset_that_is_known_only_later_may_be_anything():
    """With 0 for a shift, the loop would be free to vectorize."""
    shift = acc.create_parameters()
    A = Array(Role.INPUT_OUTPUT, shape=(65,))
    default = acc.Scalar(ScalarType.index, value=0)
    for offset, args, given, values in (
        (shift, [A], {shift: 1}, []),
        (default, [default, A], {}, [1]),
    ):
        nest = nest_of((64,), lambda i, offset=offset: A[i + offset].set(A[i] + 1))
        found = np.zeros(65, np.float32)
        compiled(acc.autoschedule(nest), args, parameters=given)(*values, found)
        np.testing.assert_array_equal(found, np.arange(65))


def test_a_parameter_that_is_no_size_needs_its_value():
    count = acc.create_parameters()
    A = Array(Role.INPUT_OUTPUT, shape=(9,))
    nest = nest_of((9,), lambda i: [A[i].set(A[i] + 1) for _ in range(count)])
    with pytest.raises(acc.InputError, match=r"count needs a value.*`parameters`"):
        acc.autoschedule(nest)
    plan, found = acc.autoschedule(nest, parameters={count: 3}), np.zeros(9, np.float32)
    compiled(plan, [A], parameters={count: 3})(found)
    assert (found == 3).all()


def test_a_constant_operand_and_a_call():
    case = Matmul(40, 70, 50, constant=True)
    case.check(acc.autoschedule(case.nest, CRAMPED))
    values, row = numbers(9, 4), Array(Role.INPUT_OUTPUT, shape=(4,))
    package, A = acc.Package(), like(values)
    double = package.add(nest_of((4,), lambda j: row[j].set(row[j] * 2)), [row])
    nest = nest_of((9,), lambda i: double(A.slice([0], [i])))
    name = package.add(plan_with(nest, CRAMPED, {"parallel": 1})[0], [A]).name
    built(package)[name](found := values.copy())
    np.testing.assert_array_equal(found, 2 * values)


def test_the_plan_is_an_ordinary_one():
    case = Matmul(40, 70, 50)
    plan = acc.autoschedule(case.nest)
    plan.cache(case.A, level=5)
    case.check(plan)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda case: acc.autoschedule(case.schedule), "takes a Nest"),
        (lambda case: acc.autoschedule(case.nest, 3), "expected a Target"),
        (lambda case: acc.autoschedule(case.nest, parameters=[{}]), "is a dict"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(acc.InputError, match=message):
        call(Matmul())
