"""Convolution, pooling and padding kernels against NumPy, on sizes that no tile divides."""

import numpy as np
import pytest

import milliner
from milliner import es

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


CASES = {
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


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_images_agree_with_numpy(lanes, tmp_path):
    target = milliner.Target(vector_bytes=4 * lanes, vector_registers=32 if lanes != 8 else 16)
    package, graphs = milliner.Package(), {}
    for number, (shape, network) in enumerate(CASES.values()):
        builder = es.GraphBuilder(f"case{number}")
        graphs[shape] = builder.build(outputs={"y": network(builder.input("x", shape, "float32"))})
        package.add(graphs[shape], base_name=f"case{number}", target=target)
    package.build("images", format=milliner.Package.Format.HAT_DYNAMIC, output_dir=tmp_path)
    library = milliner.load(tmp_path / "images.hat")
    for title, (shape, graph) in zip(CASES, graphs.items(), strict=True):
        x = normal(*shape)
        expected = graph.evaluate(x)
        limit = 1e-5 * np.abs(expected).max()
        np.testing.assert_allclose(library[graph.name](x), expected, atol=limit, err_msg=title)
