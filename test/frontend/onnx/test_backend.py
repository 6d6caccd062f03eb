"""ONNX's Backend interface."""

import numpy as np
import onnx
import pytest
from support.graphs import normal
from support.onnx_models import model_of

from milliner import InputError, UnsupportedError
from milliner.onnx import backend

MODEL = model_of(
    """g (float[n] x, int64[2] shape, int64 row, float scale) => (float[] y, float[] z) {
        z = Reshape(x, shape)  t = Gather(z, row)  y = Mul(t, scale) }""",
    scale=np.float32(2),
)


def test_only_what_decides_a_shape_is_compiled_in(monkeypatch):
    graphs, compile_ = [], backend._compile
    monkeypatch.setattr(backend, "_compile", lambda graph: graphs.append(graph) or compile_(graph))
    prepared = backend.prepare(MODEL)
    for shape, row in [((2, 3), 0), ((2, 3), 1), ((3, 2), 2), ((2, 3), -1)]:
        x = normal(6, seed=row + 1)
        outputs = prepared.run([x, np.array(shape), np.int64(row)])
        np.testing.assert_array_equal(outputs["y"], x.reshape(shape)[row] * 2)
        np.testing.assert_array_equal(outputs[1], x.reshape(shape))
    assert [[each.name for each in graph.inputs] for graph in graphs] == [["x", "row"]] * 2


def test_an_input_overrides_its_initializer():
    inputs = {"x": normal(2), "shape": np.array([1, 2]), "row": np.int64(0), "scale": np.float32(3)}
    np.testing.assert_array_equal(backend.run_model(MODEL, inputs).y, normal(2) * 3)


def test_one_node_with_names_that_c_lacks():
    node = onnx.helper.make_node("Clip", ["a/b:0", "", "1 max"], ["out.0"])
    (y,) = backend.run_node(node, [normal(3, 4).T, np.float32(0)])
    np.testing.assert_array_equal(y, np.minimum(normal(3, 4).T, 0))


def test_misuse():
    assert backend.supports_device("CPU") and not backend.is_compatible(MODEL, "CUDA:0")
    with pytest.raises(UnsupportedError, match="must be 'CPU'"):
        backend.prepare(MODEL, "CUDA")
    with pytest.raises(InputError, match="takes 3 inputs, not 1"):
        backend.run_model(MODEL, [normal(6)])
    with pytest.raises(InputError, match="'shape' is missing"):
        backend.run_model(MODEL, {"x": normal(6)})
    with pytest.raises(InputError, match="'shape' must be int64, not float32"):
        backend.run_model(MODEL, [normal(6), np.array([2, 3], "float32"), np.int64(0)])
