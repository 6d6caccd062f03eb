"""Models whose sizes stay open, or are decided by data, against ONNX Runtime."""

import argparse

import numpy as np
import pytest
from support.fuzz_onnx import run
from support.graphs import compiled, listed, normal
from support.onnx_models import model_of, run_in_onnxruntime

from milliner import InputError, UnsupportedError, from_onnx
from milliner.tools.models import declare_model

NUMBERS = {"zero": 0, "one": 1, "two": 2, "most": 2**63 - 1, "yes": True}
LISTS = {"first": [0], "second": [1], "last": [-1], "end": [2**63 - 1], "pair": [2]}


def model_with(body, inputs="float[a, b] x", outputs="float[] y", **weights):
    return model_of(f"g ({inputs}) => ({outputs}) {{ {body} }}", **NUMBERS, **LISTS, **weights)


def check(model, function, *calls):
    for inputs in calls:
        wanted = run_in_onnxruntime(model, inputs)
        for found, expected in zip(listed(function(**inputs)), wanted, strict=True):
            np.testing.assert_allclose(found, expected, 1e-5, 1e-6, strict=True)


def shapes_of(model, **options):
    return [repr(list(each.shape)) for each in from_onnx(model, **options).inputs]


def test_naming_and_bounding_axes():
    model = model_with("y = Neg(x)", "float[n, ?, None, None] x, float[n, 3] z")
    assert shapes_of(model) == ["[n, x_1, x_2, x_3]", "[n, 3]"]
    assert shapes_of(model, dims={"n": 2, "x_2": 5}) == ["[2, x_1, 5, x_3]", "[2, 3]"]
    assert shapes_of(model, dims={"None": 4})[0] == "[n, x_1, 4, 4]"
    assert shapes_of(model, shapes={"x": (2, "c", "s", "s")}) == ["[2, c, s, s]", "[2, 3]"]
    assert shapes_of(model, shapes={"z": ("m", 3)}, dims={"m": 7})[1] == "[7, 3]"
    size = from_onnx(model, dims={"n": (1, 8)}).inputs[0].shape[0].atom
    assert (size.low, size.high) == (1, 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"a": (5, 2)}}, "the least and the greatest"),
        ({"dims": {"a": (1, 4)}, "shapes": {"x": (5, 1)}}, r"it is 1\.\.4 already"),
        ({"shapes": {"x": ("a",)}}, "contradicts the model"),
    ],
)
def test_bounds_that_do_not_fit(options, message):
    with pytest.raises(InputError, match=message):
        from_onnx(model_with("y = Neg(x)"), **options)


def test_flags():
    declare_model(parser := argparse.ArgumentParser())
    given = parser.parse_args(["--dim=n=1..512", "--dim=m=3", "--shape=x=max,3,h", "--shape=z=1x8"])
    assert given.dim == [("n", (1, 512)), ("m", 3)]
    assert given.shape == [("x", ("max", 3, "h")), ("z", (1, 8))]


def test_an_operator_forces_a_size():
    model = model_with("s = Squeeze(x)  y = MatMul(x, w)", "float[2, depth] x", w=normal(4, 3))
    assert shapes_of(model) == ["[2, 4]"]


def test_a_refusal_suggests_the_size_to_fix():
    with pytest.raises(UnsupportedError, match=r"(?s)'Squeeze_0' \(Squeeze\).*--dim a=N"):
        from_onnx(model_with("y = Squeeze(x)", "float[a, 3] x"))


CHAINS = {
    "swap": "r = Slice(s, last, before, first, last)  y = Reshape(x, r)",
    "halves": "h = Mul(f, half) d = Floor(h) n = Cast<to=7>(d) y = Slice(x, z, n)",
    "tenths": "h = Mul(f, tenth) d = Ceil(h) n = Cast<to=7>(d) y = Slice(x, z, n)",
    "thirds": "h = Div(f, three) n = Cast<to=7>(h) y = Pad(x, n, , last)",
    "expand": "e = Equal(s, last)  t = Where(e, second, s)  y = Expand(half, t)",
    "choice": "e = Less(s, pair)  t = Where(e, pair, s)  y = ConstantOfShape(t)",
    "range": "n = Gather(s, one)  r = Range(one, n, two)  y = Cast<to=1>(r)",
    "tile": "n = ReduceProd(s)  t = Concat<axis=0>(second, n)  y = Tile(x, t)",
    "scatter": "t = ScatterElements(s, first, last)  y = Reshape(x, t)",
}


@pytest.mark.parametrize("name", CHAINS)
def test_shapes_that_travel_as_data_leave_no_kernel(name):
    floats = {"half": np.float32(0.5), "tenth": np.float32(0.1), "three": np.float32(3)}
    body = f"s = Shape(x)  f = Cast<to=1>(s)  {CHAINS[name]}"
    model = model_with(body, **floats, before=[-3], z=[0, 0])
    graph = from_onnx(model)
    assert not any(f'"es.{op}"' in str(graph) for op in ("measure", "size", "concat"))
    sizes = [(1, 1), (2, 3), (7, 10), (30, 29), (50, 1)]
    check(model, graph.evaluate, *({"x": normal(*shape)} for shape in sizes))


def test_a_factor_that_rounding_can_tip_over_is_left_to_the_call():
    body = "s = Shape(x) f = Cast<to=1>(s) h = Mul(f, k) d = Ceil(h) n = Cast<to=7>(d)"
    model = model_with(f"{body} y = ConstantOfShape(n)", "float[a] x", k=np.float32(0.6))
    check(model, from_onnx(model).evaluate, *({"x": normal(n)} for n in range(0, 130, 5)))


@pytest.mark.parametrize(("start", "scatters"), [("zero", False), ("one", True)])
def test_assigning_to_a_column(start, scatters):
    model = model_with(
        f"""s = Shape(x)  n = Gather(s, zero)  r = Range({start}, n, one)
        rows = Unsqueeze(r, second)  t = Shape(rows)  columns = Expand(last, t)
        v = Cast<to=1>(rows)
        p = Unsqueeze(rows, last)  q = Unsqueeze(columns, last)  grid = Concat<axis=-1>(p, q)
        y = ScatterND(x, grid, v)""",
        "float[a, 3] x",
    )
    graph = from_onnx(model)
    assert ("es.scatter" in str(graph)) == scatters
    check(model, graph.evaluate, *({"x": normal(n, 3)} for n in (1, 2, 5)))


def test_counts_that_are_made_alike_are_one_size():
    model = model_with(
        "p = NonZero(x) q = NonZero(x) y = Add(p, q)", "float[a, b] x", outputs="int64[] y"
    )
    assert str(from_onnx(model)).count("es.measure") == 1


LOOP = """last_state, y = Loop({limit}, yes, x) <body = b (int64 i, bool c, float[a] s) =>
    (bool d, float[a] t, float[] row) {{ t = Div(s, k)  {test}  {row} }}>"""
EARLY = "m = ReduceMax<keepdims=0>(t)  d = Greater(m, k)"
PREFIX = "j = Unsqueeze(i, first)  u = Slice(t, first, j)  row = ReduceSum(u)"
DECIDED = {
    "early": LOOP.format(limit="most", test=EARLY, row="row = Neg(t)"),
    "counted": LOOP.format(limit="n", test="d = Identity(c)", row=PREFIX),
    "both": LOOP.format(limit="n", test=EARLY, row="row = Neg(t)"),
    "branch": """c = Greater(n, one)  y = If(c) <
        then_branch = p () => (float[] p) { m = Greater(x, k)  p = Compress(x, m) },
        else_branch = q () => (float[] q) { q = Concat<axis=0>(x, x) }>""",
    "unique": "r = Round(x)  y = Unique<sorted=0>(r)",
    "running": "r = Round(x)  y = CumSum<exclusive=1, reverse=1>(r, zero)",
    "cut": "j = Unsqueeze(n, first)  e = Neg(j)  u = Slice(x, e, end)  y = Tile(u, j)",
}


@pytest.mark.parametrize("name", DECIDED)
def test_sizes_that_data_decides(tmp_path, name):
    model = model_with(DECIDED[name], "float[a] x, int64 n", k=np.float32(2))
    calls = [{"x": normal(a) * 40, "n": np.array(n)} for a, n in [(5, 3), (1, 1), (37, 20)]]
    graph = from_onnx(model)
    check(model, graph.evaluate, *calls)
    check(model, compiled(graph, tmp_path), *calls)


def test_suppression(tmp_path):
    model = model_with(
        "y = NonMaxSuppression<center_point_box=1>(boxes, scores, limit, overlap, least)",
        "float[a, n, 4] boxes, float[a, c, n] scores, int64[1] limit",
        "int64[] y",
        overlap=np.float32([0.3]),
        least=np.float32([0.2]),
    )
    draw = np.random.default_rng(0).random
    calls = [
        {"boxes": draw((a, n, 4), "f"), "scores": draw((a, c, n), "f"), "limit": np.array([limit])}
        for a, c, n, limit in [(2, 3, 300, 1000), (1, 2, 50, 4), (1, 1, 1, 0)]
    ]
    check(model, compiled(from_onnx(model), tmp_path), *calls)


def test_random_nodes_at_open_sizes():
    counts, failures = run(range(500), compile_every=125, is_open=True)
    assert not failures, failures[0]
    assert counts["reference and runtime"] > 300
    assert counts["compiled"] > 2


def test_nothing_to_keep(tmp_path):
    model = model_with(
        "p = NonZero(x)  m = Greater(x, x)  c = Compress(x, m)  u = Unique(x)  s = CumSum(x, zero)",
        "float[a] x",
        "int64[] p, float[] c, float[] u, float[] s",
    )
    function = compiled(from_onnx(model), tmp_path)
    for count in 0, 1, 4:
        found = [each.shape for each in function(np.zeros(count, np.float32))]
        assert found == [(1, 0), (0,), (min(count, 1),), (count,)]
