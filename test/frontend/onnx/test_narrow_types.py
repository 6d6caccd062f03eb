"""8-bit floats and narrower types: casts, constants, and the form that callers see."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.graphs import compiled
from support.onnx_models import model_of

from milliner import InputError, UnsupportedError, from_onnx
from milliner.onnx import backend
from milliner.onnx.narrow import NARROW_TYPES, from_codes

FLOATS = [kind for kind in NARROW_TYPES.values() if kind.is_float and kind.name != "float8e8m0"]
NAN, INF = np.nan, np.inf


def code(name):
    return onnx.TensorProto.DataType.Value(name.upper())


def every_value(kind):
    return np.arange(2**kind.bits, dtype=np.uint8).view(kind.numpy)


def cast(x, to, opset=24, **attributes):
    settings = "".join(f", {name} = {value}" for name, value in attributes.items())
    text = f"g (double[n] x) => (float[] y) {{ y = Cast<to = {code(to)}{settings}>(x) }}"
    codes = from_onnx(model_of(text, opset)).evaluate(np.array(x, float))
    return from_codes(codes, NARROW_TYPES[to]).astype(float)


def test_every_float16_rounds_as_in_ml_dtypes(tmp_path):
    """They hold every tie, subnormal and overflow of these types. Each is also decoded again."""
    casts = [(kind, saturate) for kind in FLOATS for saturate in (0, 1)]
    nodes = "".join(
        f"q{at} = Cast<to = {code(kind.name)}, saturate = {saturate}>(x)"
        f" y{at} = Cast<to = 1>(q{at})"
        for at, (kind, saturate) in enumerate(casts)
    )
    outputs = ", ".join(f"float[] y{at}" for at in range(len(casts)))
    graph = from_onnx(model_of(f"g (float[n] x) => ({outputs}) {{ {nodes} }}", 28))
    with np.errstate(all="ignore"):
        halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
        x = np.concatenate([halves, np.nextafter(halves, INF), np.nextafter(halves, -INF)])
        for found, (kind, saturate) in zip(compiled(graph, tmp_path)(x), casts, strict=True):
            limit = float(ml_dtypes.finfo(kind.numpy).max) if saturate else INF
            expected = np.clip(x, -limit, limit).astype(kind.numpy).astype(np.float32)
            np.testing.assert_array_equal(found, expected, kind.name)
            assert (np.signbit(found) == np.signbit(expected))[x == x].all(), kind.name


def test_a_double_is_rounded_once():
    assert cast([1.0625, 1.0625 + 1e-12, 1e300], "float8e4m3fn").tolist() == [1, 1.125, 448]


def test_infinity_saturates_only_since_opset_24_where_there_is_no_negative_zero():
    np.testing.assert_equal(cast([INF, -INF, 1e9], "float8e4m3fnuz", 23), [NAN, NAN, 240])
    np.testing.assert_equal(cast([INF, -INF, 1e9], "float8e4m3fnuz", 24), [240, -240, 240])


@pytest.mark.parametrize(
    ("mode", "saturate", "expected"),
    [
        ("up", 1, [2, 2, 2, 2**-127, 2**-127, 2.0**127, NAN]),
        ("down", 1, [1, 1, 2, 2**-127, 2**-127, 2.0**127, NAN]),
        ("nearest", 0, [1, 2, 2, NAN, NAN, NAN, NAN]),
    ],
)
def test_powers_of_two(mode, saturate, expected):
    x = [1.25, 1.5, 2, 0, 1e-60, INF, NAN]
    found = cast(x, "float8e8m0", round_mode=f'"{mode}"', saturate=saturate)
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("kind", NARROW_TYPES.values(), ids=NARROW_TYPES)
@pytest.mark.parametrize("shape", [(), (7,), (3, 5), (3, 8), (0, 2)])
def test_constants_keep_their_values_through_views(kind, shape):
    w = np.resize(every_value(kind)[::-3], shape)
    model = model_of("g () => (float[] y) { t = Transpose(w) y = Cast<to = 1>(t) }", 28, w=w)
    np.testing.assert_array_equal(from_onnx(model).evaluate(), w.T.astype(np.float32), strict=True)


def test_a_constant_of_the_wrong_length_is_an_error():
    w = np.zeros(6, ml_dtypes.int4)
    model = model_of("g () => (float[] y) { y = Cast<to = 1>(w) }", 25, w=w)
    model.graph.initializer[0].raw_data = b"\0\0"
    with pytest.raises(InputError, match=r"tensor 'w' is not a int4 \[6\]"):
        from_onnx(model)


def test_callers_give_and_get_one_element_in_each_byte():
    model = model_of("g (int4[4] x) => (int4[4] y) { y = Identity(x) }", 25)
    x = np.array([-8, -1, 0, 7], ml_dtypes.int4)
    for given in x.astype(np.int8), x.view(np.int8):
        assert from_onnx(model).evaluate(given).tolist() == [-8, -1, 0, 7]
    assert from_onnx(model, constants={"x": [1, -2, 3, 4]}).evaluate().tolist() == [1, -2, 3, 4]
    with pytest.raises(InputError, match="not a value of int4"):
        from_onnx(model, constants={"x": [1, 2, 3, 8]})


def test_the_backend_has_the_types_of_ml_dtypes():
    x = np.array([-8, -1, 7], ml_dtypes.int4)
    (y,) = backend.run_node(onnx.helper.make_node("Cast", ["x"], ["y"], to=code("float8e5m2")), [x])
    assert y.dtype == ml_dtypes.float8_e5m2
    assert y.astype(float).tolist() == [-8, -1, 7]


def test_codes_do_not_leave_a_branch_as_numbers():
    branch = f"b () => (float[] b) {{ b = Cast<to = {code('float8e5m2')}>(x) }}"
    text = f"""g (float[2] x, bool c) => (float[] y) {{
        q = If(c) <then_branch = {branch}, else_branch = {branch}>  y = Cast<to = 1>(q) }}"""
    with pytest.raises(UnsupportedError, match="its graph cannot be of type float8e5m2"):
        from_onnx(model_of(text, 25))
