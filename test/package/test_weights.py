"""Weights in a file beside the library."""

import ctypes
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.packages import STRICT, affine_graph, build_ir, dense_layer, run, symbols, tool

import milliner as acc
from milliner.package import weights
from milliner.package.build import Format
from milliner.package.platform import Platform
from milliner.tools.cli import main

X = np.linspace(-1, 1, 3 * 256, dtype=np.float32).reshape(3, 256)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    package, folder = acc.Package(), tmp_path_factory.mktemp("built")
    package.add(dense_layer(3)[0], base_name="layer")
    package.build("dense", Format.MLIR_DYNAMIC, output_dir=folder, weights="external")
    return folder


@pytest.fixture
def hat(built, tmp_path):
    for file in built.glob("dense.*"):
        shutil.copy(file, tmp_path)
    return tmp_path / "dense.hat"


def check(library):
    np.testing.assert_allclose(library.layer(X), dense_layer(3)[1](X), atol=1e-5)


def test_the_library_is_small_and_the_file_is_mapped_until_it_unloads(hat):
    file = hat.with_suffix(".weights")
    assert hat.with_suffix(".so").stat().st_size < 100_000 < 1_024_000 < file.stat().st_size
    assert file.read_bytes()[:16] == b"MILLINER" + (1).to_bytes(8, "little")
    check(library := acc.load(hat))
    assert Path("/proc/self/maps").read_text().count(str(file)) == 1
    del library
    assert str(file) not in Path("/proc/self/maps").read_text()


DAMAGE = {
    "missing": None,
    "empty": lambda data: b"",
    "cut short": lambda data: data[:-1],
    "half downloaded": lambda data: data[:5000].ljust(len(data), b"\0"),
    "a later format": lambda data: data[:8] + b"\2" + data[9:],
    "another build": lambda data: data.replace(data[24:56], bytes(32)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_file_gives_a_status_until_a_good_one_is_named(damage, hat):
    file, good = hat.with_suffix(".weights"), hat.with_name("caf\u00e9 1.bin")
    file.rename(good)
    if DAMAGE[damage]:
        file.write_bytes(DAMAGE[damage](good.read_bytes()))
    library = acc.load(hat)
    for attempt in (lambda: library.layer(X), lambda: library.load_weights(file)):
        with pytest.raises(acc.CallError, match="weights is missing, cut short or") as raised:
            attempt()
        assert raised.value.status == 7
    library.load_weights(good)
    check(library)


def test_a_library_opened_by_a_relative_link_keeps_its_weights(hat, monkeypatch):
    (name,) = acc.load(hat)
    (links := hat.parent / "links").mkdir()
    (links / "link.so").symlink_to(hat.with_suffix(".so"))
    monkeypatch.chdir(links)
    function, y = ctypes.CDLL("./link.so")[name], np.empty((3, 1000), np.float32)
    os.chdir("/")
    hat.with_suffix(".weights").unlink()
    assert function(X.ctypes, y.ctypes) == 0
    np.testing.assert_allclose(y, dense_layer(3)[1](X), atol=1e-5)


def test_from_c_beside_another_package(tmp_path):
    for name, function in {"pack": "f", "other": "g"}.items():
        build_ir(affine_graph(function, 1), tmp_path, name, Format.HAT_STATIC, weights="external")
    common = symbols(tmp_path / "pack.a", "-gU") & symbols(tmp_path / "other.a", "-gU")
    assert all(name.endswith(".o:") for name in common)
    (tmp_path / "pack.weights").rename(tmp_path / "moved")
    source = Path(__file__).parent / "c" / "weights.c"
    run(tool("cc"), *STRICT, "-I.", source, "pack.a", "-lm", "-lpthread", cwd=tmp_path)
    run("./a.out", "moved", cwd=tmp_path)


def test_a_nest_is_not_loaded_without_its_weights(tmp_path):
    table = acc.Array(role=acc.Role.CONST, data=np.arange(100, dtype=np.float32))
    A, loops = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(100,)), acc.Nest((100,))
    i = loops.get_indices()

    @loops.iteration_logic
    def _():
        A[i] += table[i]

    package = acc.Package()
    package.add(loops, args=(A,), base_name="add")
    package.build("nest", Format.HAT_DYNAMIC, output_dir=tmp_path, weights="external")
    acc.load(tmp_path / "nest.hat").add(a := np.ones(100, np.float32))
    assert a.tolist() == [*range(1, 101)]
    (tmp_path / "nest.weights").unlink()
    with pytest.raises(acc.CallError, match=r"nest\.weights"):
        acc.load(tmp_path / "nest.hat")


def test_a_stage_remembers_where_its_weights_are(built, tmp_path, capsys):
    (stage,) = built.glob("_tmp/dense/*_llvm-mark-noalias.mlir")
    command = ["compile", str(stage), "--name", "dense", "-o", str(tmp_path)]
    assert main([*command, "--weights", "embedded"]) == 1
    assert "compile an earlier one" in capsys.readouterr().err
    assert main(command) == 0 and main(["inspect", str(tmp_path / "dense.hat")]) == 0
    assert "dense.weights (1." in capsys.readouterr().out
    check(acc.load(tmp_path / "dense.hat"))


def test_only_a_library_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "MAX_REACHABLE_BYTES", 1000)
    with pytest.raises(acc.UnsupportedError, match="at most 1,000: use --weights external"):
        build_ir(affine_graph("f", 1), tmp_path)
    with pytest.raises(acc.UnsupportedError, match="32-bit"):
        build_ir(affine_graph("f", 1), tmp_path, platform=Platform.RASPBIAN, weights="external")
    with pytest.raises(acc.InputError, match="'external' or 'auto', not True"):
        build_ir(affine_graph("f", 1), tmp_path, weights=True)
    assert not list(tmp_path.iterdir())
    build_ir(affine_graph("f", 1), tmp_path, weights="auto")
    assert (tmp_path / "pack.weights").exists()


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "pack.weights").write_text("the model's own data")
    with pytest.raises(acc.InputError, match="would replace this file of yours"):
        build_ir(affine_graph("f", 1), tmp_path, weights="external")
    assert (tmp_path / "pack.weights").read_text() == "the model's own data"


def test_a_dylib_asks_the_system_where_it_is(tmp_path):
    build_ir(affine_graph("f", 1), tmp_path, platform=Platform.MACOS_ARM64, weights="external")
    exported = symbols(tmp_path / "pack.dylib", "-gU")
    assert {"_pack_load_weights", "_pack_use_weights"} <= exported
    assert not any("milliner" in name for name in exported)
    assert {"_dladdr", "_mmap"} <= symbols(tmp_path / "pack.dylib", "-u")
