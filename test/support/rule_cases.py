"""For each graph rule, formulas on which it fires, and near misses on which it must not.

A formula's parameters name its inputs, by `INPUTS`.
"""

import inspect
import math
from typing import NamedTuple

import numpy as np
from support.graphs import normal

from milliner import es
from milliner.dialects.es import ops
from milliner.dialects.es.functions import function_of
from milliner.dialects.es.quantizing import by_blocks

CUBE = (4, 4, 4)
INPUTS = {
    **dict.fromkeys(["x", "z", "q", "k", "v"], (CUBE, "float32")),
    **dict.fromkeys(["a", "b"], ((4, 4), "float32")),
    **dict.fromkeys(["row", "other_row"], ((4,), "float32")),
    "wide": ((3, 5), "float32"),
    "lines": ((3, 32), "float32"),
    "image": ((2, 4, 5, 4), "float32"),
    "deep": ((1, 64, 14, 14), "float32"),
    "half": ((4, 4), "float16"),
    "flag": ((4, 4), "bool"),
    "byte": ((4, 4), "int8"),
    "word": ((4, 4), "int32"),
}

W, TALL, FILTERS = normal(4, 4), normal(4, 3), normal(4, 4, 3, 2)
DEEP_FILTERS = normal(64, 64, 3, 3) / 256
ROW, SHIFT = normal(4, seed=1), normal(4, seed=2)
CHANNELS, MEANS = ROW[:, None, None], SHIFT[:, None, None]
ROOT, SLOPE = math.sqrt(2), math.sqrt(2 / math.pi)

winograd = function_of(ops.WinogradConv)


class Cases(NamedTuple):
    fires: list
    misses: list


def inputs_of(formula):
    return [INPUTS[name] for name in inspect.signature(formula).parameters]


def weights(x, dtype, columns=300):
    return x.builder.constant(abs(normal(4, columns) * 9).astype(dtype))


def mean(x, axes=-1):
    return es.ReduceMean(x, axes, keepdims=True)


def rms(x, axes=-1, epsilon=0.125):
    return x / es.Sqrt(mean(x**2, axes) + epsilon)


def keras_norm(x, axes=-1, scale=ROW):
    average = mean(x, axes)
    centred = x - average
    factor = 1 / es.Sqrt(mean(centred * centred, axes) + 0.125) * scale
    return x * factor + (SHIFT - average * factor)


def softmax(x, peak=1, total=1):
    powers = es.Exp(x - es.ReduceMax(x, peak, keepdims=True))
    return powers / es.ReduceSum(powers, total, keepdims=True)


def guarded(weights, fill=0):
    return es.Where(weights != weights, fill, weights)


def framed(x, value=0.0, channels=0):
    return es.Pad(x, (0, channels, 1, 0), (0, 0, 2, 1), value)


def halves(x):
    return x[:, :1], x[:, 1:3]


def both(y, then):
    """`y` gets another user."""
    return then(y), y


def codes(*shape, dtype=np.int8):
    return (normal(*shape) * 9).astype(np.int8).astype(dtype)


def narrow(like, array, scale=0.25):
    return es.Dequantize(like.builder.constant(array), np.float32(scale))


def rounded(x, scale=0.125, zero=3):
    scale, zero = np.float32(scale), np.uint8(zero)
    return es.Dequantize(es.Quantize(x, scale, zero), scale, zero)


def as_bytes(x, scale=0.125, zero=3):
    return es.Quantize(x, np.float32(scale), np.uint8(zero))


def pooled(x, pads, value=-np.inf):
    return es.MaxPool(es.Pad(x, (0, 0, pads, 0), (0, 0, 0, pads), value), (2, 2))


def in_blocks(lines, weights):
    """A product as `es-multiply-codes` leaves it."""
    wide, scales = function_of(ops.Widen), abs(normal(2, 5))
    a, means = wide(lines.astype("int8"), "int32"), lines[:, :2]
    return function_of(ops.BlockMatMul)(a, wide(weights, "int32"), means, scales, means)


def tied(word, table, weights):
    """The product's weights are a view, as packed ones are."""
    return es.Gather(table, word & 3), word.astype("float32") @ weights.T


CASES = {
    "evaluate": Cases(
        [lambda a: a + es.Tanh(a.builder.constant(W))],
        [lambda a: a + W, lambda a: a + es.Expand(a.builder.constant(W), (100, 4, 4))],
    ),
    "no_elements": Cases([lambda x: es.Exp(x[:0])], [lambda x: es.Exp(x[:1])]),
    "widen_on_load": Cases(
        [
            lambda row: row @ weights(row, "float16").astype("float32"),
            lambda row: row @ weights(row, "int8").astype("float32"),
            lambda word: word @ weights(word, "uint8").astype("int32"),
        ],
        [
            lambda row: row @ weights(row, "float16", columns=4).astype("float32"),
            lambda row: row @ weights(row, "int32").astype("float32"),
            lambda word: word @ weights(word, "float16").astype("int32"),
        ],
    ),
    # Algebra
    "neutral_operand": Cases(
        [
            lambda x: (1 * x / 1 - 0 + -0.0) ** 1,
            lambda x: x * np.ones((4, 4), "f4"),
            lambda x: es.Min(es.Max(x, -np.inf), np.inf),
            lambda word: ((word + 0 | 0) ^ 0) << 0 >> 0,
            lambda flag: flag & True,
        ],
        [
            lambda x: (x + 0, x - -0.0, 0 - x, 1 / x, x * 0, es.Max(x, np.inf)),
            lambda a: a * np.ones((1, 1, 1), "f4"),
            lambda row: row * np.ones((4, 4), "f4"),
            lambda row: row * np.array([1, 1, 2, 1], "f4"),
            lambda word: (word & 1, 0 >> word),
            lambda flag: flag | True,
        ],
    ),
    "same_operands": Cases(
        [
            lambda x: es.Max(x, x),
            lambda flag, row: es.Where(flag, row, row),
            lambda word: word | word,
        ],
        [lambda x, z: es.Max(x, z), lambda x: x - x, lambda word: word ^ word],
    ),
    "double_negation": Cases(
        [lambda x: es.Neg(-x), lambda flag: ~~flag], [lambda word: -~word, lambda x: -abs(-x)]
    ),
    "negated_operand": Cases(
        [lambda x, a: -a + x, lambda x, a: x - -a, lambda byte: byte - -byte.T],
        [lambda x, a: -x - a, lambda x, a: x * -a],
    ),
    "idempotent": Cases(
        [lambda x: es.Relu(es.Relu(x)), lambda x: es.Floor(es.Round(x))],
        [lambda x: es.Relu(es.Floor(x)), lambda x: es.Ceil(abs(x)), lambda x: es.Exp(es.Exp(x))],
    ),
    "magnitude_of_negation": Cases(
        [lambda x: abs(-x), lambda byte: abs(-byte)],
        [lambda x: -abs(x), lambda byte: abs(-byte.astype("uint8"))],
    ),
    "square": Cases(
        [lambda x: x**2], [lambda x: (2**x, x**3), lambda a: a ** np.full(CUBE, 2, "f4")]
    ),
    "square_root": Cases([lambda x: x**0.5], [lambda x: (x**-0.5, 0.5**x, x**0.5000001)]),
    "negated_condition": Cases(
        [lambda flag, x, a: es.Where(~flag, x, a)], [lambda flag: es.Where(flag, ~flag, flag.T)]
    ),
    "known_condition": Cases(
        [lambda x, a: es.Where(False, x, a), lambda x, a: es.Where(np.ones(4, bool), x, a)],
        [
            lambda x, a: es.Where(np.arange(4) > 1, x, a),
            lambda a, b: es.Where(np.ones(CUBE, bool), a, b),
        ],
    ),
    "no_axes": Cases([lambda x: es.ReduceMax(x, ())], [lambda x: es.ReduceSum(x[:1], 0)]),
    "restored_axes": Cases(
        [lambda x: es.ReduceMax(x, 1).reshape(4, 1, 4)],
        [lambda x: es.ReduceMax(x, 1).reshape(4, 4, 1)],
    ),
    # Casts
    "redundant_cast": Cases(
        [lambda x: es.Cast(x, "float32")], [lambda word: word.astype("uint32")]
    ),
    "lossless_cast": Cases(
        [
            lambda x: x.astype("float64").astype("float32"),
            lambda half: half.astype("float32").astype("int8"),
            lambda byte: byte.astype("uint16").astype("int8"),
            lambda byte: byte.astype("float16").astype("int32"),
            lambda byte: byte.astype("int64").astype("uint16"),
            lambda flag: flag.astype("float32").astype("bool"),
        ],
        [
            lambda x: x.astype("float16").astype("float32"),
            lambda x: x.astype("int64").astype("float32"),
            lambda half: half.astype("bfloat16").astype("float16"),
            lambda word: word.astype("float32").astype("int32"),
            lambda byte: byte.astype("float32").astype("uint8"),
            lambda byte: byte.astype("uint16").astype("int32"),
            lambda byte: byte.astype("bool").astype("int8"),
        ],
    ),
    # Views
    "same_shape": Cases(
        [lambda wide: es.Pad(es.Expand(wide.reshape(3, 5), (3, 5)), (0, 0), (0, 0))],
        [lambda wide: wide.reshape(5, 3), lambda a: es.Expand(a, (1, 4, 4))],
    ),
    "merge_shape_changes": Cases(
        [
            lambda x: x.reshape(8, 8).reshape(2, 32),
            lambda row: es.Expand(es.Expand(row, (4, 4)), CUBE),
        ],
        [lambda row: es.Expand(row.reshape(4, 1), (4, 4)), lambda x: x.reshape(8, 8).T.reshape(64)],
    ),
    "transpose_in_order": Cases(
        [lambda x: x.transpose(0, 1, 2), lambda wide: wide[None].transpose(1, 0, 2)],
        [lambda a: a.T, lambda wide: wide[None].transpose(2, 0, 1)],
    ),
    "merge_transposes": Cases(
        [lambda x: x.transpose(1, 0, 2).transpose(0, 2, 1), lambda wide: wide.T.T],
        [lambda wide: wide.T.reshape(3, 5).T],
    ),
    "regrouped_transpose": Cases(
        [lambda image: image.reshape(8, 5, 4).transpose(0, 2, 1).reshape(2, 4, 4, 5)],
        [
            lambda image: image.reshape(8, 4, 5).transpose(0, 2, 1).reshape(2, 4, 4, 5),
            lambda image: image.reshape(8, 5, 4).transpose(1, 0, 2).reshape(2, 4, 4, 5),
            lambda image: image.reshape(8, 5, 4).transpose(0, 2, 1).reshape(2, 4, 5, 4),
        ],
    ),
    "transposes_around_unary": Cases(
        [lambda x: es.Relu(x.transpose(1, 2, 0)).transpose(0, 2, 1)],
        [lambda a: es.Softmax(a.T).T, lambda a: both(es.Relu(a.T), lambda y: y.T)],
    ),
    "transposed_product": Cases(
        [lambda a, b: (a.T @ b.T).T, lambda x, a: (x @ a.T).transpose(0, 2, 1)],
        [
            lambda a, b: (a.T @ b).T,
            lambda x, a: (x @ a.T).transpose(1, 0, 2),
            lambda x, z: (x @ z.T).transpose(0, 2, 1),
            lambda row, x: (row @ x.transpose(0, 2, 1)).T,
            lambda a, b: both(a @ b.T, lambda y: y.T),
        ],
    ),
    "slice_operands": Cases(
        [
            lambda x, row: (es.RmsNorm(x, row) @ W + row)[:, -1],
            lambda x: (x + es.Tanh(es.LayerNorm(x) @ W))[1:3, ::-3, 1:],
            lambda x, a: (a @ x)[:1, :, ::2],
            lambda a: (a @ a)[3:, :2],
            lambda x, flag: es.Where(flag, es.Softmax(x, 1), 0.0)[:, :2, 2:],
            lambda q, k, v, a: es.Attention(q, k, v, a, scale=0.5)[:, -1],
            lambda x: (-x).transpose(2, 0, 1)[:, :, 1],
            lambda x: (-x).reshape(-1, 4, 2, 2)[:, 2:, 1],
        ],
        [
            lambda x: (x @ W)[:, 1:],
            lambda x: both(x @ W, lambda y: y[:, -1]),
            lambda x: es.LayerNorm(x)[..., :1],
            lambda x: es.Softmax(x, 1)[:, 0],
            lambda x: (-x).reshape(8, 8)[:, :2],
            lambda x, row: (x @ row)[:1],
            lambda x: halves(-x),
        ],
    ),
    "regroup_rows_first": Cases(
        [
            lambda x, row: (x.reshape(-1, 4) @ W + row).reshape(x.shape)[:, -1],
            lambda x: es.LayerNorm(x.reshape(-1, 4), axis=1).reshape(x.shape)[:, :2],
        ],
        [
            lambda x: es.Softmax(x.reshape(-1, 4), 0).reshape(x.shape)[:, -1],
            lambda x: (x.reshape(-1, 4) @ W).reshape(x.shape)[..., -1],
            lambda x: (x.reshape(-1, 4) @ W).reshape(2, 4, 8)[:, -1],
            lambda x: both((x.reshape(-1, 4) @ W).reshape(x.shape), lambda y: y[:, -1]),
        ],
    ),
    "whole_slice": Cases([lambda a: es.Slice(a, (0, 0), (4, 4), (1, 1))], [lambda a: a[::-1]]),
    "merge_slices": Cases([lambda wide: wide[::-1, 4::-2][1:, ::-1]], [lambda a: a[1:].T[1:]]),
    "slice_of_one_part": Cases(
        [lambda a, b: es.Concat([a, b], -1)[1:, 7:3:-2], lambda a, b: es.Concat([a, b], 0)[:3]],
        [lambda a, b: es.Concat([a, b], 1)[:, 3:5], lambda a, b: es.Concat([a, b], 1)[:2]],
    ),
    "evenly_spaced_gather": Cases(
        [lambda x: es.Gather(x, -2, 1), lambda x: es.Gather(x, [[3, 2], [-3, 0]], 2)],
        [
            lambda x: es.Gather(x, [0, 1, 3], 1),
            lambda x: es.Gather(x, [1, 1]),
            lambda x: es.Gather(x, [-1, 0, 1]),
        ],
    ),
    "needless_parts": Cases(
        [lambda a, b: es.Concat([a, b[:0], b], 0), lambda a: es.Concat([a], 1)],
        [lambda a: es.Concat([a, a], 0)],
    ),
    "merge_joins": Cases(
        [lambda a, b: es.Concat([b, es.Concat([a, b], -1)], 1)],
        [
            lambda a, b: es.Concat([es.Concat([a, b], 0), es.Concat([b, a], 0)], 1),
            lambda a, b: both(es.Concat([a, b], 0), lambda y: es.Concat([y, a], 0)),
        ],
    ),
    "rejoined_slices": Cases(
        [lambda x: es.Concat(halves(x), 1)],
        [
            lambda x: es.Concat(halves(x)[::-1], 1),
            lambda x, z: es.Concat([x[:2], z[2:]], 0),
            lambda x: es.Concat([x[:2], x[2:]], 1),
            lambda x: es.Concat([x[:2], x[2:, ::-1]], 0),
        ],
    ),
    "merge_pads": Cases(
        [lambda image: framed(framed(image, 2), 2, channels=1)],
        [lambda image: framed(framed(image, 1)), lambda image: framed(framed(image, -0.0))],
    ),
    # Larger operators
    "mean": Cases(
        [lambda x: es.ReduceSum(x, (0, 2)) / 16],
        [lambda x: es.ReduceSum(x, 0) / 16, lambda word: es.ReduceSum(word, 0) / 4],
    ),
    "layer_norm": Cases(
        [lambda x: rms(x - mean(x)), lambda x: rms(x - mean(x, (2, 1)), (1, 2))],
        [
            lambda x: rms(x - mean(x, 0), 0),
            lambda x: rms(x - mean(x, ()), ()),
            lambda x: rms(x - mean(x, 1)),
            lambda x, z: rms(x - mean(z)),
            lambda x: rms(mean(x) - x),
            lambda x: both(x - mean(x), rms),
        ],
    ),
    "distributed_layer_norm": Cases(
        [lambda x: keras_norm(x)],
        [
            lambda x: keras_norm(x, 1),
            lambda x: keras_norm(x, scale=W),
            lambda x, row: keras_norm(x, scale=row),
        ],
    ),
    "rms_norm": Cases(
        [
            lambda x: rms(x),
            lambda x: (mean(x * x, (1, 2)) + 0.5) ** -0.5 * x,
            lambda x: x * (1 / es.Sqrt(1 + mean(x**2))),
        ],
        [
            lambda x: rms(x, 1),
            lambda x: rms(x, epsilon=abs(ROW)),
            lambda x, z: z / es.Sqrt(mean(x * x) + 1),
            lambda x: x / es.Sqrt(es.ReduceMean(x * x, -1) + 1),
            lambda x: x * es.Sqrt(mean(x * x) + 1),
        ],
    ),
    "scale_into_norm": Cases(
        [lambda x, row: row * es.LayerNorm(x), lambda x, a: es.RmsNorm(x, axis=1) * a],
        [
            lambda x, a: es.RmsNorm(x) * a,
            lambda x, row: es.LayerNorm(x, None, row) * row,
            lambda x, row: es.LayerNorm(x, row) * row,
            lambda row: (y := es.LayerNorm(row)) * y,
        ],
    ),
    "bias_into_norm": Cases(
        [lambda x, row, other_row: other_row + es.LayerNorm(x, row)],
        [
            lambda x, row: es.LayerNorm(x, row, row) + row,
            lambda x, a: es.LayerNorm(x) + a,
            lambda x, row: es.RmsNorm(x) + row,
        ],
    ),
    "gelu": Cases(
        [
            lambda x: x * (es.Erf(x / ROOT) + 1) * 0.5,
            lambda x: 0.5 * x * (1 + es.Tanh(SLOPE * (x + 0.044715 * x**3))),
        ],
        [lambda x: x * (es.Erf(x / 1.41) + 1) * 0.5, lambda x, z: x / 2 * (es.Erf(z / ROOT) + 1)],
    ),
    "sigmoid": Cases(
        [lambda x: 1 / (es.Exp(-x) + 1), lambda x: 1 / (1 + es.Exp(-1 * x))],
        [
            lambda x: 1 / (1 + es.Exp(x)),
            lambda x: 2 / (1 + es.Exp(-x)),
            lambda x: 1 / (2 + es.Exp(-x)),
        ],
    ),
    "silu": Cases(
        [lambda x: es.Sigmoid(x) * x, lambda x: x / (1 + es.Exp(-x))],
        [lambda x, z: x * es.Sigmoid(z), lambda x: both(es.Sigmoid(x), lambda y: x * y)],
    ),
    "softmax": Cases(
        [lambda x: softmax(x), lambda x: softmax(x, -1, 2)],
        [
            lambda x: softmax(x, 1, 2),
            lambda x: softmax(x, (1, 2), (1, 2)),
            lambda x: (e := es.Exp(x)) / es.ReduceSum(e, -1, keepdims=True),
        ],
    ),
    "log_of_softmax_sum": Cases(
        [lambda x: (s := x - es.ReduceMax(x, 1, True)) - es.Log(es.ReduceSum(es.Exp(s), 1, True))],
        [
            lambda x: es.Log(es.ReduceSum(es.Exp(x), 1, True)),
            lambda x: es.Log(es.ReduceSum(es.Exp(x - es.ReduceMax(x, 2, True)), 1, True)),
            lambda x, z: es.Log(es.ReduceSum(es.Exp(x - es.ReduceMax(z, 1, True)), 1, True)),
        ],
    ),
    "transposed_softmax": Cases(
        [lambda x: es.Softmax(x.transpose(1, 2, 0)).transpose(2, 0, 1)],
        [lambda x: es.Softmax(x.transpose(1, 2, 0)).transpose(1, 2, 0)],
    ),
    "attention": Cases(
        [
            lambda q, k, v, row: es.Softmax(q @ k / 2 + row) @ v,
            lambda q, k, v, a: guarded(es.Softmax((q * 0.5) @ (0.75 * k) + a)) @ v,
            lambda q, k, v, a, row: es.Softmax(q @ k * 0.25 + a + row) @ v,
            lambda q, k, v, flag, row: es.Softmax(es.Where(flag, q @ k / 2, -1e4) + row) @ v,
            lambda q, k, v, flag, row: (
                guarded(es.Softmax(es.Where(flag, -np.inf, q @ k + row))) @ v
            ),
            lambda q, k, v, flag: es.Where(flag[:, :1], 0, es.Softmax(q @ k)) @ v,
            lambda q, k, v, flag: (
                es.Where(flag[:, 1:2], 0, es.Softmax(q @ k + es.Where(flag[:, 1:2], -np.inf, W)))
                @ v
            ),
        ],
        [
            lambda q, k, v: es.Softmax(q @ k, 1) @ v,
            lambda q, k, v: v @ es.Softmax(q @ k),
            lambda q, k, v, flag: es.Where(flag, 0, es.Softmax(q @ k)) @ v,
            lambda q, k, v: guarded(es.Softmax(q @ k), fill=1) @ v,
            lambda q, k, v, row: es.Softmax((q @ k + row) / 2) @ v,
            lambda q, a, v: es.Softmax(q @ a) @ v,
            lambda q, k, v: both(es.Softmax(q @ k), lambda y: y @ v),
        ],
    ),
    # Weights
    "scale_after_layer": Cases(
        [
            lambda x: x @ W * ROW,
            lambda x: (x @ W + SHIFT) / -3,
            lambda image: (es.Conv(image, FILTERS) - MEANS) * CHANNELS + MEANS,
            lambda image: es.Conv(image, FILTERS[:, :2], group=2) * CHANNELS,
        ],
        [
            lambda x: x @ W * ROW[:, None],
            lambda x: (x @ W * 0, x @ TALL * 1e30, 2 / (x @ W[::-1])),
            lambda x: W @ x * ROW,
            lambda x: both(x @ W, lambda y: y * 2),
            lambda half: half @ W.astype("f2") * 3,
            lambda image: es.Conv(image, FILTERS[..., :1]) * ROW,
            lambda image: es.Relu(es.Conv(image, FILTERS)) * -1,
        ],
    ),
    "scale_before_layer": Cases(
        [
            lambda x: (x * ROW) @ TALL,
            lambda image: es.Conv(image / CHANNELS, FILTERS, pads=(1, 1, 0, 0)),
        ],
        [
            lambda x: (x * ROW[:, None]) @ W,
            lambda x: (x[..., :1] * ROW) @ W,
            lambda image: es.Conv(image * ROW, FILTERS),
            lambda image: es.Conv(image * CHANNELS, FILTERS[:, :2], group=2),
        ],
    ),
    "merge_biases": Cases(
        [lambda x: x @ W + ROW - SHIFT, lambda image: MEANS + (es.Conv(image, FILTERS) + CHANNELS)],
        [lambda x: x @ W + 1e8 - 1e8, lambda x: x + ROW + SHIFT, lambda x: x @ W + W + ROW],
    ),
    "pad_into_convolution": Cases(
        [lambda image: es.Conv(framed(image), FILTERS, (2, 1), pads=(0, 1, 1, 0))],
        [
            lambda image: es.Conv(framed(image, 1), FILTERS),
            lambda image: es.Conv(framed(image[:, 1:], channels=1), FILTERS),
            lambda image: es.MaxPool(framed(image), (2, 2)),
        ],
    ),
    "merge_siblings": Cases(
        [lambda x: (x @ W + ROW, x @ TALL)],
        [lambda x, z: (x @ W, z @ TALL), lambda x: (x @ TALL, W @ x), lambda x, a: (x @ W, x @ a)],
    ),
    "pack_matrix": Cases(
        [lambda a: a @ normal(4, 70)], [lambda a: a @ TALL, lambda a: normal(70, 4) @ a]
    ),
    "pack_filters": Cases(
        [lambda image: es.Conv(image, FILTERS)], [lambda image: es.Conv(image, image)]
    ),
    "use_winograd": Cases(
        [lambda deep: es.Conv(deep, DEEP_FILTERS, pads=(1, 1, 1, 1))],
        [
            lambda deep: es.Conv(deep, DEEP_FILTERS, strides=(2, 2)),
            lambda image: es.Conv(image, FILTERS),
        ],
    ),
    "pack_transformed_filters": Cases(
        [lambda image: winograd(framed(image)[:, :, :4, :4], normal(4, 4, 4, 3), (2, 2))],
        [lambda image, x: winograd(image[:, :, :4], es.Expand(x[..., None], (4, 4, 4, 3)), (2, 2))],
    ),
    "pack_blocks": Cases(
        [lambda lines: in_blocks(lines, lines.builder.constant(codes(32, 5) & 15))],
        [lambda lines: in_blocks(lines, es.Expand(lines[:1].T, (32, 5)).astype("int8"))],
    ),
    "share_table": Cases(
        [
            lambda word: tied(word, word.builder.constant(W), word.builder.constant(W)),
            lambda word: tied(
                word,
                narrow(word, codes(4, 4)),
                es.Dequantize(word.builder.constant(codes(4, 4).T + 1).T, np.float32(2)).T,
            ),
        ],
        [lambda word: tied(word, word.builder.constant(W), word.builder.constant(W + 1))],
    ),
    "view_codes": Cases(
        [lambda a: rounded(a).T, lambda a: rounded(a)[1:].reshape(-1)],
        [lambda byte: es.Dequantize(byte, ROW).T],
    ),
    "pad_weights": Cases(
        [lambda a: a @ es.Pad(narrow(a, codes(3, 4), ROW), (1, 0), (0, 0))],
        [
            lambda a: a @ es.Pad(narrow(a, codes(4, 4), ROW), (0, 1), (0, 0)),
            lambda a: a @ es.Pad(narrow(a, codes(3, 4)), (1, 0), (0, 0), 1),
        ],
    ),
    "pool_codes": Cases(
        [lambda image: pooled(rounded(image), 1), lambda image: es.MaxPool(rounded(image), (2, 2))],
        [
            lambda image: pooled(rounded(image), 2),
            lambda image: pooled(rounded(image), 1, value=0),
            lambda image: pooled(rounded(image, scale=-0.125), 1),
        ],
    ),
    "keep_codes": Cases(
        [
            lambda a: as_bytes(rounded(a)),
            lambda a: es.Quantize(rounded(a), np.float32(0.125), np.uint8(3), (2, 7)),
        ],
        [lambda a: as_bytes(rounded(a), zero=4), lambda a: as_bytes(rounded(a), scale=0.25)],
    ),
    "saturate_once": Cases(
        [lambda a: as_bytes(es.Relu(a), zero=0), lambda a: as_bytes(es.Min(a, 1), scale=2**-8)],
        [lambda a: as_bytes(es.Relu(a)), lambda a: as_bytes(es.Min(a, 1))],
    ),
    "scale_once": Cases(
        [lambda a, b: as_bytes(rounded(a) + rounded(b, 0.5) + ROW, 0.25)],
        [lambda a, b: as_bytes(rounded(a) + b), lambda a: as_bytes(rounded(a), 0.25)],
    ),
    "multiply_codes": Cases(
        [
            lambda a: rounded(a) @ narrow(a, codes(4, 3), abs(normal(3))),
            lambda a, b: rounded(a) @ rounded(b, zero=200),
        ],
        [lambda a: rounded(a) @ narrow(a, codes(4, 3), normal(4, 1)), lambda a: rounded(a) @ W],
    ),
    "convolve_codes": Cases(
        [lambda image: es.Conv(rounded(image), narrow(image, codes(3, 4, 3, 2)), pads=[1] * 4)],
        [lambda image: es.Conv(rounded(image), narrow(image, codes(3, 4, 3, 2), CHANNELS))],
    ),
    "multiply_in_float32": Cases(
        [
            lambda half: half @ codes(4, 3, dtype=np.float16),
            lambda half: half @ es.Dequantize(half.builder.constant(codes(3, 4)), np.float16(2)).T,
        ],
        [lambda half: half @ half, lambda a: a @ W],
    ),
    "multiply_blocks": Cases(
        [lambda lines: by_blocks(lines / 8, 16) @ narrow(lines, codes(32, 5), 2**-6)],
        [
            lambda lines: by_blocks(lines, 8) @ narrow(lines, codes(32, 5)),
            lambda lines: by_blocks(lines, 16) @ narrow(lines, codes(32, 5), normal(32, 1)),
        ],
    ),
    "pad_beforehand": Cases(
        [lambda image: es.Conv(image, FILTERS, pads=(0, 1, 2, 0))],
        [lambda image: es.Conv(image, FILTERS)],
    ),
}
