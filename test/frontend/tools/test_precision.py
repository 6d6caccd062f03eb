"""`--precision`, `--calibrate` and `--keep`, and the report of `milliner verify`."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_models import model_of

import milliner as acc
from milliner.tools.accuracy import Loss
from milliner.tools.cli import main

MODEL = """m (float[n, 8, 3, 3] x) => (float[n, 16] y) {
  p = Conv(x, filters)  q = Flatten(p)  r = MatMul(q, spiky)  s = Relu(r)  y = MatMul(s, plain) }"""
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((4, 8, 3, 3), np.float32)
SHAPES = {"filters": (32, 8, 3, 3), "spiky": (32, 32), "plain": (32, 16)}
WEIGHTS = {name: RANDOM.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
# A channel that is always zero has large weights, which leave few codes for the others.
WEIGHTS["filters"][0], WEIGHTS["spiky"][0] = 0, 60


@pytest.fixture
def milliner(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model = model_of(MODEL)
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type} {number}"
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in WEIGHTS.items())
    onnx.save(model, "m.onnx")
    np.savez("ones.npz", x=X[:, None])
    np.savez("pairs.npz", x=X.reshape(2, 2, 8, 3, 3))

    def call(line, status=0):
        assert main(shlex.split(line)) == status, capfd.readouterr().err
        return "".join(capfd.readouterr())

    return call


def test_the_report_names_the_node_to_keep(milliner):
    printed = milliner("verify m.onnx --precision int8 --dim n=4 --tolerance 0.02", 1)
    assert "int8 in 3 layer(s)" in printed and "over the tolerance" in printed
    error, cosine = map(float, re.search(r"(\S+) +\S+ +(\S+)  y\n", printed).groups())
    assert 0.05 < error < 0.3 and 1 - cosine == pytest.approx(error**2 / 2, rel=0.3)
    (loss, flag), *others = re.findall(r"(\S+)  (--keep .*)", printed)
    assert flag == "--keep 'MatMul 2'" and len(others) == 2
    assert float(loss) == pytest.approx(error, rel=0.2)

    milliner(f"compile m.onnx --precision int8 {flag} --calibrate ones.npz --calibrate pairs.npz")
    expected = acc.from_onnx("m.onnx").evaluate(X)
    assert 1e-4 < Loss.between([acc.load("m.hat").m(X)], [expected]).error < 0.03


def test_saved_ir_is_lowered_too(milliner):
    graph = acc.from_onnx("m.onnx", dims={"n": 4})
    Path("saved.mlir").write_text(graph.program.text(locations=True))
    graph.program.save_constants(Path())
    milliner("compile saved.mlir --precision bfloat16 --debug")
    assert 1e-4 < Loss.between([acc.load("saved.hat").m(X)], [graph.evaluate(X)]).error < 0.01
    assert "block_matmul" in milliner("inspect --graph saved.mlir --precision int4")
    assert "warning: no layer is in int8" in milliner(
        "inspect --graph saved.mlir --precision int8 --keep '*'"
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compile m.onnx --keep x", "are for a lower --precision"),
        ("verify m.onnx --precision float32 --calibrate ones.npz", "are for a lower --precision"),
        ("compile m.onnx --precision int8 --calibrate m.onnx", "m.onnx: expected a whole .npy"),
        ("compile m.onnx --precision int8 --keep Conv", "did you mean '*Conv*'?"),
        ("inspect m.hat --precision int8", "are for --graph"),
    ],
)
def test_refusals(milliner, line, message):
    assert message in milliner(line, 1)
    assert not Path("m.hat").exists()


@pytest.mark.parametrize(
    ("found", "wanted", "error"),
    [
        ([3.0, 5.0, -np.inf, np.nan], [3.0, 4.0, -np.inf, np.nan], 0.2),
        ([np.nan, 1.0], [1.0, 1.0], np.inf),
        ([1.0, 1.0], [np.inf, 1.0], np.inf),
        ([1.0], [1.0, 1.0], np.inf),
        ([0.0], [0.0], 0),
        ([1, 2, 3, 9], [1, 2, 3, 4], 0.25),
    ],
)
def test_losses(found, wanted, error):
    assert Loss.between([np.array(found)], [np.array(wanted)]).error == pytest.approx(error)
