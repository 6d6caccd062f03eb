"""Operators with many variants, compiled and compared with ONNX Runtime."""

import itertools

import numpy as np
import pytest
from support.graphs import compiled, listed, normal
from support.onnx_models import model_of, run_in_onnxruntime

from milliner import CallError, InputError, UnsupportedError, from_onnx


def together(bodies, inputs, opset=18, **weights):
    """One model whose outputs are the `y`s of all the bodies. A `#` in a name makes it unique."""
    text = "\n".join(body.replace("#", f"_{at}") for at, body in enumerate(bodies))
    outputs = [word.strip(",") for word in text.split() if word.startswith("y")]
    types = {"float32": "float", "bool": "bool", "int64": "int64", "int32": "int32"}
    declared = ", ".join(
        f"{types[x.dtype.name]}{list(x.shape) or ''} {name}" for name, x in inputs.items()
    )
    model = model_of(f"g ({declared}) => () {{ {text} }}", opset, **weights)
    for name in outputs:
        model.graph.output.add().name = name
    return model


def check(folder, bodies, *calls, opset=18, **weights):
    model = together(bodies, calls[0], opset, **weights)
    run = compiled(from_onnx(model), folder)
    for inputs in calls:
        wanted = run_in_onnxruntime(model, inputs)
        for port, found, expected in zip(
            model.graph.output, listed(run(**inputs)), wanted, strict=True
        ):
            np.testing.assert_allclose(found, expected, 1e-4, 1e-5, err_msg=port.name, strict=True)


def floats(*values):
    return np.array(values, "float32")


def test_resize(tmp_path):
    ways = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    bodies = [
        f'y# = Resize<mode="{mode}", coordinate_transformation_mode="{way}">(x, , {size})'
        for (mode, way), size in zip(
            itertools.product(["nearest", "linear", "cubic"], ways),
            itertools.cycle(["up", ", sizes", "down", ", sizes", "up"]),
        )
    ]
    bodies += [
        'y# = Resize<mode="linear", antialias=1>(x, , , sizes)',
        'y# = Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">(x, , up)',
        'y# = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize", '
        "extrapolation_value=7.0>(x, region, , sizes)",
    ]
    check(
        tmp_path,
        bodies,
        {"x": normal(1, 3, 10, 7)},
        up=floats(1, 1, 2, 3),
        down=floats(1, 1, 0.7, 0.6),
        sizes=np.array([1, 3, 3, 12]),
        region=floats(0, 0, 0.2, -0.3, 1, 1, 0.9, 1.2),
    )


def test_resize_leaves_an_axis_of_scale_one_alone(tmp_path):
    way = 'coordinate_transformation_mode="tf_half_pixel_for_nn"'
    bodies = [
        f"y# = Resize<{mode}, {way}>(x, none, scales)"
        for mode in ('mode="linear"', 'nearest_mode="ceil"', 'nearest_mode="round_prefer_ceil"')
    ]
    weights = {"none": floats(), "scales": floats(1, 1, 2, 2)}
    check(tmp_path, bodies, {"x": normal(2, 3, 4, 5)}, opset=11, **weights)


@pytest.mark.parametrize(("opset", "name"), [(9, "Upsample"), (10, "Resize")])
def test_resize_in_old_opsets(tmp_path, opset, name):
    bodies = [f'y# = {name}<mode="{mode}">(x, scales)' for mode in ("nearest", "linear")]
    scales = floats(1, 1, 2.5, 0.6 if name == "Resize" else 1)
    check(tmp_path, bodies, {"x": normal(1, 2, 4, 7)}, opset=opset, scales=scales)


@pytest.mark.parametrize(
    ("name", "gates", "variant"),
    [
        ("RNN", 1, 'activations=["LeakyRelu", "Tanh"], activation_alpha=[0.3]'),
        ("GRU", 3, "linear_before_reset=1, clip=0.8"),
        ("LSTM", 4, "input_forget=1, clip=0.8"),
    ],
)
def test_recurrent_layers(tmp_path, name, gates, variant):
    results, extra = ("y#, yh#, yc#", ", h, p") if name == "LSTM" else ("y#, yh#", "")
    call = f'{results} = {name}<hidden_size=5, direction="bidirectional"'
    bodies = [f"{call}>(x, w, r)", f"{call}, {variant}>(x, w, r, b, lengths, h{extra})"]
    check(
        tmp_path,
        bodies,
        {"x": normal(9, 3, 7), "h": normal(2, 3, 5), "lengths": np.array([9, 1, 4], "int32")},
        w=normal(2, 5 * gates, 7) / 2,
        r=normal(2, 5 * gates, 5) / 2,
        b=normal(2, 10 * gates),
        p=normal(2, 15),
    )


def test_a_long_sequence_takes_no_more_code():
    def lines(steps):
        weights = {"w": normal(1, 8, 3), "r": normal(1, 8, 2)}
        model = together(["y = LSTM(x, w, r)"], {"x": normal(steps, 1, 3)}, **weights)
        return len(str(from_onnx(model)).splitlines())

    assert lines(5000) == lines(5)


BRANCH = """y# = If(flag) <
    then_branch = a () => (float[] a) { a = MatMul(x, w) },
    else_branch = b () => (float[] b) { b = Sub(x, one) }>"""
HALVING = """y# = Loop(n, flag, x) <body = b (int64 i, bool c, float[] s) => (bool d, float[] t) {
    t = Div(s, two)  m = ReduceMax<keepdims=0>(t)  d = Greater(m, one) }>"""
TABLE = """y#, yrows# = Loop(three, , x) <
    body = b (int64 i, bool c, float[] s) => (bool d, float[] t, float[] row) {
        d = Identity(c)  t = MatMul(s, w)  row = Gather(t, i) }>"""
GROWING = """y# = Loop(three, , x) <body = b (int64 i, bool c, float[] s) => (bool d, float[] t) {
    d = Identity(c)  t = Concat<axis=0>(s, x) }>"""
SCAN = """y#, yall# = Scan(first, x) <num_scan_inputs=1, scan_input_axes=[1],
    scan_input_directions=[1], scan_output_axes=[-1],
    body = b (float[] s, float[] column) => (float[] t, float[] u) {
        t = Add(s, column)  u = Mul(t, two) }>"""
CONSTANTS = {
    "one": np.float32(1),
    "two": np.float32(2),
    "three": np.int64(3),
    "w": normal(4, 4),
    "first": normal(3),
}


def test_branches_and_loops(tmp_path):
    calls = [
        {"x": normal(3, 4) * 20, "flag": np.array(flag), "n": np.array(n)}
        for flag, n in [(True, 2), (True, 100), (False, 2), (True, 0)]
    ]
    check(tmp_path, [BRANCH, HALVING, TABLE, GROWING, SCAN], *calls, **CONSTANTS)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (BRANCH.replace("Sub(x, one)", "Identity(one)"), "depends on 'flag'"),
        (
            BRANCH.replace("Sub(x, one)", "ImageDecoder(x)"),
            r"\(ImageDecoder\): the operator is not supported",
        ),
        (GROWING.replace("three", "n"), r"changes its shape from \[3, 4\] to \[6, 4\]"),
        (TABLE.replace("three", '""'), "needs a trip count"),
        (GROWING.replace("three", "many"), "at most 1024 steps"),
    ],
)
def test_shapes_that_wait_for_run_time(body, message):
    inputs = {"x": normal(3, 4), "flag": np.array(True), "n": np.array(2)}
    with pytest.raises(UnsupportedError, match=message):
        from_onnx(together([body], inputs, many=np.int64(10**9), **CONSTANTS))


def test_pooling_over_regions(tmp_path):
    bodies = [
        "y# = RoiAlign<output_height=3, output_width=2, sampling_ratio=2>(x, boxes, images)",
        'y# = RoiAlign<sampling_ratio=3, coordinate_transformation_mode="output_half_pixel", '
        "spatial_scale=0.5>(x, boxes, images)",
        "y# = RoiAlign<output_height=2, output_width=3>(x, boxes, images)",
        "y# = MaxRoiPool<pooled_shape=[3, 2], spatial_scale=0.5>(x, regions)",
    ]
    regions = floats([0, 1, 2, 7.5, 8], [1, -4, -3.2, 25, 5], [1, 3, 3, 3.2, 3], [0, 30, 1, 40, 9])
    inputs = {"boxes": regions[:, 1:].copy(), "images": regions[:, 0].astype("int64")}
    check(tmp_path, bodies, {"x": normal(2, 3, 9, 11), "regions": regions, **inputs})


def test_batch_statistics_for_each_pixel(tmp_path):
    body = "y = BatchNormalization<spatial=0>(x, a, b, b, a)"
    check(tmp_path, [body], {"x": normal(2, 3, 4)}, opset=7, a=abs(normal(3, 4)), b=normal(3, 4))


def test_indices_of_maxima(tmp_path):
    bodies = [
        "y#, yi# = MaxPool<kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1]>(x)",
        "y#, yi# = MaxPool<kernel_shape=[2, 2], dilations=[2, 1], storage_order=1>(x)",
        "m#, i# = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x) "
        "y# = MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(m#, i#)",
        "y#, yi# = TopK<axis=1>(x, two)",
        "y#, yi# = TopK<largest=0>(x, two)",
    ]
    check(tmp_path, bodies, {"x": normal(2, 3, 6, 8).round()}, two=np.array([2]))


@pytest.mark.parametrize(
    "body",
    [
        "y = GatherND(x, at)",
        "y = GatherElements<axis=1>(x, at)",
        "y = ScatterND(x, at, one)",
        'y = ScatterElements<axis=1, reduction="add">(x, at, pair)',
    ],
)
def test_each_index_is_checked_against_its_own_axis(tmp_path, body):
    inputs = {"x": normal(5, 3), "at": np.array([[-3, 2]])}
    model = together([body], inputs, one=floats(1), pair=normal(1, 2))
    run = compiled(from_onnx(model), tmp_path)
    np.testing.assert_array_equal(run(**inputs), run_in_onnxruntime(model, inputs)[0])
    for outside in 3, -4, 2**63 - 1, -(2**63):
        with pytest.raises(CallError, match="out of range"):
            run(inputs["x"], np.array([[1, outside]]))


@pytest.mark.parametrize("name", ["Acos", "Acosh", "Asin", "Asinh", "Atan"])
def test_inverse_functions_at_the_extremes(tmp_path, name):
    sizes = floats(0, 1e-30, 1e-4, 0.5, 1 - 2**-24, 1, 1 + 2**-23, 3, 1e9, 3e38, np.inf, np.nan)
    x = np.concatenate([sizes, -sizes])
    with np.errstate(invalid="ignore"):
        wanted = getattr(np, "arc" + name[1:])(x.astype(float))
    run = compiled(from_onnx(together([f"y = {name}(x)"], {"x": x})), tmp_path)
    np.testing.assert_allclose(run(x), wanted, rtol=1e-6)


def test_a_vast_resize_is_refused():
    model = together(["y = Resize(x, , scales)"], {"x": normal(2, 2)}, scales=floats(1, 1e30))
    with pytest.raises((InputError, UnsupportedError), match="past the limit"):
        from_onnx(model)
