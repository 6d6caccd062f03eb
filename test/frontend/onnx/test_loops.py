"""Scopes, trip counts, and the work that nested bodies take."""

import numpy as np
import pytest
from support.graphs import compiled, listed, normal
from support.onnx_models import model_of, run_in_onnxruntime

from milliner import InputError, UnsupportedError, from_onnx
from milliner.onnx import importer

X = normal(3)
NUMBERS = {"zero": 0, "one": 1, "two": 2, "five": 5, "most": 2**63 - 1, "yes": True}


def model_with(body, outputs="float[] y", inputs="float[3] x"):
    return model_of(f"g ({inputs}) => ({outputs}) {{ {body} }}", **NUMBERS)


def check(model, run):
    for found, wanted in zip(listed(run(X)), run_in_onnxruntime(model, {"x": X}), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-6, strict=True)


@pytest.mark.parametrize("limit", ["most", '""', "two"])
@pytest.mark.parametrize("test", ["j = Add(i, one) d = Less(j, five)", "d = Less(later, n)"])
def test_a_condition_that_only_counts(tmp_path, limit, test):
    model = model_with(
        f"""t, m, last, y = Loop({limit}, yes, zero, five, x) <body = b (
            int64 i, bool c, int64 time, int64 n, float[3] s
        ) => (bool d, int64 later, int64 same, float[3] u, float[3] row) {{
            later = Add(time, one)  same = Identity(n)  {test}  u = Add(s, x)  row = Neg(u) }}>"""
    )
    graph = from_onnx(model)
    assert str(graph).count("scf.while") == 1
    check(model, compiled(graph, tmp_path) if limit == "most" else graph.evaluate)


def test_a_growing_state_stops_when_its_condition_does():
    model = model_with("""y = Loop("", yes, x) <body = b (int64 i, bool c, float[n] s) =>
        (bool d, float[m] t) { d = Less(i, two)  t = Concat<axis=0>(s, x) }>""")
    check(model, from_onnx(model).evaluate)


def test_the_counter_has_the_shape_that_the_body_declares():
    model = model_with(
        """y, z = Loop(five, yes) <body = b (int64[1] i, bool[1] c) =>
            (bool[1] d, float[1] row, bool[1] e) {
            d = Identity(c)  row = Cast<to=1>(i)  e = Identity(c) }>""",
        "float[] y, bool[] z",
    )
    y, z = from_onnx(model).evaluate(X)
    assert (y.tolist(), z.tolist()) == ([[0], [1], [2], [3], [4]], [[True]] * 5)


def test_inner_names_hide_outer_ones():
    model = model_with("""
        a = Loop(two, yes, x) <body = b (int64 i, bool c, float[3] y) => (bool c, float[3] t)
            <float[3] w = {1, 2, 3}> { t = Add(y, w) }>
        w = Neg(a)  y = Abs(w)""")
    np.testing.assert_allclose(from_onnx(model).evaluate(X), abs(X + np.array([2, 4, 6])), 1e-6)


def test_a_subgraph_that_lists_its_initializers_as_inputs():
    model = model_with("""y = If(yes) <
        then_branch = a (float[3] w) => (float[3] a) <float[3] w = {1, 2, 3}> { a = Add(x, w) },
        else_branch = b () => (float[3] b) { b = Neg(x) }>""")
    model.ir_version = 3
    np.testing.assert_allclose(from_onnx(model).evaluate(X), X + np.array([1, 2, 3]), 1e-6)


LEVELS = {
    "scan": "t@, r@ = Scan(s@, pair) <num_scan_inputs=1, body = b (float[3] s#, float e#) => "
    "(float[3] t#, float e#) { BODY }>",
    "loop": "t@ = Loop(two, yes, s@) <body = b (int64 i#, bool c#, float[3] s#) => "
    "(bool c#, float[3] t#) { BODY }>",
    "table": "t@, r@ = Loop(two, yes, s@) <body = b (int64 i#, bool c#, float[3] s#) => "
    "(bool c#, float[3] t#, int64 i#) { BODY }>",
    "once": "t@ = Loop(one, yes, s@) <body = b (int64 i#, bool c#, float[] s#) => "
    "(bool c#, float[] t#) { BODY }>",
    "if": "t@ = If(flag) <else_branch = e () => (float[3] e#) { e# = Neg(s@) }, "
    "then_branch = b () => (float[3] t#) { s# = Neg(s@) BODY }>",
}


def nested(level, depth, innermost):
    body = innermost.replace("@", str(depth))
    for at in reversed(range(depth)):
        body = LEVELS[level].replace("@", str(at)).replace("#", str(at + 1)).replace("BODY", body)
    return model_with(body, "float[] t0", "float[3] s0, float[2] pair, bool flag, int64[1] size")


@pytest.fixture
def few_nodes(monkeypatch):
    monkeypatch.setattr(importer, "MAX_NODES", 200)


@pytest.mark.parametrize("level", LEVELS)
def test_nested_bodies_are_built_once(few_nodes, level):
    assert from_onnx(nested(level, 25, "t@ = Neg(s@)")).outputs[0].shape == (3,)
    for innermost, message in [
        ("t@ = ReduceSum(s@, size)", "depends on 'size'"),
        ("n = Cast<to=7>(s@) t@ = ReduceSum(s@, n)", "depends on 's0'"),
        ("t@ = ImageDecoder(s@)", "not supported"),
    ]:
        with pytest.raises(UnsupportedError, match=message):
            from_onnx(nested(level, 25, innermost))


def test_only_the_loop_that_decides_a_shape_is_unrolled(few_nodes):
    innermost = "r = Range(zero, i1, one) n = Size(r) f = Cast<to=1>(n) t@ = Add(s@, f)"
    assert str(from_onnx(nested("table", 25, innermost))).count("scf.while") == 2 * 24
    found = from_onnx(nested("table", 3, innermost)).evaluate(X, X[:2], True, [0])
    np.testing.assert_allclose(found, X + 4, 1e-6)


def test_single_steps_may_change_a_shape(few_nodes):
    graph = from_onnx(nested("once", 25, "t@ = Concat<axis=0>(s@, s@)"))
    assert graph.outputs[0].shape == (6,)


def test_graphs_that_nest_too_deep(tmp_path):
    model = nested("if", 1, "t@ = Neg(s@)")
    graph = model.graph
    for depth in range(2000):
        graph = graph.node.add().attribute.add().g
        graph.name = "inner"
        if depth == 40:
            (tmp_path / "deep.onnx").write_bytes(model.SerializeToString())
    for given in tmp_path / "deep.onnx", model:
        with pytest.raises(InputError, match=r"nest .*deep"):
            from_onnx(given)
