"""The `milliner` command."""

import os
import pty
import re
import sys
from contextlib import suppress
from subprocess import Popen

import numpy as np
import onnx
import pytest
from support.onnx_models import model_of
from support.packages import add_matmul, package_files

import milliner as acc
from milliner.package.manifest import Manifest
from milliner.tools.cli import main

MODEL = """m (float[n, 3] x, float[3] y) => (float[n, 3] total, float[3] file) {
  total = Add(x, y)
  file = Neg(y)
}"""
X, Y = np.arange(6, dtype=np.float32).reshape(2, 3), np.float32([1, 2, 3])


@pytest.fixture
def milliner(tmp_path, monkeypatch, capfd):
    """Runs a command in a folder with a model and its inputs; gives what it printed."""
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(MODEL), "my-model.onnx")
    np.save("x.npy", np.asfortranarray(X))
    np.save("y.npy", Y)
    np.savez("both.npz", y=Y, x=X)

    def call(line, status=0):
        try:
            assert main(line.split()) == status, capfd.readouterr().err
        except SystemExit as ended:
            assert ended.code == status
        return capfd.readouterr().err if status else capfd.readouterr().out

    return call


def test_an_input_becomes_a_constant(milliner):
    text = """m (float[2, 3] x, int64[2] size, bool[1] flag) => (float[] y) {
        t = Reshape(x, size)  u = Neg(t)  y = Where(flag, t, u) }"""
    onnx.save(model_of(text), "m.onnx")
    np.save("size.npy", np.int32([3, -1]))
    onnx.save(model_of(text.replace("Reshape", "Unsqueeze")), "axes.onnx")
    assert "--constant size=VALUE" in milliner("compile axes.onnx", 1)
    milliner("compile m.onnx --constant size=-1,2 --constant flag=false")
    np.testing.assert_array_equal(acc.load("m.hat").m(X), -X.reshape(3, 2))
    milliner("verify m.onnx --constant size=size.npy")
    milliner("inspect --graph m.onnx --constant size=size.npy --constant x=both.npz")
    for given, message in [
        ("size", "expected INPUT=1,2,3"),
        ("size=6", "its shape must be [2]"),
        ("size=1.5,4", "1.5 is not a value of int64"),
        ("size=no.npy", "no.npy: cannot read it"),
        ("size=both.npz", "no array named 'size'"),
        ("size=3,2 --constant size=2,3", "two different values"),
    ]:
        assert message in milliner(f"compile m.onnx --constant {given}", 1)


def test_compile_then_run(milliner):
    assert milliner("compile my-model.onnx --dim n=2 -o out") == "Wrote out/my_model.hat\n"
    assert {*os.listdir("out")} == package_files("my_model", ".so")  # noqa: PTH208
    for inputs in (
        "both.npz",
        "x.npy y.npy",
        "y=y.npy x.npy",
        "-f my_model x.npy --threads 1 y.npy",
    ):
        assert "total: float32[2, 3]" in milliner(f"run out/my_model.hat {inputs} -o results.npz")
        with np.load("results.npz") as results:
            np.testing.assert_array_equal(results["total"], X + Y)
            np.testing.assert_array_equal(results["file"], -Y)
    assert "[-1. -2. -3.]" in milliner("run out/my_model.hat both.npz")
    for inputs, message in [
        ("x.npy", r"the input y: float32\[3\] is missing"),
        ("y.npy x.npy", r"must have the shape \(2, 3\)"),
        ("x.npy y.npy y.npy", "too many inputs"),
        ("both.npz z=y.npy", "no input 'z'; it takes x, y"),
        ("absent.npy", "absent.npy: cannot read it"),
        ("my-model.onnx", "expected a whole .npy"),
        ("both.npz -f other", "no function 'other'"),
        ("both.npz -o results.npy", "in a .npz file"),
        ("both.npz -o absent/results.npz", "No such file"),
    ]:
        assert re.search(message, milliner(f"run out/my_model.hat {inputs}", 1))


def test_run_and_bench_a_nest(milliner):
    n, package = acc.Dimension("n"), acc.Package()
    factor = acc.Scalar(acc.ScalarType.float32, name="factor")
    A = acc.Array(role=acc.Role.INPUT, shape=(n,), name="A")
    B = acc.Array(role=acc.Role.OUTPUT, shape=(n,), name="B")
    nest = acc.Nest((n,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        B[i] = A[i] * factor

    package.add(nest, args=(n, factor, A, B), base_name="scale")
    add_matmul(package)
    package.build("p")
    assert "choose a function" in milliner("run p.hat y.npy", 1)
    milliner("run p.hat -f scale y.npy factor=2 -o b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), 2 * Y)
    assert "--dim n=SIZE" in milliner("bench p.hat --seconds 0", 1)
    timed = re.findall(
        r"^(\w+)_\w{8} +[\d.]+ [mu]?s +[\d.]+ [mu]?s +3$",
        milliner("bench p.hat --seconds 0 --dim n=9"),
        re.M,
    )
    assert timed == ["scale", "matmul"]


def test_inspect(milliner):
    milliner(
        "compile my-model.onnx --name m --shape x=5x3 --platform windows --target x86-64-v3 "
        "--format hat-static --debug --tolerance 1e-3"
    )
    printed = re.sub(" +", " ", milliner("inspect m.hat"))
    for line in (
        "library m.lib",
        "target windows on x86_64",
        " avx2 ",
        "tolerance 0.001",
        "(also m)",
        "input x: float32[5, 3]",
        "output file: float32[3]",
    ):
        assert line in printed


def test_handwritten_ir_needs_no_interface(milliner, tmp_path):
    (tmp_path / "hand.mlir").write_text("""
    func.func @negate(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = "es.neg"(%x) : (tensor<3xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }
    func.func @put(%value: i32, %place: memref<i32>) {
      memref.store %value, %place[] : memref<i32>
      return
    }""")
    milliner("compile hand.mlir")
    library, place = acc.load("hand.hat"), np.zeros((), np.int32)
    library.put(7, place)
    assert (library.negate(Y).tolist(), place) == ([-1, -2, -3], 7)
    assert [function.is_graph for function in Manifest.read(tmp_path / "hand.hat").functions] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("func.func @f(", "", r"bad.mlir:1:\d+: expected"),
        ("", "", "no public function"),
        ("func.func @f(%a: memref<*xf32>) { return }", "", "bad.mlir:1:1: .*C cannot pass"),
        ('func.func @"a b"() { return }', "", "must be a C identifier"),
        ("func.func @int() { return }", "", "reserved"),
        ("func.func @malloc() { return }", "", "reserved"),
        (
            "func.func @f() { gpu.barrier return }",
            "",
            "bad.mlir:1:18: 'gpu.barrier': this op is not supported",
        ),
        ("func.func @f() { return }", "--debug", "no graph or schedule left"),
        ("func.func @f() { return }", "--dim n=1", "no graph has an open size named 'n'"),
        ("func.func @f() { return }", "--constant n=1", "are for ONNX"),
    ],
)
def test_bad_ir(text, options, message, milliner, tmp_path):
    (tmp_path / "bad.mlir").write_text(text)
    assert re.search(message, milliner(f"compile bad.mlir {options}", 1))
    assert not list(tmp_path.glob("*.hat"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compile absent.onnx", "absent.onnx"),
        ("compile my-model.onnx --dim n=1..", "batch_size=1..8"),
        ("compile my-model.onnx --dim n", "batch_size=1"),
        ("compile my-model.onnx --dim n=1 --dim n=2", "two different values"),
        ("compile my-model.onnx --shape x=2by3", "1x128"),
        ("compile my-model.onnx --dim n=1 --name my-name", "--name must be a C identifier"),
        ("compile my-model.onnx --dim n=1 --target znver33", "did you mean"),
        ("compile my-model.onnx --dim n=1 --platform beos", "invalid choice"),
        ("compile my-model.onnx --dim n=1 --platform ios", "static"),
        ("compile my-model.onnx --dim n=1 --tolerance 1", "is for --debug"),
        ("compile my-model.onnx --dim n=1 -o x.npy", "x.npy: cannot write"),
        ("inspect x.npy", "not a HAT file"),
        ("bench absent.hat", "cannot read it"),
        ("", "required"),
    ],
)
def test_bad_commands(line, message, milliner):
    assert re.fullmatch(f"milliner[ a-z]*: error: .*{message}.*\n", milliner(line, 1), re.S)


def test_a_terminal_shows_progress(milliner):
    script = """
from milliner.package import progress
from milliner.tools.cli import main
progress.PATIENCE_SECONDS = 0
main(["compile", "my-model.onnx", "--dim", "n=2"])
"""
    reader, terminal = pty.openpty()
    shown = b""
    with Popen(
        [sys.executable, "-c", script], stderr=terminal, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(terminal)
        with suppress(OSError):  # This is how Linux says that the other end has closed.
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    assert b"Building my_model" in shown and b"writing" in shown
