"""Each rule, and its near misses, against the same formula run on NumPy arrays."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from support.graphs import listed, normal, op_counts, optimised, traced

from milliner import InputError, es
from milliner.dialects.program import Program
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import GRAPH

NUMPY = SimpleNamespace(
    Concat=np.concatenate,
    Erf=lambda x: np.vectorize(math.erf)(x).astype(x.dtype),
    Expand=np.broadcast_to,
    Gather=np.take,
    ReduceMean=lambda x, axes, keepdims: x.mean(axes, keepdims=keepdims),
    ReduceSum=np.sum,
    Softmax=lambda x, axis: (
        (e := np.exp(x - x.max(axis, keepdims=True))) / e.sum(axis, keepdims=True)
    ),
    Sqrt=np.sqrt,
    Tanh=np.tanh,
    Where=np.where,
)
SPECIAL = np.array([[0, -0.0, 1, -1, 2.5], [np.inf, -np.inf, np.nan, 1e-45, 3e38]], np.float32)


def check(formula, *arrays, exact=False):
    """Compare `formula(es, ...)`, optimised, with `formula(NUMPY, ...)`, and count its ops."""
    graph = optimised(traced(lambda *inputs: formula(es, *inputs), *arrays))
    with np.errstate(all="ignore"):
        wanted = listed(formula(NUMPY, *arrays))
    for found, expected in zip(listed(graph.evaluate(*arrays)), wanted, strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if exact:
            np.testing.assert_array_equal(found, expected)
            assert ((np.signbit(found) == np.signbit(expected)) | np.isnan(found)).all()
        else:
            np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6)
    return op_counts(graph)


@pytest.mark.parametrize(
    ("formula", "left"),
    [
        (lambda f, x: (1 * x / 1 - 0 + -0.0) ** 1, []),
        (lambda f, x: x + 0, ["add"]),
        (lambda f, x: x - -0.0, ["sub"]),
        (lambda f, x: 0 - x, ["sub"]),
        (lambda f, x: x * 0, ["mul"]),
        (lambda f, x: x * np.ones((1, 1, 1), "f4"), ["mul"]),
        (lambda f, x: (x + 1e8) - 1e8, ["add", "sub"]),
        (lambda f, x: x**2, ["mul"]),
        (lambda f, x: x.astype("float32") * 1, []),
        (lambda f, x: x.astype("float64").astype("float32"), []),
        (lambda f, x: x.astype("float16").astype("float32"), ["cast", "cast"]),
        (lambda f, x: x.T.T.reshape(10).reshape(2, 5), []),
        (lambda f, x: x.reshape(5, 2).T, ["reshape", "transpose"]),
        (lambda f, x: x[None].transpose(1, 0, 2).transpose(0, 2, 1), ["reshape"]),
        (lambda f, x: x[::-1, 4::-2][1:, ::-1], ["slice"]),
        (lambda f, x: x[::-1][::-1], []),
        (lambda f, x: f.Expand(f.Expand(x, (1, 2, 5)), (3, 2, 5)), ["expand"]),
        (lambda f, x: f.Gather(x, -2, 1), ["reshape", "slice"]),
        (lambda f, x: f.Gather(x, [[1]], 0), ["reshape", "slice"]),
        (lambda f, x: f.Concat([x[:0], x], 0), []),
        (lambda f, x: f.Concat([x, x[:0], x], 0), ["concat"]),
        (lambda f, x: f.ReduceSum(x[:, 2:], ()), ["slice"]),
        (lambda f, x: (x * 2 - x * 2, x * 3), ["mul", "mul", "sub"]),
    ],
)
def test_simplification_keeps_every_bit(formula, left):
    assert sorted(check(formula, SPECIAL, exact=True).elements()) == left


def test_square_root_is_still_pow():
    graph = optimised(traced(lambda x: x**0.5, SPECIAL))
    found = graph.evaluate(SPECIAL)
    assert "pow" not in op_counts(graph)
    expected = [[0, 0, 1, np.nan, 2.5**0.5], [np.inf, np.inf, np.nan, 2**-74.5, 3e38**0.5]]
    np.testing.assert_allclose(found, expected, rtol=1e-7)
    assert not np.signbit(found[0, 1])


@pytest.mark.parametrize(
    ("own", "other", "casts"),
    [
        ("int8", "uint16", 0),
        ("int16", "float32", 0),
        ("bool", "float16", 0),
        ("int32", "float32", 2),
        ("int32", "int8", 2),
        ("uint8", "bool", 2),
    ],
)
def test_cast_round_trips(own, other, casts):
    x = np.array([0, 1, -1, 127, -128, 2**24 + 1]).astype(own)
    assert check(lambda f, x: x.astype(other).astype(own), x, exact=True)["cast"] == casts


def test_constants_fold_unless_they_would_grow():
    table, x = normal(100, 3), normal(100, 100)

    def formula(f, x):
        constant = x.builder.constant(table) if f is es else table
        return x @ f.Tanh(constant * 2)[::-1], x + constant @ constant.T

    assert check(formula, x / 100) == {"matmul": 2, "add": 1}


def test_a_constant_index_out_of_range_still_fails():
    graph = optimised(traced(lambda x: x + es.Gather(x.builder.constant([1.0]), 1), normal(3)))
    with pytest.raises(InputError, match="index 1 is out of range"):
        graph.evaluate(normal(3))


def layer_norm(f, x, axes=-1, variance_axes=None, keepdims=True, epsilon=1e-5, root=None):
    centred = x - f.ReduceMean(x, axes, keepdims)
    variance = f.ReduceMean(centred**2, axes if variance_axes is None else variance_axes, keepdims)
    return root(centred, epsilon + variance) if root else centred / f.Sqrt(variance + epsilon)


@pytest.mark.parametrize(
    ("options", "fires"),
    [
        ({}, True),
        ({"axes": (2, 1), "epsilon": 0.5}, True),
        ({"axes": (0, 1, 2)}, True),
        ({"root": lambda d, v: v**-0.5 * d}, True),
        ({"root": lambda d, v: d * (1 / v**0.5)}, True),
        ({"root": lambda d, v: d * v**0.5}, False),
        ({"root": lambda d, v: d * (2 / v**0.5)}, False),
        ({"root": lambda d, v: v**0.5 / (d + 10)}, False),
        ({"axes": 0}, False),
        ({"axes": ()}, False),
        ({"axes": (0, 2)}, False),
        ({"variance_axes": 1}, False),
        ({"variance_axes": (1, 2)}, False),
        ({"keepdims": False}, False),
        ({"epsilon": np.array([1, 2, 3], "f4")}, False),
        ({"epsilon": np.ones((1, 1, 1, 1), "f4")}, False),
    ],
)
def test_layer_norm(options, fires):
    def formula(f, x, scale, bias):
        return bias + scale * layer_norm(f, x, **options)

    counts = check(formula, normal(3, 3, 3), normal(3), normal(1, 3))
    assert counts == {"layer_norm": 1} if fires else "layer_norm" not in counts


@pytest.mark.parametrize(
    ("tail", "left"),
    [
        (lambda y, w: (y + w) * w, ["mul"]),
        (lambda y, w: y * w * w + w, ["add", "mul"]),
        (lambda y, w: y * y, ["mul"]),
        (lambda y, w: (y * w, y), ["mul"]),
        (lambda y, w: y * w[:, None], ["mul", "reshape"]),
        (lambda y, w: y + w[None, None], ["add", "reshape"]),
    ],
)
def test_what_a_norm_does_not_take_in(tail, left):
    counts = check(lambda f, x, w: tail(layer_norm(f, x), w), normal(3, 3), normal(3))
    assert sorted(counts.elements()) == sorted(["layer_norm", *left])


ROOT, SLOPE = math.sqrt(2), math.sqrt(2 / math.pi)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("gate", "fires"),
    [
        (lambda f, x: f.Erf(x / ROOT) + 1, True),
        (lambda f, x: 1 + f.Erf(1 / ROOT * x), True),
        (lambda f, x: 1 + f.Tanh(SLOPE * (x + 0.044715 * x**3)), True),
        (lambda f, x: f.Tanh((x * x * x * 0.044715 + x) * SLOPE) + 1, True),
        (lambda f, x: 1 + f.Tanh(x * SLOPE * (1 + 0.044715 * x * x)), True),
        (lambda f, x: f.Erf(x / 1.41421) + 1, False),
        (lambda f, x: f.Erf(x * ROOT) + 1, False),
        (lambda f, x: f.Erf(x / ROOT) + 1.000001, False),
        (lambda f, x: f.Erf(x / ROOT) - 1, False),
        (lambda f, x: f.Erf(x.T / ROOT) + 1, False),
        (lambda f, x: f.Tanh(x / ROOT) + 1, False),
        (lambda f, x: 1 + f.Tanh(SLOPE * (x + 0.0447 * x**3)), False),
        (lambda f, x: 1 + f.Tanh(SLOPE * (x + 0.044715 * x**2)), False),
    ],
)
def test_gelu_in_every_order(gate, fires, dtype):
    for order in itertools.permutations(range(3)):

        def formula(f, x, order=order):
            x = x * 1.5 + 1  # The operand is arithmetic too, and must not be read into the formula.
            factors = x, 0.5, gate(f, x)
            return factors[order[0]] * factors[order[1]] * factors[order[2]]

        assert check(formula, normal(4, 4, dtype=dtype))["gelu"] == fires


@pytest.mark.parametrize("keep", [[0, 1, 0, 1], [0, 0, 1, 1], [0, 0, 0, 0]])
@pytest.mark.parametrize(
    ("scores", "axis", "fires"),
    [
        (lambda f, q, k, m: q @ k / 3 + m, -1, True),
        (lambda f, q, k, m: m + 0.3 * (q @ k), 2, True),
        (lambda f, q, k, m: (q / 2) @ (k * 0.7) + m, -1, True),
        (lambda f, q, k, m: q @ k.transpose(0, 2, 1), -1, True),
        (lambda f, q, k, m: q @ k + k @ q, -1, True),
        (lambda f, q, k, m: q @ k + m, 1, False),
        (lambda f, q, k, m: (q @ k + m) / 3, -1, False),
        (lambda f, q, k, m: q @ k - m * -1, -1, False),
        (lambda f, q, k, m: (s := q @ k) + s, -1, False),
        (lambda f, q, k, m: 0.1 / (q @ k), -1, False),
        (lambda f, q, k, m: q @ k * np.arange(4, dtype="f4"), -1, False),
        (lambda f, q, k, m: q @ k[:1], -1, False),
        (lambda f, q, k, m: q[:, :1] @ k + q, -1, False),
        (lambda f, q, k, m: f.Where(m == 0, q @ k, -1e9), -1, True),
        (lambda f, q, k, m: q @ k + q + m, -1, True),
        (lambda f, q, k, m: q @ k + 1e8 + -1e8, -1, False),
    ],
)
def test_attention(scores, axis, fires, keep):
    mask = (1 - np.array(keep, "f4")) * np.finfo("f4").min
    q, k, v = (normal(2, 4, 4, seed=seed) for seed in range(3))
    counts = check(lambda f, q, k, v, m: f.Softmax(scores(f, q, k, m), axis) @ v, q, k, v, mask)
    assert counts["attention"] == fires


A, B, C = normal(3, 2), normal(3, 4), normal(3, 3)


@pytest.mark.parametrize("shape", [(3,), (3, 3), (2, 3, 3)])
@pytest.mark.parametrize(
    ("formula", "products"),
    [
        (lambda f, x: (x @ A + A[0], B[1] + x @ B, x @ C + 2), 1),
        (lambda f, x: (f.Tanh(x @ A), x @ B + B[:1]), 1),
        (lambda f, x: (x @ A, x @ C + C), 1),
        (lambda f, x: (x @ A, x @ C + C[:, :1]), 1),
        (lambda f, x: ((y := x @ A) + A[0], y, x @ B + B[0]), 1),
        (lambda f, x: x @ C + x @ C.T, 1),
        (lambda f, x: ((y := x @ C + C[0]) @ A, x @ B, y @ B), 2),
        (lambda f, x: (x @ A, C @ x), 2),
        (lambda f, x: (x @ A, x @ C[0], x @ B[None]), 3),
    ],
)
def test_sibling_products(formula, products, shape):
    assert check(formula, normal(*shape))["matmul"] == products


def test_a_long_chain_needs_no_recursion():
    def formula(f, x):
        for _ in range(600):
            x = (x.T * 1).T + 1
        return x

    assert check(formula, SPECIAL[:1], exact=True) == {"add": 600}


def test_a_module_without_es_ops_is_left_alone():
    program = Program.parse("""
        func.func private @declared()
        func.func @f(%i: index) -> (index, index) {
          %unused = arith.constant 1 : index
          %0 = arith.addi %i, %i : index
          %1 = arith.addi %i, %i : index
          return %0, %1 : index, index
        }""")
    before = program.text()
    Pipeline(GRAPH).run(program)
    assert program.text() == before
