"""Networks with random weights that are slow to compile: many nodes, or many unlike layers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Network:
    """An ONNX graph in the making. `network.Relu(x)` adds a node, and arrays become weights."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def __getattr__(self, kind: str):
        def add(*inputs, outputs: int = 1, **attributes):
            names = [f"v{len(self.nodes)}_{number}" for number in range(outputs)]
            self.nodes.append(helper.make_node(kind, map(self._name, inputs), names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def _name(self, value) -> str:
        if isinstance(value, str):
            return value
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape: int, terms: int = 100) -> np.ndarray:
        return self.random.standard_normal(shape, np.float32) / terms**0.5

    def save(self, path: Path, shape: Sequence[int], output: str) -> Path:
        given = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, path.stem, [given], [result], self.weights)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
        return path


def unrolled_lstm(path: Path, seed: int = 0, steps: int = 75, width: int = 128) -> Path:
    """Sixteen nodes a step, as a tracer writes a loop over `LSTMCell`."""
    net = Network(seed)
    w, r = (net._name(net.normal(width, 4 * width, terms=width)) for _ in "wr")
    bias, states = net._name(net.normal(4 * width)), []
    h = c = np.zeros((1, width), np.float32)
    for step in range(steps):
        x = net.Gather("x", np.int64(step), axis=1)
        sums = net.Add(net.Add(net.MatMul(x, w), net.MatMul(h, r)), bias)
        i, f, g, o = net.Split(sums, axis=1, outputs=4)
        c = net.Add(net.Mul(net.Sigmoid(f), c), net.Mul(net.Sigmoid(i), net.Tanh(g)))
        h = net.Mul(net.Sigmoid(o), net.Tanh(c))
        states.append(net.Unsqueeze(h, [1]))
    return net.save(path, (1, steps, width), net.Concat(*states, axis=1))


def detector(path: Path, seed: int = 0, side: int = 640) -> Path:
    """The layers of YOLOv8n: a backbone, a pyramid, and heads for boxes and 80 classes."""
    net, widths = Network(seed), {"x": 3}

    def conv(x, width, size=1, stride=1, activated=True):
        w = net.normal(width, widths[x], size, size, terms=widths[x] * size * size / 2)
        y = net.Conv(x, w, net.normal(width), strides=[stride] * 2, pads=[size // 2] * 4)
        return sized(net.Mul(y, net.Sigmoid(y)) if activated else y, width)

    def sized(x, width):
        widths[x] = width
        return x

    def joined(*parts):
        return sized(net.Concat(*parts, axis=1), sum(map(widths.get, parts)))

    def stage(x, width, repeats, residual=False):
        parts = [sized(y, width // 2) for y in net.Split(conv(x, width), axis=1, outputs=2)]
        for _ in range(repeats):
            y = conv(conv(parts[-1], width // 2, 3), width // 2, 3)
            parts.append(sized(net.Add(parts[-1], y), width // 2) if residual else y)
        return conv(joined(*parts), width)

    def doubled(x):
        return sized(net.Resize(x, "", np.float32([1, 1, 2, 2]), mode="nearest"), widths[x])

    def head(x):
        boxes, classes = (conv(conv(conv(x, n, 3), n, 3), n, activated=False) for n in (64, 80))
        return net.Reshape(joined(boxes, classes), [1, 144, -1])

    levels = [conv("x", 16, 3, 2)]
    for width, repeats in (32, 1), (64, 2), (128, 2), (256, 1):
        levels.append(stage(conv(levels[-1], width, 3, 2), width, repeats, residual=True))
    pools = [conv(levels[4], 128)]
    for _ in range(3):
        pools.append(sized(net.MaxPool(pools[-1], kernel_shape=[5, 5], pads=[2] * 4), 128))
    top = conv(joined(*pools), 256)
    middle = stage(joined(doubled(top), levels[3]), 128, 1)
    fine = stage(joined(doubled(middle), levels[2]), 64, 1)
    middle = stage(joined(conv(fine, 64, 3, 2), middle), 128, 1)
    coarse = stage(joined(conv(middle, 128, 3, 2), top), 256, 1)
    found = net.Concat(*map(head, (fine, middle, coarse)), axis=2)
    boxes, classes = net.Split(found, [64, 80], axis=1, outputs=2)
    bins = net.Softmax(net.Transpose(net.Reshape(boxes, [1, 4, 16, -1]), perm=[0, 2, 1, 3]), axis=1)
    means = net.Conv(bins, np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1))
    before, after = net.Split(net.Reshape(means, [1, 4, -1]), axis=1, outputs=2)
    count = sum((side // stride) ** 2 for stride in (8, 16, 32))
    centres = net.normal(1, 2, count)
    low, high = net.Sub(centres, before), net.Add(centres, after)
    boxes = net.Concat(net.Div(net.Add(low, high), np.float32(2)), net.Sub(high, low), axis=1)
    result = net.Concat(net.Mul(boxes, net.normal(1, count)), net.Sigmoid(classes), axis=1)
    return net.save(path, (1, 3, side, side), result)


def retrained(source: Path, path: Path) -> Path:
    """The same network, with each weight a little different."""
    model, random = onnx.load(source), np.random.default_rng(1)
    for tensor in model.graph.initializer:
        if (array := numpy_helper.to_array(tensor)).dtype == np.float32 and array.size > 4:
            changed = array * random.uniform(0.9, 1.1, array.shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
    onnx.save(model, path)
    return path
