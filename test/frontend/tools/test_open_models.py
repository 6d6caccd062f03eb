"""The commands on a model with open sizes, one of which its data decides."""

import re

import numpy as np
import onnx
import pytest
from support.onnx_models import model_of, run_in_onnxruntime

from milliner.tools.cli import main

# One size has the name of an input, and the other is no C identifier.
MODEL = model_of(
    """m (float[x, 4] x, float[rows, 4] y) => (float[] total, int64[] found) {
      product = MatMul(x, w)
      total = Add(product, y)
      kept = Relu(y)
      found = NonZero(kept)
    }""",
    w=np.eye(4, dtype=np.float32),
)
MODEL.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "past+1"
INPUTS = dict(zip("xy", np.random.default_rng(0).standard_normal((2, 3, 4), "f"), strict=True))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")
    onnx.save(MODEL, folder / "m.onnx")
    np.savez(folder / "in.npz", **INPUTS)
    np.save(folder / "two.npy", INPUTS["x"][:2])
    np.save(folder / "three.npy", INPUTS["y"])
    flags = ["--profile", "--dim", "x=1..3", "-o", str(folder)]
    assert main(["compile", str(folder / "m.onnx"), *flags]) == 0
    return folder


@pytest.fixture
def milliner(folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)

    def call(line, status=0):
        assert main(line.split()) == status, capfd.readouterr().err
        return capfd.readouterr().err if status else capfd.readouterr().out

    return call


def test_run(milliner):
    milliner("run m.hat -f m in.npz -o out.npz")
    for found, wanted in zip(
        np.load("out.npz").values(), run_in_onnxruntime(MODEL, INPUTS), strict=True
    ):
        np.testing.assert_array_equal(found, wanted, strict=True)
    assert "is missing: add y=FILE.npy" in milliner("run m.hat -f m two.npy", 1)
    assert "the inputs make it 3" in milliner("run m.hat -f m in.npz --dim x=2", 1)


def test_bench_takes_sizes_from_arrays_and_flags(milliner):
    assert "--dim x=SIZE --dim past+1=SIZE" in milliner("bench m.hat --seconds 0", 1)
    assert re.search(
        r"matmul_\w+ +MatMul", milliner("bench m.hat two.npy --dim past+1=1 --seconds 0")
    )
    misfit = milliner("bench m.hat two.npy --dim past+1=5", 1)
    assert "x = 2 and past+1 = 5" in misfit and "Add_1" in misfit
    assert "too large" in milliner(f"bench m.hat two.npy --dim past+1={2**62}", 1)
    assert "memory" in milliner(f"bench m.hat two.npy --dim past+1={2**55}", 1)


def test_inspect(milliner):
    listed = milliner("inspect m.hat")
    for line in ("x: 1 to 3", "past+1: 0 or more", "allocated by the library", "grows with"):
        assert line in listed
    assert re.search(r"\n\w+ = measure\(#\d+\)", milliner("inspect --graph m.onnx"))


def test_verify_tries_several_sizes(milliner, folder):
    assert "agrees" in milliner("verify m.onnx two.npy")
    (folder / "plugin.py").write_text(
        "from milliner.rewrite import rule\n"
        "from milliner.dialects.es import ops\n"
        "@rule(ops.Relu)\n"
        "def keep_all(op):\n"
        "    return op.x\n"
    )
    assert "found has the shape (2, " in milliner("verify m.onnx --plugin plugin.py", 1)
    assert "that fit" in milliner("verify m.onnx two.npy three.npy", 1)


def test_tuning_refuses(milliner):
    assert "open sizes cannot be tuned" in milliner("compile m.onnx -o tuned --tune 1", 1)
