"""Quantised operators against ONNX Runtime, at fixed and open sizes, and their mistakes."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from support.graphs import normal, op_counts, optimised
from support.onnx_models import run_in_onnxruntime

from milliner import InputError, Package, UnsupportedError, from_onnx, load

F, U8, I8 = np.float32, np.uint8, np.int8
INT4, UINT4, FLOAT8 = ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn
RNG = np.random.default_rng(0)


class Given(NamedTuple):
    """An input of the graph, with the axes that may stay open. Other operands are constants."""

    array: np.ndarray
    open_axes: tuple = (0,)


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(RNG.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def scales(*shape, dtype=F):
    return np.asarray(RNG.uniform(0.01, 0.02, shape), dtype)


def operand(dtype, *shape, open_axes=(0,)):
    return Given(codes(dtype, *shape), open_axes), scales(), codes(dtype)


class Case:
    """A model of one node. An operator whose name starts with a dot is ONNX Runtime's."""

    def __init__(self, op, *operands, opset=21, slack=0, **attributes):
        self.op, self.opset, self.slack = op, opset, slack
        self.operands = {f"x{at}": x for at, x in enumerate(operands) if x is not None}
        self.inputs = {name: x.array for name, x in self.operands.items() if isinstance(x, Given)}
        names = [f"x{at}" * (x is not None) for at, x in enumerate(operands)]
        domain = "com.microsoft" * op.startswith(".")
        self.node = helper.make_node(op.lstrip("."), names, ["y"], "it", None, domain, **attributes)

    def model(self, is_open=False):
        inputs, weights = [], []
        for name, x in self.operands.items():
            if isinstance(x, Given):
                axes = enumerate(x.array.shape)
                shape = [f"n{n}" if is_open and at in x.open_axes else n for at, n in axes]
                kind = helper.np_dtype_to_tensor_dtype(x.array.dtype)
                inputs.append(helper.make_tensor_value_info(name, kind, shape))
            else:
                weights.append(onnx.numpy_helper.from_array(np.asarray(x), name))
        output = helper.make_empty_tensor_value_info("y")
        graph = helper.make_graph([self.node], "g", inputs, [output], weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def check(self, found):
        """A code may be off by one where the float is near a tie, which few are."""
        (expected,) = run_in_onnxruntime(self.model(), self.inputs)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), self.op
        errors = abs(found.astype(float) - expected.astype(float))
        if found.dtype.kind == "f":
            assert errors.max() <= (self.slack or 1e-6) * abs(expected).max(), self.op
        else:
            assert errors.max() <= self.slack and errors.mean() < 0.05, self.op


def nbits(depth, block, bits=4, zeros=None, dtype=F, flat=False, extra=(), slack=1e-5, **more):
    columns, blocks = 5, -(-depth // block)
    zero_points = {
        None: None,
        "packed": codes(U8, columns, -(-blocks * bits // 8)),
        "float": RNG.uniform(0, 2**bits, (columns, blocks)).astype(dtype),
    }[zeros]
    signed = scales(columns, blocks, dtype=dtype) * RNG.choice([-1, 0, 1], blocks).astype(dtype)
    signed[0] = 0.01
    return Case(
        ".MatMulNBits",
        Given(normal(2, 3, depth, dtype=dtype), (0, 1)),
        codes(U8, columns, blocks, block * bits // 8),
        signed.ravel() if flat else signed,
        zero_points.ravel() if flat else zero_points,
        *extra,
        slack=slack,
        **{"K": depth, "N": columns, "bits": bits, "block_size": block} | more,
    )


def gather(data, scale, zero_point=None, indices=((0, -1, 2), (1, 1, -3)), **attributes):
    chosen = Given(np.array(indices), (0, 1))
    attributes = {"block_size": 16} | attributes
    return Case(".GatherBlockQuantized", data, chosen, scale, zero_point, **attributes)


def qlinear(op, dtype, *shapes, **attributes):
    operands = [x for shape in shapes for x in operand(dtype, *shape)]
    return Case(f".QLinear{op}", *operands, F(0.02), dtype(3), slack=1, **attributes)


def filters(dtype, *shape):
    """Seven bits, as ONNX Runtime's sums of more saturate on some processors."""
    return codes(dtype, *shape) // 2, scales(shape[0]), np.zeros(shape[0], dtype)


def matrix(*shape):
    return codes(I8, *shape) // 2


IMAGE, FLOATS = (2, 3, 7, 6), Given(normal(3, 10), (0, 1))
CASES = [
    nbits(64, 32),
    nbits(70, 16, zeros="packed", flat=True),
    nbits(40, 128, zeros="float"),
    nbits(50, 16, 2, "packed"),
    nbits(50, 32, 8, "packed", extra=[None, normal(5)]),
    nbits(48, 16, extra=[RNG.permutation(48).astype("i4") // 16]),
    nbits(48, 16, extra=[np.arange(48, dtype="i4") // 16]),
    nbits(64, 32, dtype=np.float16, slack=4e-3),
    nbits(70, 32, accuracy_level=4, slack=2e-2),
    gather(codes(INT4, 5, 37), scales(5, 3)),
    gather(codes(UINT4, 5, 37), scales(5, 3), codes(UINT4, 5, 3), gather_axis=1),
    gather(codes(INT4, 20, 3), scales(2, 3), codes(INT4, 2, 3), quantize_axis=0),
    gather(codes(U8, 5, 20), scales(5, 3)),
    gather(codes(U8, 5, 20), scales(5, 3), codes(U8, 5, 2)),
    gather(codes(U8, 5, 20), scales(5, 5), codes(U8, 5, 2), bits=2),
    gather(codes(U8, 5, 20), scales(5, 2, dtype=np.float16), bits=8),
    gather(codes(UINT4, 5, 32), scales(5, 2), indices=[[5, -6, 4, 2**40]]),
    gather(normal(5, 20).astype(FLOAT8), scales(1, 1), block_size=0),
    qlinear("Add", U8, (4, 30), (4, 1)),
    qlinear("Mul", I8, (4, 30), (4, 30)),
    qlinear("Sigmoid", U8, (4, 30)),
    qlinear("LeakyRelu", I8, (4, 30), alpha=0.3),
    qlinear("GlobalAveragePool", U8, IMAGE),
    qlinear("GlobalAveragePool", I8, IMAGE, channels_last=1),
    qlinear("AveragePool", U8, IMAGE, kernel_shape=[3, 2], pads=[1, 1, 1, 0], strides=[2, 1]),
    qlinear("AveragePool", I8, IMAGE, kernel_shape=[2, 3], pads=[1] * 4, count_include_pad=1),
    qlinear("AveragePool", U8, IMAGE, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    qlinear("AveragePool", U8, IMAGE, kernel_shape=[2, 3], auto_pad="SAME_UPPER", channels_last=1),
    Case(".QLinearAdd", *operand(U8, 9), *operand(U8, 9), F(0.03), slack=1),
    Case(
        ".QLinearWhere", Given(normal(9, 7) > 0), *operand(I8, 9, 7), *operand(I8, 9, 1), F(0.02),
        I8(1), slack=1,
    ),
    Case(
        ".QLinearConcat", F(0.02), U8(9), *operand(U8, 4, 9), *operand(U8, 4, 5), axis=-1, slack=1,
    ),
    Case(
        ".QGemm", *operand(U8, 4, 30), *filters(I8, 6, 30), codes(np.int16, 6).astype("i4"), F(0.1),
        U8(99), transB=1,
    ),
    Case(
        ".QGemm", *operand(U8, 30, 4, open_axes=[1]), matrix(30, 6), scales(), I8(2), transA=1,
        alpha=0.3,
    ),
    Case(
        ".DynamicQuantizeMatMul", Given(normal(2, 4, 30)), matrix(30, 6), scales(6), None,
        normal(6),
    ),
    Case(
        ".MatMulIntegerToFloat", Given(codes(U8, 4, 30)), matrix(30, 6), scales(), scales(6), U8(7),
        matrix(6),
    ),
    Case(
        ".QLinearConv", *operand(U8, 2, 7, 6, 3), *filters(I8, 4, 3, 3, 3), F(0.1), U8(99),
        channels_last=1, pads=[1] * 4,
    ),
    Case(
        "QLinearConv", *operand(U8, *IMAGE, open_axes=[0, 2, 3]), *filters(I8, 6, 1, 3, 3), F(0.1),
        U8(99), np.arange(6, dtype="i4") * 99, group=3, strides=[2, 2], auto_pad="SAME_UPPER",
    ),
    Case("QLinearMatMul", *operand(U8, 30), matrix(30, 6), scales(6), matrix(6), F(0.1), U8(99)),
    Case(".QuantizeLinear", FLOATS, scales(10), codes(np.int16, 10), axis=1),
    Case(".DequantizeLinear", Given(codes(np.uint16, 3, 4)), scales(), codes(np.uint16)),
    Case("QuantizeLinear", FLOATS, scales(3, 3), codes(I8, 3, 3), block_size=4),
    Case(
        "DequantizeLinear", Given(codes(I8, 10, 3), (0, 1)), Given(scales(4, 3), (0, 1)), axis=0,
        block_size=3,
    ),
    Case(
        "DequantizeLinear", codes(INT4, 7, 5), scales(3, 5), codes(INT4, 3, 5), axis=0,
        block_size=3,
    ),
]  # fmt: skip


def built(graphs, folder):
    package = Package()
    names = [package.add(graph, base_name=f"g{at}").name for at, graph in enumerate(graphs)]
    package.build("cases", Package.Format.HAT_DYNAMIC, output_dir=folder)
    library = load(folder / "cases.hat")
    return [library[name] for name in names]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
@pytest.mark.parametrize("is_open", [False, True])
def test_the_graph_agrees_with_onnx_runtime(case, is_open):
    case.check(from_onnx(case.model(is_open)).evaluate(**case.inputs))


def test_compiled_code_agrees_with_onnx_runtime(tmp_path):
    cases = CASES[1::2]  # For time's sake.
    graphs = [from_onnx(case.model(is_open=at % 3 == 0)) for at, case in enumerate(cases)]
    for case, function in zip(cases, built(graphs, tmp_path), strict=True):
        case.check(function(**case.inputs))


@pytest.mark.parametrize(("opset", "axes"), [(12, (1, 2)), (13, 1)])
def test_qlinear_softmax_follows_its_opset(opset, axes):
    x = codes(U8, 2, 3, 4)
    case = Case(".QLinearSoftmax", Given(x), F(0.03), U8(9), F(1 / 256), U8(0), axis=1)
    case.node.attribute.append(helper.make_attribute("opset", opset))
    powers = np.exp(x * 0.03)
    expected = np.minimum(np.rint(powers / powers.sum(axes, keepdims=True) * 256), 255)
    np.testing.assert_array_equal(from_onnx(case.model()).evaluate(x), expected)


def test_integer_sums_are_exact_at_the_extremes(tmp_path):
    """Pairs of these products overflow 16 bits, and their sums are past a float32's reach."""
    a, b = np.full((5, 1031), 255, U8), np.tile(I8([-128, 127, -127]), (1031, 6))
    image, w = np.full((1, 64, 3, 3), 255, U8), np.full((2, 64, 3, 3), -128, I8)
    cases = [
        Case("MatMulInteger", Given(a), b, codes(U8, 5) // 64, I8(127)),
        Case("ConvInteger", Given(image), w, U8(2), I8([127, 0]), pads=[1] * 4),
    ]
    product, convolution = built([from_onnx(case.model()) for case in cases], tmp_path)
    centred = a.astype(int) - cases[0].operands["x2"][:, None]
    np.testing.assert_array_equal(product(a), centred @ (b.astype(int) - 127))
    taps = np.outer([2, 3, 2], [2, 3, 2]) * 64 * 253  # Padding adds nothing.
    np.testing.assert_array_equal(convolution(image)[0], [taps * -255, taps * -128])


def test_an_input_of_zeros_or_of_nothing_has_the_scale_one(tmp_path):
    case = Case("DynamicQuantizeLinear", Given(np.zeros(3, F)))
    model = case.model(is_open=True)
    model.graph.node[0].output.extend(["scale", "zero"])
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, ["scale", "zero"]))
    (function,) = built([from_onnx(model)], tmp_path)
    for x in np.zeros(40, F), np.zeros(0, F), np.full(3, -1e-45, F):
        assert [y.tolist() for y in function(x)] == [[0] * len(x), 1, 0]


def test_a_pair_still_rounds_and_clips():
    model = Case("QuantizeLinear", FLOATS, F(0.5), np.array(0, INT4)).model()
    model.graph.node[0].output[0] = "q"
    model.graph.node.append(helper.make_node("DequantizeLinear", ["q", "x1", "x2"], ["y"]))
    graph, x = optimised(from_onnx(model)), FLOATS.array * 4
    assert op_counts(graph) == {"quantize": 1, "dequantize": 1}
    np.testing.assert_array_equal(graph.evaluate(x), np.clip(np.rint(x * 2), -8, 7) / 2)


def test_weights_stay_as_narrow_as_in_the_file(tmp_path):
    rows, columns = 1000, 1001
    values, per_block = normal(rows, columns), scales(8, columns, dtype=F)
    blocked = {"axis": 0, "block_size": 128}
    cases = [
        Case("DequantizeLinear", codes(INT4, rows, columns), per_block, **blocked),
        Case("DequantizeLinear", codes(I8, rows, columns), scales(columns)),
        Case("DequantizeLinear", values.astype(FLOAT8), scales()),
        Case("Cast", values.astype(np.float16), to=onnx.TensorProto.FLOAT),
        Case("Cast", values.astype(ml_dtypes.float4_e2m1fn), to=onnx.TensorProto.FLOAT),
    ]
    models, x = [case.model() for case in cases], normal(2, rows)
    for model in models:
        model.graph.node[0].output[0] = "w"
        model.graph.node.append(helper.make_node("MatMul", ["x", "w"], ["y"]))
        model.graph.input.append(helper.make_tensor_value_info("x", 1, x.shape))
    graphs = list(map(from_onnx, models))
    for graph, function in zip(graphs, built(graphs, tmp_path), strict=True):
        expected = graph.evaluate(x)
        np.testing.assert_allclose(function(x), expected, atol=1e-5 * abs(expected).max())
    largest = max(path.stat().st_size for path in tmp_path.iterdir())
    assert largest < 1.08 * sum(model.ByteSize() for model in models)


BYTES = Given(codes(U8, 3, 10))
MISTAKES = {
    "finite and not 0, but is 0.0": Case("QuantizeLinear", FLOATS, F(0)),
    "but is nan at [1]": Case("QuantizeLinear", FLOATS, F([1, np.nan, 1]), axis=0),
    "must be finite, but is inf": Case("DequantizeLinear", BYTES, F(np.inf)),
    "a scale must be a float, not uint8": Case("DequantizeLinear", BYTES, U8(1)),
    "the shape [10], not [3]": Case("DequantizeLinear", BYTES, scales(3)),
    "axis 2": Case("DequantizeLinear", BYTES, scales(3), axis=2),
    "before opset 13": Case("DequantizeLinear", BYTES, scales(10), opset=10),
    "needs a 'block_size'": Case("DequantizeLinear", BYTES, scales(3, 2)),
    "'block_size' cannot be -5": Case("DequantizeLinear", BYTES, scales(3, 2), block_size=-5),
    "the shape [3, 3], not [3, 2]": Case("QuantizeLinear", FLOATS, scales(3, 2), block_size=4),
    "must be uint8 as its data is, not int8": Case("DequantizeLinear", BYTES, F(1), I8(0)),
    "must be int4 as its data is": Case("DequantizeLinear", codes(INT4, 2), F(1), I8(0)),
    "the scale's shape, [10], not []": Case("DequantizeLinear", BYTES, scales(10), U8(0)),
    "must hold one element, not [10]": Case("QuantizeLinear", FLOATS, F(1), codes(U8, 10)),
    "must be int8 as the output is": Case("QuantizeLinear", FLOATS, F(1), U8(0), output_dtype=3),
    "the output cannot be float32": Case("QuantizeLinear", FLOATS, F(1), F(0)),
    "zero point must be finite": Case("QuantizeLinear", FLOATS, F(1), np.array(np.nan, FLOAT8)),
    "the shape [4], not [5]": Case("MatMulInteger", BYTES, matrix(10, 4), None, matrix(5)),
    "takes int8 or uint8, not float32": Case("MatMulInteger", FLOATS, matrix(10, 4)),
    "finite and not 0": Case(".QLinearSigmoid", BYTES, F(1), None, F(0)),
    "needs a scale and a zero point": Case(".QLinearConcat", F(1), U8(0), BYTES, axis=0),
    "the attribute 'opset' is missing": Case(".QLinearSoftmax", BYTES, F(1), None, F(1), U8(0)),
    "block_size=0 must be positive": nbits(64, 32, block_size=0),
    "'B' must have the shape [5, 4, 8], not [5, 2, 16]": nbits(64, 32, block_size=16),
    "but K is 60": nbits(64, 32, K=60),
    "'g_idx' must name blocks from 0 to 1": nbits(64, 32, extra=[np.full(64, 2, "i4")]),
    "the shape [5, 3], not [5, 2]": gather(codes(INT4, 5, 37), scales(5, 2)),
    "the widths differ": Case("BitCast", BYTES, to=onnx.TensorProto.INT4, opset=26),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_node(message):
    with pytest.raises(InputError, match=f"node 'it': .*{re.escape(message)}"):
        from_onnx(MISTAKES[message].model())


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (nbits(64, 32, weight_prepacked=1), "the attribute 'weight_prepacked' is not supported"),
        (nbits(64, 32, novelty=1), "the attribute 'novelty' is not supported"),
        (nbits(64, 32, extra=[None, None, F(1)]), "at most 6 inputs"),
        (Case("Neg", normal(3).astype(FLOAT8)), "cannot be of type float8e4m3fn"),
    ],
)
def test_what_is_not_understood_is_refused(case, message):
    with pytest.raises(UnsupportedError, match=f"node 'it' .*{message}"):
        from_onnx(case.model())


def test_scales_that_wait_for_the_call_are_checked_there():
    case = Case("DequantizeLinear", Given(codes(I8, 4, 6), (1,)), scales(4, 2), block_size=3)
    graph = from_onnx(case.model(is_open=True))
    assert graph.evaluate(codes(I8, 4, 5)).shape == (4, 5)
    with pytest.raises(InputError, match="with blocks of 3"):
        graph.evaluate(codes(I8, 4, 7))


def test_one_vast_block_is_not_padded():
    x = codes(I8, 4, 6)
    case = Case("DequantizeLinear", Given(x, (1,)), scale := scales(4, 1), block_size=2**36)
    np.testing.assert_array_equal(from_onnx(case.model(is_open=True)).evaluate(x), x * scale)
