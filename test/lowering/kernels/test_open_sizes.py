"""Each kind of kernel, compiled once, against NumPy at sizes around the edges of its tiles."""

import itertools

import numpy as np
import pytest
from support.graphs import listed, normal

import milliner
from milliner import es

pytestmark = pytest.mark.filterwarnings("error::milliner.ScheduleWarning")


def conv(x, filters, side, group=1, **attributes):
    weights = normal(filters, x.shape[1] // group, side, side) / np.float32(x.shape[1])
    return es.Relu(es.Conv(x, weights, group=group, pads=(side // 2,) * 4, **attributes))


def encoder(x):
    batch, tokens, _ = x.shape
    q, k, v = (
        (x @ normal(48, 48, seed=seed) / 7).reshape(batch, tokens, 3, 16).transpose(0, 2, 1, 3)
        for seed in range(3)
    )
    mixed = es.Attention(q, k, v, mask=es.ReduceMean(x, 2)[:, None, None], scale=0.25)
    joined = mixed.transpose(0, 2, 1, 3).reshape(batch, tokens, 48)
    return es.LayerNorm(es.Gelu(joined @ normal(48, 150)) @ normal(150, 48) + x)


def products(a, b):
    return a @ b, a @ a.T, es.Softmax(b.T @ a.T, axis=0)


def images(x):
    stem = es.MaxPool(es.Pad(conv(x, 64, 3, strides=(2, 2)), (0, 0, 1, 1), (0, 0, 1, 1)), (3, 3))
    wide = conv(conv(conv(stem, 64, 3), 128, 1), 128, 3, group=128)
    return es.ReduceMean(wide, (2, 3)), conv(es.Concat([wide, stem], 1), 5, 1)


def movement(x):
    rows, columns = x.shape
    joined = es.Concat([x[::-1, 1:], es.Pad(x, (0, 2), (0, 1), 7.0)], 1)
    turned = x.T.reshape(rows, columns) * 2
    order = es.ArgTopK(x, columns // 2)
    return joined, turned, order, es.ReduceSum(x, 0), es.ReduceMax(x, 1), es.RmsNorm(x)


CASES = {
    "encoder": (
        encoder,
        [("b", "s", 48)],
        [(1, 1), (2, 7), (1, 22), (3, 35), (1, 131), (0, 5), (2, 0)],
    ),
    "products": (
        products,
        [("m", "k"), ("k", "n")],
        [(1, 1, 1), (5, 0, 3), (9, 70, 33), (40, 3, 130)],
    ),
    "images": (images, [("n", 3, "h", "w")], [(1, 1, 1), (2, 9, 14), (1, 45, 31), (0, 4, 4)]),
    "movement": (movement, [("r", "c")], [(1, 1), (0, 3), (3, 0), (7, 19), (130, 4), (2, 9001)]),
}


@pytest.mark.parametrize(("title", "lanes"), [*zip(CASES, itertools.cycle([16, 8]))])
def test_one_build_takes_every_size(title, lanes):
    network, shapes, calls = CASES[title]
    builder = es.GraphBuilder("any_size")
    results = listed(network(*(builder.input(f"x{n}", shape) for n, shape in enumerate(shapes))))
    graph = builder.build({f"y{n}": y for n, y in enumerate(results)})
    target = milliner.Target(vector_bytes=4 * lanes, vector_registers=2 * lanes)
    function = milliner.jit(graph, target=target)
    names = dict.fromkeys(size for shape in shapes for size in shape if isinstance(size, str))
    for values in calls:
        sizes = dict(zip(names, values, strict=True))
        inputs = [normal(*(sizes.get(size, size) for size in shape)) for shape in shapes]
        pairs = zip(listed(function(*inputs)), listed(graph.evaluate(*inputs)), strict=True)
        for found, expected in pairs:
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(found, expected, atol=2e-5 * largest, strict=True)
