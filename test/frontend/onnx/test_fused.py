"""What ONNX Runtime's optimiser writes, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support.graphs import listed
from support.onnx_models import model_of, run_in_onnxruntime

import milliner

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


ARRAYS = {
    "x": normal(2, 3, 8),
    "w": normal(8, 24),
    "b": normal(24),
    "narrow": normal(8, 20),
    "b20": normal(20),
    "g": normal(8),
    "k": normal(2, 5, 8),
    "v": normal(2, 5, 4),
    "past": normal(2, 2, 2, 2, 4),
    "old": normal(2, 2, 2, 4),
    "added": normal(1, 2, 3, 3),
    "ends": np.int32([3, 2]),
    "spans": np.int32([3, 2, 1, 0]),
    "flags": np.int32([[1, 1, 0], [1, 0, 1]]),
    "square": np.int32(RANDOM.random((2, 3, 3)) < 0.5) | np.eye(3, dtype=np.int32),
    "five": np.int32([[1, 1, 1, 0, 1], [1] * 5]),
    "ids": np.int32([[0, 7, 3], [2, 2, 5]]),
    "table": normal(8, 8),
    "image": normal(1, 2, 5, 5),
    "filters": normal(2, 2, 3, 3),
    "two": normal(2),
    "batches": normal(3, 2, 8),
}
NODES = [
    "y = Attention<num_heads=2>(x, w, b)",
    *(f"y = Attention<num_heads=2>(x, w, b, {x})" for x in ("ends", "spans", "flags", "square")),
    'y = Attention<num_heads=2, scale=0.3, mask_filter_value=-2.0>(x, w, b, flags, "", added)',
    "y = Attention<num_heads=2, qkv_hidden_sizes=[8, 8, 4]>(x, narrow, b20)",
    "y, z = Attention<num_heads=2, unidirectional=1>(x, w, b, five, past)",
    "y = MultiHeadAttention<num_heads=2>(x, k, v, b20, five)",
    "y = MultiHeadAttention<num_heads=2>(x, old, old)",
    'y = MultiHeadAttention<num_heads=2>(x, x, x, "", ends, added)',
    'y, z, t = MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x, b, "", "", old, old)',
    "y, z, t = EmbedLayerNormalization(ids, flags, table, table, table, g, g, flags)",
    'y, z = EmbedLayerNormalization<epsilon=0.1>(ids, "", table, table, "", g, g, "", flags)',
    "y = FusedMatMul<alpha=0.5, transB=1>(x, k)",
    "y = FusedMatMul<transA=1, transBatchB=1>(x, batches)",
    'y = FusedGemm<activation="LeakyRelu", activation_alpha=0.1, transA=1>(table, w, b)',
    'y = FusedConv<activation="Clip", activation_params=[0.0, 2.0], group=1>(image, filters)',
    'y = FusedConv<activation="Relu", pads=[1, 1, 1, 1]>(image, filters, two, image)',
]


def assert_agrees(graph, model, inputs):
    results = listed(graph.evaluate(**inputs))
    for found, wanted in zip(results, run_in_onnxruntime(model, inputs), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize("text", NODES)
def test_a_fused_node_agrees_with_onnx_runtime(text):
    outputs, call = text.split(" = ")
    model = model_of(f"g () => ({outputs}) {{ {outputs} = com.microsoft.{call} }}")
    inputs = {name: ARRAYS[name] for name in model.graph.node[0].input if name}
    for name, array in inputs.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, array.shape))
    assert_agrees(milliner.from_onnx(model), model, inputs)


def test_a_file_that_the_optimiser_wrote(tmp_path):
    import onnxruntime

    text = """g (float[n, 2, 5, 5] image) => (float[] y) {
        c = Conv(image, filters, two)  h = HardSigmoid(c)  f = Flatten(h)
        d = Gemm(f, w, g)  e = Tanh(d)  t = Transpose(e)  p = MatMul(t, e)  y = Mul(p, half) }"""
    weights = {name: ARRAYS[name] for name in ("filters", "two", "g")}
    model = model_of(text, w=normal(18, 8), half=np.float32(0.5), **weights)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path := tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert {"FusedConv", "FusedGemm", "FusedMatMul"} <= {
        x.op_type for x in onnx.load(path).graph.node
    }
    assert_agrees(milliner.from_onnx(path), model, {"image": normal(3, 2, 5, 5)})
