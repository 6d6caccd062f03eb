"""Convolution, pooling and padding kernels against NumPy, on sizes that no tile divides."""

import itertools

import numpy as np
import pytest

import milliner
from milliner import es
from milliner.pipeline import Pipeline

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def conv(x, filters, window, group=1, **attributes):
    weights = normal(filters, x.shape[1] // group, *window) / np.float32(x.shape[1] ** 0.5)
    bias = normal(filters, *[1] * len(window))
    return es.Conv(x, weights, group=group, **attributes) + bias


def residual(x):
    stem = es.Relu(conv(x, 32, (3, 3), pads=(1, 1, 1, 1)))
    inner = es.Relu(conv(es.Relu(conv(stem, 16, (1, 1))), 16, (3, 3), pads=(1, 1, 1, 1)))
    return es.ReduceMean(es.Relu(conv(inner, 32, (1, 1)) + stem), axes=(2, 3))


def inverted_bottleneck(x):
    wide = es.Relu(conv(x, 40, (1, 1)))
    return conv(conv(wide, 40, (3, 3), 40, strides=(2, 2), pads=(1, 0, 1, 2)), 24, (1, 1))


def skip_connection(x):
    fine = conv(x, 24, (3, 3), pads=(1, 1, 1, 1))
    framed = es.Pad(fine, (0, 0, 1, 1), (0, 0, 1, 1), value=-np.inf)
    joined = es.Concat([fine, es.MaxPool(framed, (3, 3)), conv(fine, 16, (1, 1))], axis=1)
    return es.Softmax(conv(joined, 5, (3, 3), pads=(1, 1, 1, 1)), axis=1)


def winograd_tiles(x):
    large = es.Relu(conv(x, 40, (3, 3), pads=(1, 0, 2, 1)))
    return conv(es.MaxPool(large, (6, 6), strides=(5, 4)), 256, (3, 3), pads=(1, 1, 1, 1))


def channels_last(x):
    image = conv(x.transpose(0, 3, 1, 2), 70, (3, 3), 70, pads=(1, 1, 1, 1))
    tokens = es.Gelu(image.reshape(2, 70, -1).transpose(0, 2, 1))
    image = tokens.transpose(0, 2, 1).reshape(image.shape)
    wide = conv(image, 140, (5, 4), 70, pads=(3, 0, 1, 5), strides=(2, 3), dilations=(1, 2))
    return conv(wide, 20, (3, 3), pads=(1, 1, 1, 1)).transpose(0, 2, 3, 1)


def enlarged_and_joined(x):
    image = x.transpose(0, 3, 1, 2)
    taken = es.Gather(image, np.array([0, 0, 1, 3, 2], np.int32), axis=3)
    return conv(es.Concat([image, taken * 0.5], axis=1), 24, (1, 1))


CASES = {
    "channels last": ((2, 9, 11, 70), channels_last),
    "channels last, 1-D": (
        (1, 3, 19),
        lambda x: conv(x.transpose(0, 2, 1), 19, (7,), 19, pads=(6, 2)).transpose(0, 2, 1),
    ),
    "enlarged and joined": ((1, 6, 5, 32), enlarged_and_joined),
    "planes in and out": ((2, 21, 33, 35), lambda x: conv(x, 150, (1, 1))),
    "Winograd": ((3, 48, 21, 18), winograd_tiles),
    "residual": ((2, 3, 13, 11), residual),
    "inverted bottleneck": ((1, 5, 9, 14), inverted_bottleneck),
    "skip connection": ((1, 2, 7, 10), skip_connection),
    "dilated 1-D": (
        (2, 7, 31),
        lambda x: conv(conv(x, 19, (4,), dilations=(3,)), 3, (2,), strides=(5,)),
    ),
    "3-D": (
        (1, 4, 5, 6, 7),
        lambda x: es.SumPool(conv(x, 17, (2, 3, 2)), (2, 2, 3), strides=(1, 2, 2)),
    ),
    "groups": ((1, 12, 6, 7), lambda x: conv(conv(x, 63, (3, 2), 3), 126, (2, 2), 63)),
    "computed filters": ((9, 18, 4, 5), lambda x: es.Conv(x, es.Tanh(x[:, :, :2, :3]))),
    "window as large as the image": (
        (1, 3, 2, 2),
        lambda x: conv(x, 33, (4, 4), pads=(1, 1, 1, 1)),
    ),
}


@pytest.mark.parametrize(("title", "lanes"), [*zip(CASES, itertools.cycle([8, 16, 4]))])
def test_images_agree_with_numpy(title, lanes):
    target = milliner.Target(vector_bytes=4 * lanes, vector_registers=32 if lanes != 8 else 16)
    shape, network = CASES[title]
    builder = es.GraphBuilder("images")
    graph = builder.build(outputs={"y": network(builder.input("x", shape, "float32"))})
    x = normal(*shape)
    expected = graph.evaluate(x)
    found = milliner.jit(graph, target=target)(x)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_a_batch_stores_whole_vectors():
    builder = es.GraphBuilder("batch")
    x = builder.input("x", (3, 2, 5, 5), "float32")
    graph = builder.build({"y": es.ReduceSum(conv(conv(x, 32, (1, 1)), 16, (2, 2)), axes=(2, 3))})
    vectorized = Pipeline().until("nest-vectorize").run(graph).text()
    assert "vector.store" in vectorized
    assert "vector.extract" not in vectorized


def test_an_infinite_weight_meets_the_padding():
    builder = es.GraphBuilder("infinite")
    image = builder.input("x", (1, 4, 4, 8), "float32").transpose(0, 3, 1, 2)
    weights = np.ones((8, 1, 3, 3), np.float32)
    weights[0, 0, 0, 0] = np.inf
    graph = builder.build({"y": es.Conv(image, weights, pads=(1, 1, 1, 1), group=8)})
    x = np.ones((1, 4, 4, 8), np.float32)
    np.testing.assert_array_equal(milliner.jit(graph)(x), graph.evaluate(x))


def test_channels_last_takes_one_kernel():
    builder = es.GraphBuilder("last")
    image = builder.input("x", (1, 9, 9, 32), "float32").transpose(0, 3, 1, 2)
    y = es.Relu(conv(image, 32, (3, 3), 32, pads=(1, 1, 1, 1)).transpose(0, 2, 3, 1))
    lowered = Pipeline().until("es-to-nest").run(builder.build({"y": y})).text()
    assert lowered.count("call @") == 1
