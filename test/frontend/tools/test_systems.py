"""Users' file names, encodings, environments, limits and interrupts."""

import os
import pickle
import pwd
import re
import resource
import signal
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from mlir import ir
from support.onnx_models import model_of
from support.packages import add_matmul, run

import milliner as acc
from milliner.dialects.navigate import walk
from milliner.dialects.program import Program
from milliner.package import toolchain
from milliner.package.disk_cache import cache_folder
from milliner.tools.cli import main
from milliner.tools.interrupts import run_quietly

IR = """// café
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "es.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}"""
LATIN = os.fsdecode(b"caf\xe9")
SCRIPTS = Path(sys.executable).parent
X = np.float32([1, -2])

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this is how Linux behaves")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_model(file, dtype="float"):
    model = model_of(f"m ({dtype}[2] x) => ({dtype}[2] y) {{ y = Neg(x) }}")
    Path(file).write_bytes(model.SerializeToString())


def test_names_without_latin_letters_stay_apart():
    for stem in ("модель", "сеть"):
        save_model(f"{stem}.onnx")
        assert not main(["compile", f"{stem}.onnx"])
    first, _ = Path().glob("model_*.hat")
    assert acc.load(first)[first.stem](X).tolist() == [-1, 2]


@linux_only
def test_file_names_that_are_not_utf_8():
    Path(LATIN).mkdir()
    save_model(f"{LATIN}/{LATIN}.onnx")
    Path(f"{LATIN}.mlir").write_text(IR, "utf-8")
    Path(f"{LATIN}.py").write_text(
        "from milliner import es\nfrom milliner.rewrite import rule\n"
        "@rule(es.Neg)\ndef minus(op): return op.x * -1.0"
    )
    options = ["-o", LATIN, "--plugin", f"{LATIN}.py", "--profile"]
    run(SCRIPTS / "milliner", "compile", f"{LATIN}/{LATIN}.onnx", *options)
    assert acc.load(f"{LATIN}/caf_.hat").caf_(X).tolist() == [-1, 2]
    run(SCRIPTS / "milliner-opt", f"{LATIN}.mlir", "--mlir-print-debuginfo")
    assert "caf\\\\xE9".lower() in Program.read(Path(f"{LATIN}.mlir")).text(locations=True).lower()
    script = Path(add_matmul.__code__.co_filename).read_text()
    exec(compile(script, f"{LATIN}.py", "exec"), names := {"__name__": "script"})
    assert names["add_matmul"](acc.Package()).base_name == "matmul"
    assert names["dense_layer"](1)[0].name == "layer"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_ir_as_windows_saves_it(encoding):
    Path("G.MLIR").write_text(IR, encoding, newline="\r\n")
    assert not main(["compile", "G.MLIR"])
    assert acc.load("G.hat").f(X).tolist() == [-1, 2]


@pytest.mark.parametrize(
    ("command", "data", "message"),
    [
        ("compile g.mlir", IR.encode("utf-16"), "g.mlir:1:1: this is not UTF-8"),
        ("compile g.mlir", IR.encode("utf-16-be"), "g.mlir:1:1: this is not UTF-8"),
        ("compile g.mlir", IR.replace("@f", '@"my net"').encode(), "g.mlir:2:1: .*'my_net'"),
        ("compile g.mlir", IR.replace("(%x)", "(%z)").encode(), "g.mlir:3:17: use of undeclared"),
        ("compile g.mlir --plugin p.py", "x = 1".encode("utf-16"), "p.py:1:1: this is not UTF-8"),
        (
            "gen-es --module m -o out ops.h",
            '\nREG_OP(A).ATTR(a, String, "café").OP_END_FACTORY_REG(A)'.encode("cp1252"),
            "ops.h:2:31: this is not UTF-8 .* Windows-1252",
        ),
        (
            "gen-es --module m -o out ops.h",
            "/** @brief café */\nREG_OP(A).OP_END_FACTORY_REG(A)".encode("cp1252"),
            "ops.h:1:15: this is not UTF-8",
        ),
    ],
    ids=range(7),
)
def test_a_refusal_names_its_cause(command, data, message, capsys):
    Path(command.split()[-1]).write_bytes(data)
    assert main(command.split()) == 1
    assert re.search(message, capsys.readouterr().err)


def test_arrays_as_numpy_saves_them(capsys):
    save_model("m.onnx", "bfloat16")
    np.save("wide.npy", X.astype(">f4"))
    np.savez("narrow.npz", x=X.astype(ml_dtypes.bfloat16))
    assert not main(["compile", "m.onnx"])
    assert not main(["run", "m.hat", "wide.npy", "-o", "Y.NPY"])
    assert not main(["run", "m.hat", "x=Y.NPY", "-o", "back.npy"])
    assert np.load("back.npy").view(ml_dtypes.bfloat16).tolist() == X.tolist()
    for file in ("wide.npy", "narrow.npz"):
        assert not main(["verify", "m.onnx", file])
    np.save("objects.npy", np.array([{}, 1]))
    Path("pickle.npy").write_bytes(pickle.dumps(X))
    for file in ("objects.npy", "pickle.npy"):
        assert main(["run", "m.hat", file]) == 1
        assert f"{file}: it holds pickled" in capsys.readouterr().err


@linux_only
def test_settings_for_other_compilers_are_ignored(tmp_path):
    Path("g.mlir").write_text(IR, "utf-8")
    Path("stdint.h").write_text("#error another compiler's")
    Path("libLLVM.so").symlink_to(np._core._multiarray_umath.__file__)
    others = dict.fromkeys(["CPATH", "C_INCLUDE_PATH", "LD_LIBRARY_PATH"], str(tmp_path))
    others |= {"LINK": "g++", "_LINK_": "/x", "MILLINER_CACHE_DIR": "cold"}
    options = ("--platform", "windows", "--target", "x86-64-v3")
    run(SCRIPTS / "milliner", "compile", "g.mlir", *options, env=os.environ | others)
    assert Path("g.dll").read_bytes().startswith(b"MZ")


def test_a_user_with_no_home_has_no_cache(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "MILLINER_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert cache_folder() is None
    A = acc.Array(acc.Role.INPUT_OUTPUT, shape=(1,))
    acc.jit(lambda A: A[0].set(42), args=[A])(a := np.zeros(1, np.float32))
    assert a == 42


def test_helper_processes_import_as_this_one_does(tmp_path, monkeypatch):
    (tmp_path / "a:b").mkdir()
    (tmp_path / "a:b" / "mine.py").write_text("print('found')")
    monkeypatch.setattr(sys, "path", [*sys.path, Path("lib"), None, str(tmp_path / "a:b")])
    assert run(*toolchain.python_command("import mine")).stdout == "found\n"


def test_a_tool_that_meets_the_file_size_limit(tmp_path):
    Path("big.s").write_text(".zero 100000")
    toolchain.llvm("llvm-mc", "-filetype=obj", "big.s", "-o", "big.o", folder=tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50000, limits[1]))
    try:
        with pytest.raises(acc.BuildError, match="limit on file size"):
            toolchain.zig("ld.lld", "-shared", "big.o", folder=tmp_path)
        with pytest.raises(acc.BuildError, match="limit on file size"):
            toolchain.llvm("llvm-ar", "rcs", "big.a", "big.o", folder=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_interrupt_stays_one():
    def interrupt(_=None):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        walk(Program().operation, interrupt, ir.WalkOrder.PRE_ORDER)

    def disguise():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError from None

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run_quietly(disguise) == 130
    finally:
        signal.signal(signal.SIGINT, before)
