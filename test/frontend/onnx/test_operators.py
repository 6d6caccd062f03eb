"""What ONNX's node tests leave out: older opsets, extreme values and whole blocks."""

import numpy as np
import pytest
from support.graphs import listed, normal, op_counts, optimised
from support.onnx_models import model_of, run_in_onnxruntime

from milliner import from_onnx


def check(model, **inputs):
    """Compare with ONNX Runtime, before and after the graph passes."""
    graph = from_onnx(model, shapes={name: array.shape for name, array in inputs.items()})
    wanted = run_in_onnxruntime(model, inputs)
    for prepare in (lambda graph: graph), optimised:
        for found, expected in zip(listed(prepare(graph).evaluate(**inputs)), wanted, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)
    return graph


def ints(*values):
    return np.array(values, "int64")


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (11, "y = Softmax(x)"),
        (11, "y = Softmax<axis=0>(x)"),
        (11, "y = LogSoftmax<axis=-2>(x)"),
        (11, "y = Hardmax(x)"),
        (13, "y = Softmax<axis=1>(x)"),
        (11, "y = ReduceSum<axes=[0, -1], keepdims=0>(x)"),
        (13, "y = ReduceSum(x, one)"),
        (13, "y = ReduceMean<axes=[1]>(x)"),
        (18, "y = ReduceMean(x, one)"),
        (18, "y = ReduceMax<keepdims=0>(x)"),
        (18, "y = ReduceSum<noop_with_empty_axes=1>(x)"),
        (11, "t = Unsqueeze<axes=[-1, 0]>(x) y = Squeeze<axes=[0]>(t)"),
        (13, "t = Unsqueeze(x, one) y = Squeeze(t)"),
        (9, "y = Slice<starts=[1], ends=[100], axes=[2]>(x)"),
        (13, "y = Slice(x, far, farther, one, back)"),
        (11, "t, y = Split<axis=2, split=[1, 3]>(x)"),
        (18, "t, y = Split<axis=1, num_outputs=2>(x)"),
        (9, "y = Clip<min=-0.5>(x)"),
        (13, "y = Clip(x, , half)"),
        (9, "y = Pad<pads=[0, 1, -1, 0, 0, 2], value=1.5>(x)"),
        (9, 'y = Pad<pads=[0, 2, -1, 0, 1, 2], mode="reflect">(x)'),
        (9, "y = Dropout<ratio=0.9>(x)"),
        (9, "y = LeakyRelu(x)"),
        (9, "y = Selu(x)"),
        (9, "y = BatchNormalization(x, row, row, row, row)"),
        (9, "y = Flatten<axis=3>(x)"),
        (12, "y = Pow(x, one)"),
        (12, 'y = Einsum<equation="abc,b,dbc->da">(x, row, x)'),
        (12, 'y = Einsum<equation="...c,...c">(x, x)'),
        (14, "y = CumSum<exclusive=1, reverse=1>(x, back)"),
        (17, "y = LayerNormalization<axis=1>(x, half)"),
    ],
)
def test_each_opset_has_its_own_meaning(opset, body):
    weights = {"one": ints(1), "back": ints(-1), "far": ints(-9), "farther": ints(-99)}
    weights |= {"half": np.float32(0.5), "row": np.array([1, 2, 3], "f4")}
    weights = {name: array for name, array in weights.items() if name in body}
    check(
        model_of(f"g (float[2,3,4] x) => (float[] y) {{ {body} }}", opset, **weights),
        x=normal(2, 3, 4),
    )


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("Sinh", np.sinh),
        ("Cosh", np.cosh),
        ("Atanh", np.arctanh),
        ("Sign", np.sign),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x)),
    ],
)
def test_formulas_hold_at_the_extremes(name, function):
    x = np.array([0, 1e-20, 1e-4, 0.4, 0.6, 1, 20, 89, 200, np.inf, np.nan], "f4")
    x = np.concatenate([x, -x])
    found = from_onnx(model_of(f"g (float[22] x) => (float[22] y) {{ y = {name}(x) }}")).evaluate(x)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, function(x.astype("f8")).astype("f4"), 1e-6, 1e-44)


@pytest.mark.parametrize(
    "body",
    [
        "Conv<group=2, strides=[2, 1], dilations=[1, 2], pads=[0, 2, 1, 1]>(x, w, b)",
        'Conv<group=2, strides=[3, 2], auto_pad="SAME_LOWER">(x, w)',
        "ConvTranspose<group=2, strides=[2, 3], pads=[1, 0, 0, 2], output_padding=[1, 2]>(x, w, b)",
        "ConvTranspose<strides=[3, 2], dilations=[2, 3]>(x, w)",
        'ConvTranspose<strides=[2, 2], auto_pad="SAME_UPPER">(x, w)',
        'ConvTranspose<strides=[2, 2], auto_pad="SAME_LOWER">(x, w)',
        "MaxPool<kernel_shape=[3, 2], strides=[3, 2], pads=[1, 1, 1, 1], ceil_mode=1>(x)",
        "AveragePool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1]>(x)",
        "AveragePool<kernel_shape=[3, 3], strides=[3, 2], pads=[1, 0, 0, 0], ceil_mode=1,"
        " count_include_pad=1>(x)",
        "LpPool<kernel_shape=[2, 3], p=3>(x)",
        "LRN<size=3, alpha=0.5>(x)",
    ],
)
def test_windows(body):
    model = model_of(
        f"g (float[2,4,7,6] x) => (float[] y) {{ y = {body} }}",
        19,
        w=normal(4, 2, 3, 2),
        b=normal(4),
    )
    check(model, x=normal(2, 4, 7, 6))


def test_integer_powers_are_exact():
    model = model_of("g (int64[7] a, int64[7] b) => (int64[7] y) { y = Pow(a, b) }")
    found = from_onnx(model).evaluate(
        ints(3, -2, 0, -1, -1, 2, 0), ints(39, 63, 0, 101, -2, -1, 64)
    )
    assert found.tolist() == [3**39, -(2**63), 1, -1, 1, 0, 0]


def test_local_functions_and_known_branches():
    model = model_of("""
        g (float[N,3] x) => (float[] y) {
            a = local.Leak<slope=0.25>(x)
            b = local.Leak(a)
            size = Size(x)
            six = Constant<value_int=6>()
            small = Equal(size, six)
            y = If(small) <
                then_branch = yes () => (float[] t) { t = Neg(b) },
                else_branch = no () => (float[] e) { e = Transpose(b) }
            >
        }
        <domain: "local", opset_import: ["" : 18]>
        Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
    """)
    assert check(model, x=normal(2, 3)).outputs[0].shape == (2, 3)
    assert check(model, x=normal(4, 3)).outputs[0].shape == (3, 4)


NORM = """
    mean = ReduceMean<axes=[-1]>(x)   centred = Sub(x, mean)
    square = Pow(centred, two)        variance = ReduceMean<axes=[-1]>(square)
    total = Add(variance, epsilon)    deviation = Sqrt(total)
    unit = Div(centred, deviation)    scaled = Mul(unit, gain)
    h = Add(scaled, bias)
"""
HEADS = """
    size = Shape(h)   rows = Slice(size, zero, second)   split = Concat<axis=0>(rows, heads)
    q4 = Reshape(q, split)   qt = Transpose<perm=[0,2,1,3]>(q4)
    k4 = Reshape(k, split)   kt = Transpose<perm=[0,2,3,1]>(k4)
    v4 = Reshape(v, split)   vt = Transpose<perm=[0,2,1,3]>(v4)
    product = MatMul(qt, kt)   scores = Div(product, two)
"""
JOIN = """
    p = Softmax<axis=-1>(masked)   context = MatMul(p, vt)
    ct = Transpose<perm=[0,2,1,3]>(context)   c = Reshape(ct, size)
"""
WEIGHTS = {
    **{name: normal(8, 8, seed=seed) / 2 for seed, name in enumerate(["wq", "wk", "wv"])},
    "table": normal(20, 8),
    "gain": normal(8),
    "bias": normal(8, seed=1),
    "zero": ints(0),
    "first": ints(1),
    "second": ints(2),
    "heads": ints(2, -1),
    "spread": ints(1, 2),
    "one": np.float32(1),
    "two": np.float32(2),
    "half": np.float32(0.5),
    "epsilon": np.float32(1e-12),
    "least": np.finfo("f4").min,
}
TOKENS = {
    "ids": ints([3, 1, 19, 0, 7], [5, 5, 2, 8, 9]),
    "keep": ints([1, 1, 1, 0, 0], [0, 1, 0, 1, 1]),
}


def transformer(body, opset, **weights):
    header = "g (int64[B,S] ids, int64[B,S] keep) => (float[B,S,8] y)"
    return model_of(f"{header} {{ {body} }}", opset, **WEIGHTS, **weights)


def test_an_encoder_block_becomes_a_few_large_ops():
    body = f"""
        counted = CumSum(keep, first)   places = Mul(counted, keep)
        words = Gather(table, ids)   where = Gather(table, places)   x = Add(words, where)
        {NORM}
        q0 = MatMul(h, wq)   q = Add(bias, q0)
        k0 = MatMul(h, wk)   k = Add(gain, k0)
        v0 = MatMul(h, wv)   v = Add(bias, v0)
        {HEADS}
        wide = Unsqueeze(keep, spread)   kept = Cast<to=1>(wide)
        dropped = Sub(one, kept)   mask = Mul(dropped, least)   masked = Add(scores, mask)
        {JOIN}
        z = Div(c, root)   e = Erf(z)   gate = Add(e, one)
        twice = Mul(c, gate)   y = Mul(twice, half)
    """
    counts = op_counts(check(transformer(body, 14, root=np.float32(2**0.5)), **TOKENS))
    assert [counts[name] for name in ("layer_norm", "matmul", "attention", "gelu")] == [1] * 4
    assert not {"softmax", "reduce_mean", "div", "erf"} & set(counts)


def test_a_causal_decoder_block():
    body = f"""
        x = Gather(table, ids)
        n = LayerNormalization(x, gain, bias)   full = Shape(n)   flat = Flatten<axis=2>(n)
        dense = Gemm<transB=1>(flat, wq, bias)   h = Reshape(dense, full)
        w = Concat<axis=1>(wq, wk, wv)   qkv = MatMul(h, w)   q, k, v = Split<axis=2>(qkv)
        {HEADS}
        square = Shape<start=2>(scores)   ones = ConstantOfShape<value=bool[1] {{1}}>(square)
        causal = Trilu<upper=0>(ones)   masked = Where(causal, scores, least)
        {JOIN}
        cube = Pow(c, three)   small = Mul(cube, cubic)   sum = Add(c, small)   z = Mul(sum, slope)
        t = Tanh(z)   gate = Add(t, one)   halved = Mul(c, half)   y = Mul(halved, gate)
    """
    constants = np.array([3, 0.044715, (2 / np.pi) ** 0.5], "f4")
    model = transformer(body, 17, **dict(zip(["three", "cubic", "slope"], constants, strict=True)))
    assert op_counts(check(model, **TOKENS))["gelu"] == 1
