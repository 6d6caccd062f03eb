"""`quantize`, against NumPy's account of what each precision rounds."""

import re

import ml_dtypes
import numpy as np
import pytest

import milliner
from milliner import es
from milliner.dialects.es import ops
from milliner.dialects.es.values import constant_value
from milliner.dialects.locations import node_name
from milliner.dialects.navigate import find_all
from milliner.lowering.debug.clone import DebugMode
from milliner.lowering.precision import codes
from milliner.pipeline import Pipeline

PRECISIONS = {"bfloat16": 0.01, "int8": 0.03, "int4": 0.25}  # With the error of a few layers.


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def error(found, wanted):
    found, wanted = found.astype(np.float64), wanted.astype(np.float64)
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def in_8_bits(x, axis):
    scale = abs(x).max(axis, keepdims=True) / 127
    return np.rint(x / scale) * scale


def as_weights(w, axis):
    """No code is past 127, and no two neighbours add up to more than 128."""
    pairs = abs(np.delete(w, 0, axis) + np.delete(w, -1, axis))
    scale = np.maximum(
        abs(w).max(axis, keepdims=True) / 127, pairs.max(axis, keepdims=True) / 127.5
    )
    return np.rint(w / scale) * scale


def in_bfloat16(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


def stored(graph):
    """The types of the large constants, in order."""
    with graph.program.active():
        arrays = [op.evaluate() for op in find_all(graph.program.operation, ops.Constant)]
    return [each.dtype.name for each in arrays if sum(n > 3 for n in each.shape) > 1]


def fixed_scales(graph):
    """Each rounding whose scale is constant, by its node: the scale and the zero point."""
    with graph.program.active():
        return {
            node_name(op.operation.location): (float(scale), int(constant_value(op.zero_point)))
            for op in find_all(graph.program.operation, ops.Quantize)
            if (scale := constant_value(op.scale)) is not None
        }


def graph_of(function, *shape, dtype="float32"):
    b = es.GraphBuilder()
    return b.build({"y": function(b, b.input("x", shape, dtype))})


def convolution(b, name, x, filters, size=3):
    w = normal(filters, x.shape[1], size, size, seed=len(name)) / size / x.shape[1] ** 0.5
    with b.named(name):
        return es.Conv2D(x, w, normal(filters) / 4, pads=size // 2)


def network(b, x):
    """A stem and its pool, a block with a convolution in its shortcut, and a plain block."""
    x = convolution(b, "stem", x, 32)
    with b.named("relu"):
        x = es.Relu(x)
    with b.named("pool"):
        x = es.MaxPool(es.Pad(x, (0, 0, 1, 1), (0, 0, 1, 1), -np.inf), (3, 3), (2, 2))
    x = convolution(b, "main", x, 16), convolution(b, "shortcut", x, 16, 1)
    with b.named("join"):
        x = es.Relu(x[0] + x[1])
    return x + convolution(b, "last layer", x, 16)


NETWORK = graph_of(network, "n", 3, 6, 5)
PICTURES = [{"x": normal(6, 1, 3, 6, 5)}, {"x": normal(3, 2, 3, 6, 5)}]


@pytest.fixture(scope="module")
def calibrated():
    return milliner.quantize(NETWORK, "int8", PICTURES)


@pytest.mark.parametrize(
    ("precision", "of_rows", "of_weights"),
    [
        ("int8", lambda x: in_8_bits(x, -1), lambda w: as_weights(w, -2)),
        ("bfloat16", in_bfloat16, in_bfloat16),
    ],
)
@pytest.mark.parametrize(("rows", "weights"), [((5, 40), (40, 33)), ((40,), (3, 40, 17))])
def test_what_a_product_rounds(precision, of_rows, of_weights, rows, weights):
    x, w = normal(*rows), normal(*weights)
    expected = of_rows(x) @ of_weights(w)
    graph = milliner.quantize(graph_of(lambda b, x: x @ w, *rows), precision)
    assert error(graph.evaluate(x), expected) < 1e-6


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("shape", [(40,), (40, 3), (2, 40, 3)])
def test_weights_on_the_left(precision, shape):
    x, w = normal(*shape), normal(33, 40)
    graph = milliner.quantize(graph_of(lambda b, x: w @ x, *shape), precision)
    assert 1e-4 < error(graph.evaluate(x), w @ x) < PRECISIONS[precision]


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_floats_keep_their_type(dtype):
    x, w = normal(3, 32).astype(dtype), normal(32, 32).astype(dtype)
    graph = milliner.quantize(graph_of(lambda b, x: x @ w, 3, 32, dtype=dtype), "int8")
    assert stored(graph) == ["int8"] and graph.evaluate(x).dtype == dtype
    assert error(graph.evaluate(x), x @ w) < 0.02


def test_half_precision_weights_are_rounded_like_any_others():
    w = normal(32, 32).astype(np.float16)
    graph = graph_of(lambda b, x: x @ es.Dequantize(b.constant(w), np.float32(1)), 3, 32)
    assert stored(milliner.quantize(graph, "int8")) == ["int8"]


def test_four_bits_beat_plain_rounding():
    rows = normal(2100, 70) * np.logspace(-20, 20, 2100, dtype=np.float32)[:, None]
    rows[5] = 0
    pairs, scales = codes.in_4_bits(rows)
    fields = np.stack([pairs & 15, pairs >> 4], -1).reshape(2100, 3, 32)
    found = ((fields - 8.0) * scales).reshape(2100, 96)
    assert not found[:, 70:].any() and not found[5].any()
    block = np.delete(rows, 5, 0)[:, :32].astype(np.float64)
    step = np.take_along_axis(block, abs(block).argmax(1)[:, None], 1) / -8
    plain = ((np.rint(block / step).clip(-8, 7) * step - block) ** 2).sum(1)
    ratios = ((np.delete(found, 5, 0)[:, :32] - block) ** 2).sum(1) / plain
    assert ratios.max() < 1.001 and ratios.mean() < 0.93


@pytest.mark.parametrize("window", [(1, 1), (3, 3), (5,)])
def test_the_errors_of_a_filter_cancel(window):
    filters = normal(40, 24, *window)
    filters[0], filters[1] = 0, 3
    whole, scales = codes.in_8_bits(filters, tuple(range(1, filters.ndim)), are_filters=True)
    errors = (whole - filters / scales).reshape(40, 24, -1)
    assert abs(errors).max() < 1 and abs(errors.sum(2)).max() < 1
    assert abs(errors.sum((1, 2))).max() < 0.501 and errors.std() < 0.33
    assert abs(whole[:, 1:].astype(int) + whole[:, :-1]).max() <= 128


def test_what_gains_nothing_or_has_no_scale_stays_in_float():
    masked = np.where(np.eye(32), -np.inf, 1).astype(np.float32)
    b = es.GraphBuilder()
    x = b.input("x", (1, 32, 32, 32))
    graph = b.build(
        {
            "depthwise": es.Conv(x, normal(32, 1, 5, 5), group=32),
            "not finite": x @ masked,
            "no weights": x @ x,
            "narrow": x.reshape(-1, 256) @ normal(256, 4),
            "fixed indices": es.Gather(x, np.zeros((300, 300), np.int64), 1),
            "small table": es.Gather(normal(40, 32), b.input("ids", (3,), "int64")),
        }
    )
    assert sorted(stored(milliner.quantize(graph, "int8"))) == ["float32"] * 4 + ["int64"]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("is_turned", [True, False])
def test_a_tied_table_is_rounded_alike_in_both_uses(precision, is_turned):
    table, b = normal(48, 40), es.GraphBuilder()
    weights = b.constant(table).T if is_turned else b.constant(table)
    x, ids = b.input("x", weights.shape[:1] * 2), b.input("ids", (48,), "int64")
    graph = milliner.quantize(b.build({"rows": es.Gather(table, ids), "y": x @ weights}), precision)
    rows, y = graph.evaluate(np.eye(x.shape[0], dtype=np.float32), np.arange(48))
    np.testing.assert_allclose(y.T if is_turned else y, rows, rtol=1e-6)
    assert 1e-4 < error(rows, table) < PRECISIONS[precision]


def test_a_large_table_has_a_scale_for_each_row():
    table, ids = normal(2048, 32), np.array([5, -1, 7])
    graph = graph_of(lambda b, x: es.Gather(table, x), 3, dtype="int64")
    for precision in "int8", "int4":
        found = milliner.quantize(graph, precision).evaluate(ids)
        np.testing.assert_allclose(found, as_weights(table, 1)[ids], rtol=1e-6)


def siblings(b, x):
    parts = []
    for number, name in enumerate(["query", "key[0]", "value"]):
        with b.named(name):
            product = x @ normal(32, 32, seed=number)
        with b.named("scale"):
            parts.append(product * np.linspace(1, 2, 32, dtype=np.float32))
    return es.Concat(parts, 1)


@pytest.mark.parametrize(
    ("keep", "exact", "types"),
    [
        ((), [], ["int8"]),
        ("key[0]", [1], ["float32", "int8"]),
        (["q*", "v?lue"], [0, 2], ["float32", "float32", "int8"]),
    ],
)
def test_a_kept_node_stays_apart_from_its_siblings(keep, exact, types):
    graph, x = graph_of(siblings, 4, 32), normal(4, 32)
    before, lowered = str(graph), milliner.quantize(graph, "int8", keep=keep)
    errors = map(error, np.split(lowered.evaluate(x), 3, 1), np.split(graph.evaluate(x), 3, 1))
    assert [n for n, each in enumerate(errors) if each < 1e-6] == exact
    assert sorted(stored(lowered)) == types and str(graph) == before


def test_a_turned_product_keeps_its_name():
    def layer(b, x):
        with b.named("product"):
            y = normal(32, 32) @ x.T
        return y.T

    assert stored(milliner.quantize(graph_of(layer, 4, 32), "int8", keep="product")) == ["float32"]


@pytest.mark.parametrize(
    ("before", "is_unsigned"),
    [
        (es.Relu, True),
        (lambda x: es.Min(es.Max(x, 0.0), 6.0), True),
        (lambda x: es.Min(es.Max(x, -1.0), 6.0), False),
        (lambda x: es.Min(es.Relu(x), -1.0), False),
        (lambda x: es.Pad(es.Relu(x), (0, 0, 1), (0, 0, 1), -1.0), False),
    ],
)
def test_an_image_that_cannot_be_negative_has_all_the_codes(before, is_unsigned):
    graph, x = (
        graph_of(lambda b, x: es.Conv(before(x), normal(32, 32, 1)), 1, 32, 5),
        normal(1, 32, 5),
    )
    lowered = milliner.quantize(graph, "int8")
    assert ("dense<128> : tensor<ui8>" not in str(lowered)) == is_unsigned
    assert error(lowered.evaluate(x), graph.evaluate(x)) < 0.02


def test_each_image_of_a_batch_has_its_own_scale():
    graph, x = milliner.quantize(NETWORK, "int8"), normal(2, 3, 6, 5)
    x[1] *= 1000
    np.testing.assert_allclose(graph.evaluate(x)[:1], graph.evaluate(x[:1]), atol=1e-5)
    assert error(graph.evaluate(x[:1]), NETWORK.evaluate(x[:1])) < 0.03
    x[0, 0, 0, 0] = np.nan
    assert np.isnan(graph.evaluate(x)[0]).any() and np.isfinite(graph.evaluate(x)[1]).all()


def test_samples_fix_one_scale_for_each_tensor_between_convolutions(calibrated):
    scales = fixed_scales(calibrated)
    assert len(scales) == 5 == str(calibrated).count("es.quantize")
    assert scales["relu"] == scales["pool"] and scales["relu"][1] == scales["join"][1] == 0
    pixels = np.concatenate([each["x"].ravel() for each in PICTURES])
    step = np.ptp(pixels) / 255
    assert scales["stem"] == (pytest.approx(step), round(-pixels.min() / step))
    x = PICTURES[0]["x"][:, 0]
    assert error(calibrated.evaluate(x), NETWORK.evaluate(x)) < 0.03


def test_a_kept_convolution_reads_what_was_not_rounded():
    def branches(b, x):
        return es.Concat([convolution(b, name, x, 16) for name in ("kept", "lowered")], 1)

    graph, x = graph_of(branches, 1, 8, 5, 5), normal(1, 8, 5, 5)
    found = milliner.quantize(graph, "int4", {"x": x[None]}, "kept").evaluate(x)
    np.testing.assert_array_equal(found[:, :16], graph.evaluate(x)[:, :16])
    assert 1e-4 < error(found[:, 16:], graph.evaluate(x)[:, 16:]) < 0.03


def test_calibration_sees_into_branches_and_every_step_of_a_loop():
    w = np.eye(32, dtype=np.float32).reshape(32, 32, 1, 1)

    def steps(b, x):
        def scaled(name, x, factor):
            with b.named(name):
                return es.Conv(es.Abs(x + factor), w * factor)

        def step(count, x):
            first, second = (lambda: scaled("early", x, 3)), (lambda: scaled("late", x, 0.25))
            (y,) = es.If(count < 2, first, second)
            return count + 1, es.If(count < 9, lambda: y, lambda: scaled("never", y, 2))[0]

        return es.While([b.constant(0), x], lambda count, x: count < 4, step)[1]

    graph, x = graph_of(steps, 1, 32, 2, 2), np.ones((1, 32, 2, 2), np.float32)
    lowered = milliner.quantize(graph, "int8", {"x": [x / 2, x]})
    expected = {"early": (pytest.approx(15 / 255), 0), "late": (pytest.approx(45.25 / 255), 0)}
    assert fixed_scales(lowered) == expected and str(lowered).count("es.quantize") == 3
    assert error(lowered.evaluate(x), graph.evaluate(x)) < 0.02


def test_compiled_at_open_sizes_after_saving(calibrated, tmp_path):
    def decoder(b, ids):
        table = b.constant(normal(50, 40) / 4)
        x = es.Gather(table, ids)
        step = lambda n, x: (n + 1, x + es.Tanh(x @ (normal(40, 40) / 6)))  # noqa: E731
        return es.LayerNorm(es.While([b.constant(0), x], lambda n, x: n < 2, step)[1]) @ table.T

    words = graph_of(decoder, "n", dtype="int64")
    cases = {x: (milliner.quantize(words, x), words, np.arange(7) * 7) for x in PRECISIONS}
    cases["calibrated"] = calibrated, NETWORK, PICTURES[0]["x"][:3, 0]
    package = milliner.Package()
    for name, (graph, _, _) in cases.items():
        (tmp_path / "saved.mlir").write_text(str(graph))
        graph.program.save_constants(tmp_path)
        package.add(es.Graph.read(tmp_path / "saved.mlir"), base_name=f"in_{name}")
    package.build("lowered", package.Format.HAT_DYNAMIC, output_dir=tmp_path)
    library = milliner.load(tmp_path / "lowered.hat")
    for name, (graph, original, x) in cases.items():
        for part in x, x[:1]:
            found, meant = library[f"in_{name}"](part), graph.evaluate(part)
            assert error(found, meant) < error(meant, original.evaluate(part)) / 2
            assert error(found, original.evaluate(part)) < PRECISIONS.get(name, 0.03)


def two_inputs():
    b = es.GraphBuilder()
    x, ids = b.input("x", ("n", 32)), b.input("ids", ("n",), "int32")
    with b.named("layer 1"):
        return b.build({"y": es.Gather(x @ normal(32, 32), ids)})


GOOD = {"x": np.ones((2, 3, 32)), "ids": np.zeros((2, 3), int)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["int3"], "the precision is one of float32, bfloat16, int8, int4; not 'int3'"),
        (["bfloat16", GOOD], "calibration is for int8 and int4"),
        (["int8", None, "layer"], "no node to keep matches 'layer'; did you mean '*layer*'?"),
        (["int8", None, ["layer 1", "layer 2"]], "'layer 2'; did you mean 'layer 1'?"),
        (["int8", None, [3]], "keep takes names of nodes"),
        (["int8", GOOD["x"]], "calibration takes a dict"),
        (["int8", []], "calibration takes a dict"),
        (["int8", "absent.npz"], "absent.npz: cannot read it"),
        (["int8", [GOOD, {"x": GOOD["x"]}]], "calibration[1]: the input 'ids' has no samples"),
        (["int8", GOOD | {"mask": 1}], "there is no input 'mask'"),
        (["int8", GOOD | {"x": np.ones((3, 32))}], "[samples, n, 32], with a new first axis"),
        (["int8", GOOD | {"x": np.ones((2, 3, 31))}], "not [2, 3, 31]"),
        (["int8", GOOD | {"x": np.ones((1, 3, 32))}], "not 1 of 'x', 2 of 'ids'"),
        (["int8", {name: x[:0] for name, x in GOOD.items()}], "it holds no sample"),
        (["int8", GOOD | {"ids": [[0], [0, 1]]}], "the samples of 'ids' differ in shape"),
        (["int8", GOOD | {"x": np.ones((2, 3, 32), np.uint8)}], "must be float32, not uint8"),
        (["int8", GOOD | {"ids": np.full((2, 3), 2**40)}], "a number that int32 cannot"),
        (["int8", GOOD | {"x": GOOD["x"] * [[[1]], [[np.nan]]]}], "sample 1: 'x' holds NaN"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(milliner.InputError, match=re.escape(message)):
        milliner.quantize(two_inputs(), *arguments)


def test_samples_that_the_model_cannot_take():
    def layer(b, x):
        with b.named("root"):
            return es.Conv(es.Sqrt(x), normal(16, 8, 3, 3))

    graph = graph_of(layer, 1, 8, "side", "side")
    with pytest.raises(milliner.InputError, match="sample 0: node 'root' gives NaN or infinity"):
        milliner.quantize(graph, "int8", {"x": normal(1, 1, 8, 4, 4)})
    with pytest.raises(milliner.InputError, match="sample 0: the model refuses it: 'x' must have"):
        milliner.quantize(graph, "int8", {"x": normal(1, 1, 8, 4, 5)})


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_a_graph_is_quantised_only_once(precision):
    with pytest.raises(milliner.InputError, match="node 'layer 1': the model is quantised already"):
        milliner.quantize(milliner.quantize(two_inputs(), precision), "bfloat16")


def test_float32_changes_nothing():
    assert str(milliner.quantize(NETWORK, "float32")) == str(NETWORK)


def test_a_state_stays_one_and_has_samples_too():
    b = es.GraphBuilder()
    x, h = b.input("x", (1, 32, 1)), b.input("h", (1, 32, 1))
    y = es.Conv(x + h, normal(32, 32, 1))
    graph = b.build({"y": y}, state={h: es.Tanh(y)})
    samples = {"x": normal(4, 1, 32, 1), "h": normal(4, 1, 32, 1, seed=1)}
    lowered = milliner.quantize(graph, "int8", samples)
    assert lowered.carried == graph.carried and len(fixed_scales(lowered)) == 1
    first = {name: each[0] for name, each in samples.items()}
    assert 1e-4 < error(lowered.evaluate(**first)[0], graph.evaluate(**first)[0]) < 0.03


def test_a_debug_build_allows_for_codes_that_round_the_other_way():
    program = milliner.quantize(two_inputs(), "int8").program
    with program.active():
        DebugMode(1e-5, is_default=True).attach(program.operation)
    assert "milliner.rounding = 5.000000e-01" in Pipeline(["debug-clone"]).run(program).text()
