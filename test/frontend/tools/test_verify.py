"""`milliner verify`, `milliner inspect --graph`, and plugins on the command line."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from support.graphs import normal, traced

import milliner
from milliner import es
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import OPTIONAL
from milliner.tools.bisection import Verifier
from milliner.tools.cli import main

MODEL = """
<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
net (float[batch, 3] x, float[3, 3] w) => (float[batch, 3] y) {
    product = MatMul(x, w)
    active = Tanh(product)
    y = Softmax(active)
}"""
PRELUDE = """
from mlir import ir
from milliner import es
from milliner.rewrite import *
"""
ON_GRAPHS = """
@pattern(lambda x: es.Softmax(x))
def harmless(x): return None

@pattern(lambda x: es.Tanh(x))
def coarse_tanh(x): return x / (1 + abs(x))
"""
ON_LOOPS = """
@rule("math.tanh")
def no_tanh(op): return op.operands[0]

def extend(pipeline): pipeline.insert_before("nest-expand-math", no_tanh)
"""
OPERATOR = """
@operator
def Squash(x, *, gain): return es.Tanh(x * gain)
"""


@pytest.fixture
def cli(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, *flags, plugin=None, model=MODEL, status=0):
        onnx.save(onnx.parser.parse_model(model), "net.onnx")
        if plugin:
            Path("mine.py").write_text(PRELUDE + plugin)
            flags += ("--plugin", "mine.py")
        assert main([command, "net.onnx", "--dim", "batch=2", *flags]) == status
        return "".join(capfd.readouterr())

    return run


def test_a_sound_pipeline_agrees(cli):
    np.save("w.npy", np.eye(3, dtype="f4"))
    assert "net: the compiled graph agrees" in cli("verify", "w=w.npy")
    assert "there is no input 'z'" in cli("verify", "z=w.npy", status=1)
    assert "must be float32 [2, 3]" in cli("verify", "w.npy", status=1)


def test_it_names_a_graph_rule(cli):
    found = cli("verify", plugin=ON_GRAPHS, status=1)
    assert "pass 'mine', by its rule 'coarse_tanh', is the first to change a result: y[" in found


def test_it_names_a_pass_on_loops(cli):
    assert "pass 'no-tanh', by its rule 'no_tanh', is" in cli("verify", plugin=ON_LOOPS, status=1)


def test_a_plugin_gives_an_onnx_node_its_meaning(cli):
    cli("compile", plugin=OPERATOR, model=MODEL.replace("Tanh(", "my.Squash<gain = 2.0>("))
    x, w = np.arange(6, dtype="f4").reshape(2, 3) / 8, np.eye(3, dtype="f4")
    powers = np.exp(np.tanh(2 * x))
    expected = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(milliner.load("net.hat").net(x, w), expected, rtol=1e-5)


def test_the_drawing_shows_fused_groups(cli):
    lines = [
        line.partition(" :")[0].partition("  node")[0]
        for line in cli("inspect", "--graph").splitlines()
    ]
    assert lines == [
        "net: 2 kernels",
        "%x = input",
        "%w = input",
        "+-- kernel 1",
        "|   #0 = matmul(%x, %w)",
        "|   #1 = tanh(#0)",
        "+--",
        "+-- kernel 2",
        "|   #2 = softmax(#1)",
        "+--",
        "%y = output(#2)",
    ]
    cli("inspect", "--graph", "-o", "net.dot")
    dot = Path("net.dot").read_text()
    assert (dot.count("subgraph cluster"), dot.count("->")) == (2, 5)
    assert "are for --graph" in cli("inspect", status=1)


def test_the_optional_passes_can_be_left_out():
    def network(image, x):
        features = es.MaxPool(es.Gelu(es.Conv(image, normal(5, 3, 3, 3), pads=(1,) * 4)), (2, 2))
        return features, es.Softmax(x @ x.T / 8) @ es.LayerNorm(x @ normal(19, 40))

    inputs = [normal(1, 3, 6, 7), normal(9, 19)]
    trial = Verifier(traced(network, *inputs), [inputs], None)
    assert trial.difference(Pipeline().disable(*OPTIONAL)).is_small


def test_a_value_may_round_to_the_next_code():
    def rounded(x, shift):
        return es.Dequantize(es.Quantize(x + shift, 0.1, np.int8(0)), 0.1)

    b = es.GraphBuilder()
    x, inputs = b.input("x", (2,)), [np.float32([0.0499999, 5])]
    graph, nudged, wrong = (b.build({"y": rounded(x, shift)}) for shift in (0.0, 1e-6, 1.0))

    def agrees(other, tolerance=None):
        trial = Verifier(graph, [inputs], tolerance)
        return trial._judge(lambda given: [other.evaluate(*given)]).is_small

    assert agrees(nudged) and not agrees(nudged, 1e-4) and not agrees(wrong)
