"""Inputs on which other compilers' graph passes have gone wrong, compiled all the way."""

import numpy as np
import onnx
import pytest
from support.graphs import compiled, listed, normal, traced

from milliner import es, from_onnx
from milliner.pipeline import Pipeline


def imported(signature, nodes, opset=18):
    text = f'<ir_version: 10, opset_import: ["" : {opset}]> g {signature} {{ {nodes} }}'
    return from_onnx(onnx.parser.parse_model(text))


def test_a_transposed_bias_is_not_a_transposed_factor(tmp_path):
    graph = imported(
        "(float[2,2] a, float[2,2] b, float[2,2] c) => (float[2,2] y)",
        "t = Transpose(c)  y = Gemm(a, b, t)",
    )
    a, b, c = np.arange(12, dtype="f4").reshape(3, 2, 2)
    np.testing.assert_array_equal(compiled(graph, tmp_path)(a, b, c), a @ b + c.T)


def test_a_pad_counts_in_an_average_that_excludes_its_own(tmp_path):
    graph = imported(
        "(float[1,1,2,2] x) => (float[1,1,3,3] y)",
        """pads = Constant<value_ints = [0,0,1,1,0,0,1,1]>()  p = Pad(x, pads)
        y = AveragePool<kernel_shape = [2,2], count_include_pad = 0>(p)""",
    )
    y = compiled(graph, tmp_path)(np.ones((1, 1, 2, 2), "f4"))
    np.testing.assert_array_equal(y[0, 0], np.outer([0.5, 1, 0.5], [0.5, 1, 0.5]))


@pytest.mark.parametrize(("attribute", "axis"), [("<axes = [0]>", 0), ("", None)])
def test_a_norm_is_not_always_over_the_last_axis(tmp_path, attribute, axis):
    graph = imported(
        "(float[3,3] x) => (float[3,3] y)",
        f"""m = ReduceMean{attribute}(x)  d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean{attribute}(s)
        e = Constant<value_float = 0.5>()  t = Add(v, e)  r = Sqrt(t)  y = Div(d, r)""",
        opset=13,
    )
    x = normal(3, 3)
    expected = (x - x.mean(axis)) / np.sqrt(x.var(axis) + 0.5)
    np.testing.assert_allclose(compiled(graph, tmp_path)(x), expected, atol=1e-6)


def test_two_rules_leave_no_dangling_value():
    def formula(x):
        one = x.builder.constant(1.0)
        return es.Cast(x, "float32") * (one / es.Cast(one, "float32"))

    x = normal(3)
    for passes in (["es-simplify"], ["es-fold-constants", "es-simplify"]):
        graph = Pipeline(passes).optimise(traced(formula, x))
        graph.program.verify()
        assert "es." not in str(graph)
        np.testing.assert_array_equal(graph.evaluate(x), x)


def test_attention_takes_any_mask(tmp_path):
    q, k, v = (normal(1, 4, 8, seed=seed) for seed in range(3))

    def formula(q, k, v, keep):
        return es.Softmax(q @ k.transpose(0, 2, 1) / 2 + (1 - keep) * -1e4) @ v

    graph = traced(formula, q, k, v, normal(4))
    assert "es.attention" in str(Pipeline().optimise(graph))
    function = compiled(graph, tmp_path)
    for keep in np.array([[0, 1, 0, 1], [0, 0, 1, 1]], "f4"):
        weights = np.exp(q[0] @ k[0].T / 2) * keep
        expected = weights / weights.sum(1, keepdims=True) @ v
        np.testing.assert_allclose(function(q, k, v, keep), expected, atol=1e-5)


def test_constants_do_not_merge_across_cancellation(tmp_path):
    x, identity = np.array([[[1, -2], [1, 3]]], "f4"), np.eye(2, dtype="f4")

    def formula(x):
        convolved = es.Conv(x, identity[..., None])
        return (x + 1e8) - 1e8, (x @ identity + 1e8) - 1e8, es.Relu(convolved) * -1

    *cancelled, negated = compiled(traced(formula, x), tmp_path)(x)
    assert not np.any(cancelled)
    np.testing.assert_array_equal(negated, -np.maximum(x, 0))


def test_index_algebra(tmp_path):
    x = np.arange(20, dtype="f4").reshape(5, 4)
    y = compiled(traced(lambda x: x.reshape(10, 2).T, x), tmp_path)(x)
    np.testing.assert_array_equal(y, x.reshape(10, 2).T)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a.T @ b,
        lambda a, b: a @ b.T,
        lambda a, b: a.T @ b.T,
        lambda a, b: (a.T @ b.T).T,
    ],
)
def test_a_transposed_factor_is_never_copied(formula, tmp_path):
    a, b = normal(19, 19), normal(19, 19, seed=1)
    graph = traced(formula, a, b)
    assert Pipeline().until("kernels").run(graph).text().count("call @") == 1
    (y,) = listed(compiled(graph, tmp_path)(a, b))
    np.testing.assert_allclose(y, formula(a, b), atol=1e-5)
