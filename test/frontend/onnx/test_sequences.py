"""Sequences and optionals, whose structure is known at compile time."""

import numpy as np
import pytest
from support.onnx_models import model_of, run_in_onnxruntime

import milliner
from milliner.onnx import backend

X = np.arange(15, dtype=np.float32).reshape(3, 5)
NUMBERS = {"one": np.int64(1), "two": np.int64(2), "back": np.int64(-1), "yes": np.True_}
APPEND = """<body = b (int64 i, bool c, seq(float[]) t) => (bool d, seq(float[]) u) {
    d = Identity(c)  row = Gather(x, i)  u = SequenceInsert(t, row) }>"""
EITHER = """<then_branch = a () => (seq(float[]) a) { a = SequenceConstruct(x) },
    else_branch = b () => (seq(float[]) b) { b = SequenceConstruct(x, x) }>"""


def model_with(nodes, outputs="float[] y"):
    return model_of(f"g (float[3, 5] x, int64 at) => ({outputs}) {{ {nodes} }}", **NUMBERS)


@pytest.mark.parametrize(
    "nodes",
    [
        "s = SplitToSequence<axis=1>(x, two)  y = SequenceAt(s, back)",
        "s = SplitToSequence<keepdims=0>(x)  y = SequenceAt(s, at)",
        "s = SplitToSequence(x)  t = SequenceErase(s, one)  u = SequenceInsert(t, x, back) "
        "y = ConcatFromSequence<axis=0>(u)",
        f"e = SequenceEmpty()  s = Loop(two, yes, e) {APPEND} "
        "y = ConcatFromSequence<axis=-1, new_axis=1>(s)",
        f"s = If(yes) {EITHER}  n = SequenceLength(s)  y = Gather(x, n)",
        "s = SplitToSequence(x)  t = SequenceMap(s, x) <body = b (float[] p, float[] q) => "
        "(float[] r) { r = Mul(p, q) }>  y = ConcatFromSequence<axis=1>(t)",
        "o = Optional(x)  h = OptionalHasElement(o)  v = OptionalGetElement(o)  n = Neg(x) "
        "y = Where(h, v, n)",
    ],
)
def test_agrees_with_onnx_runtime(nodes):
    model, inputs = model_with(nodes), {"x": X, "at": np.array(-2)}
    found = milliner.from_onnx(model).evaluate(**inputs)
    np.testing.assert_array_equal(found, run_in_onnxruntime(model, inputs)[0], strict=True)


def test_a_sequence_gives_an_output_for_each_item():
    model = model_with("s = SplitToSequence(x, two)  y = Neg(x)", "seq(float[]) s, float[] y")
    assert [each.name for each in milliner.from_onnx(model).outputs] == ["s[0]", "s[1]", "y"]
    (first, second), y = backend.prepare(model).run([X, np.array(0)])
    np.testing.assert_equal([first, second, y], [X[:2], X[2:], -X])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (f"c = Less(at, one)  y = If(c) {EITHER}", "must be known at compile time"),
        (f"e = SequenceEmpty()  y = Loop(at, yes, e) {APPEND}", "the trip count must be known"),
        ("s = SplitToSequence(x, two)  y = SequenceAt(s, at)", "--constant at=VALUE"),
        ("s = SequenceConstruct(x)  y = SequenceAt(s, two)", "of 1 has no position 2"),
        ("s = SequenceConstruct(x)  y = Not(s)", "takes no sequence"),
    ],
)
def test_refusals(nodes, message):
    with pytest.raises(milliner.MillinerError, match=message):
        milliner.from_onnx(model_with(nodes))
