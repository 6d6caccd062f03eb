"""Corners of the specification, and what exporters write beside it."""

import numpy as np
import onnx
import pytest
from support.fuzz_onnx import run
from support.graphs import compiled, normal
from support.onnx_models import model_of

from milliner import from_onnx


def imported(body, x, opset=18, **weights):
    kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
    text = f"g ({kind}{list(x.shape)} x) => (float[] y) {{ {body} }}"
    return from_onnx(model_of(text, opset, **weights))


def result(body, x, opset=18, **weights):
    return imported(body, x, opset, **weights).evaluate(x)


def test_random_nodes():
    counts, failures = run(range(1200), compile_every=40)
    assert not failures, failures[0]
    assert counts["reference and runtime"] > 700
    assert counts["compiled"] > 25


@pytest.mark.parametrize(
    ("attributes", "wanted"),
    [
        ("strides=[3], output_shape=[8]", [1, 2, 3, 2, 4, 6, 0, 0]),
        ('strides=[3], output_shape=[7], auto_pad="SAME_UPPER"', [1, 2, 3, 2, 4, 6, 0]),
        ('strides=[5], auto_pad="SAME_LOWER"', [1, 2, 3, 0, 0, 2, 4, 6, 0, 0]),
        ('strides=[3], auto_pad="VALID", pads=[1, 1]', [1, 2, 3, 2, 4, 6]),
    ],
)
def test_a_transposed_convolution_grows_at_its_end(attributes, wanted):
    x, w = np.array([[[1, 2]]], "f4"), np.array([[[1, 2, 3]]], "f4")
    assert result(f"y = ConvTranspose<{attributes}>(x, w)", x, w=w).tolist() == [[wanted]]


@pytest.mark.parametrize("name", ["Conv", "MaxPool", "AveragePool", "LpPool"])
def test_auto_pad(name):
    def window(*attributes):
        listed = ", ".join(["kernel_shape=[3, 3], strides=[2, 2]", *attributes])
        inputs = "x, w" if name == "Conv" else "x"
        return result(f"y = {name}<{listed}>({inputs})", normal(1, 2, 6, 6), w=normal(2, 2, 3, 3))

    pads = "pads=[1, 1, 1, 1]"
    np.testing.assert_array_equal(window('auto_pad="VALID"', pads), window())
    np.testing.assert_array_equal(window('auto_pad=""', pads), window(pads))
    if name != "Conv":
        np.testing.assert_array_equal(window('auto_pad="VALID", ceil_mode=1'), window())


X, ROW = normal(2, 3, 3), np.array([1, 2, 3], "f4")
CHANNELS = ROW[:, None]
NORMALISED = (X - CHANNELS) / np.sqrt(CHANNELS + 1e-5) * CHANNELS + CHANNELS
STANDARD = (X - X.mean(2, keepdims=True)) / np.sqrt(X.var(2, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    ("opset", "body", "wanted"),
    [
        (6, "y = PRelu(x, r)", np.where(X < 0, X * CHANNELS, X)),
        (7, "y = PRelu(x, r)", np.where(X < 0, X * ROW, X)),
        (6, "y = Add<broadcast=1, axis=1>(x, r)", X + CHANNELS),
        (6, "y = Mul<broadcast=1>(x, r)", X * ROW),
        (1, "y = Relu<consumed_inputs=[0]>(x)", X.clip(0)),
        (7, "y = BatchNormalization<spatial=0>(x, r, r, r, r)", NORMALISED),
        (9, 'y, "", "" = BatchNormalization(x, r, r, r, r)', NORMALISED),
        (15, 'y, "", "", "", "" = BatchNormalization(x, r, r, r, r)', NORMALISED),
        (11, "y = LayerNormalization(x, r)", STANDARD * ROW),
        (18, "y = GroupNormalization<num_groups=3>(x, r, r)", STANDARD * CHANNELS + CHANNELS),
        (18, 'y = Neg<__source="a.py", __line=3>(x)', -X),
        (11, "y = ReduceSum<axes=[1, -2]>(x)", X.sum(1, keepdims=True)),
    ],
)
def test_old_opsets_and_exporters_habits(opset, body, wanted):
    np.testing.assert_allclose(result(body, X, opset, r=ROW), wanted, atol=1e-5)


@pytest.mark.parametrize(
    "body",
    ["GroupNormalization<num_groups=1>(x, one, zero)", "MeanVarianceNormalization<axes=[2]>(x)"],
)
def test_a_variance_survives_a_large_mean(body):
    x = normal(1, 1, 64) + 1000
    found = result(f"y = {body}", x, 21, one=np.ones(1, "f4"), zero=np.zeros(1, "f4"))
    np.testing.assert_allclose(found, (x - x.mean(dtype=float)) / x.std(dtype=float), atol=1e-3)


def test_a_missing_limit_clips_infinities():
    x, most = np.array([-np.inf, 1, np.inf], "f4"), np.finfo("f4").max
    assert result("y = Clip(x, zero)", x, zero=np.float32(0)).tolist() == [0, 1, most]
    assert result("y = Clip(x, , zero)", x, zero=np.float32(0)).tolist() == [-most, 0, 0]


def test_a_range_is_counted_in_float64():
    ends = dict(zip("abd", np.array([0.3, -0.2, -0.1], "f4"), strict=True))
    assert result("y = Range(a, b, d)", ROW, **ends).shape == (6,)


def test_a_whole_place_is_not_rounded_up():
    body = """y = Resize<nearest_mode="ceil",
        coordinate_transformation_mode="half_pixel_symmetric">(x, , scale)"""
    found = result(body, np.arange(7, dtype="f4"), 19, scale=np.array([1.5], "f4"))
    assert found.tolist() == [0, 1, 2, 2, 3, 4, 4, 5, 6, 6]


def test_integers_take_a_rounded_extrapolation_value():
    body = """y = Resize<extrapolation_value=6.75,
        coordinate_transformation_mode="tf_crop_and_resize">(x, roi, , size)"""
    found = result(body, np.array([1, 2], "int32"), roi=np.array([0, 2], "f4"), size=[3])
    assert found.tolist() == [1, 2, 7]


def test_a_scatter_with_no_coordinates():
    body = 'y = ScatterND<reduction="add">(x, at, u)'
    found = result(body, ROW, at=np.zeros((2, 0), "int64"), u=np.ones((2, 3), "f4"))
    assert found.tolist() == [3, 4, 5]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_a_very_long_axis(tmp_path, mode):
    x = np.random.default_rng(0).integers(256, size=2**24 + 5, dtype="uint8")
    graph = imported(f'y = Pad<mode="{mode}">(x, pads)', x, 19, pads=[3, 2])
    assert np.array_equal(compiled(graph, tmp_path)(x), np.pad(x, (3, 2), mode))


@pytest.mark.parametrize(
    "body",
    [
        "y = ArgMax<axis=2>(x)",
        "y = Hardmax(x)",
        "y = Trilu(x)",
        "y = AveragePool<kernel_shape=[3], pads=[1, 1]>(x)",
        "m, y = MaxPool<kernel_shape=[2]>(x)",
        "y = Resize(x, , scales)",
    ],
)
def test_a_very_long_axis_needs_no_table(body):
    x = np.broadcast_to(np.float32(0), (1, 1, 2**30))
    assert imported(body, x, scales=np.array([1, 2, 1], "f4")).outputs[0].shape[0] == 1


def test_positions_along_a_very_long_axis():
    x = np.zeros(2**24 + 5, "uint8")
    x[-2] = 1
    assert result("y = ArgMax(x)", x).tolist() == [2**24 + 3]
