"""The stage format."""

import os
import re
import shutil

import numpy as np
import pytest
from support.packages import add_matmul, dense_layer, run, tool

import milliner as acc
from milliner.package.manifest import Manifest
from milliner.pipeline import Pipeline
from milliner.tools.cli import main


def build_stages(folder, **options):
    package = acc.Package()
    package.add(dense_layer(5)[0], base_name="layer")
    add_matmul(package, auxiliary={"note": "</script><!--"})
    return package.build("pack", acc.Package.Format.MLIR, output_dir=folder, **options)[0]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_stages(tmp_path_factory.mktemp("stages"))


def distinct_stages(folder):
    return {file.read_text(): file for file in sorted(folder.glob("*.mlir"))}.values()


def test_there_is_a_file_for_each_pass(built):
    passes = ["traced", *Pipeline().passes]
    names = [f"{name}.mlir" for name in passes] + ["translated.ll", "optimized.ll", "assembly.s"]
    expected = [f"{number:02}_{name}" for number, name in enumerate(names)]
    assert built.module_dir == built.hat_filepath.parent / "_tmp" / "pack"
    assert sorted(file.name for file in built.module_dir.iterdir()) == [
        *expected,
        "constants",
        "index.html",
    ]
    assert '"es.relu"' in built.generated_mlir_filepath.read_text()
    assert "llvm.func @matmul_" in built.lowered_mlir_filepath.read_text()
    assert "define void @matmul_" in built.optimized_ll_filepath.read_text()
    assert built.asm_filepath.name == expected[-1]


def test_llvm_unrolls_each_loop_that_it_is_asked_to(built):
    (translated,) = built.module_dir.glob("*_translated.ll")
    assert "llvm.loop.unroll.full" in translated.read_text()
    assert "llvm.loop.unroll.full" not in built.optimized_ll_filepath.read_text()


def test_weights_are_not_in_every_stage(built):
    """They are stored as given, and as packed."""
    weights = 256 * 1000 * 4
    assert sum(file.stat().st_size for file in built.module_dir.glob("constants/*")) < 2.1 * weights
    assert all(file.stat().st_size < weights / 2 for file in built.module_dir.glob("*.mlir"))


@pytest.mark.parametrize("mode", acc.Package.Mode)
def test_any_stage_compiles_to_the_same_interface(mode, tmp_path, capfd):
    built = build_stages(tmp_path, mode=mode)
    original = Manifest.read(built.hat_filepath)
    x = np.random.default_rng(0).random((5, 256), np.float32)
    stages = list(distinct_stages(built.module_dir))
    for stage in stages if mode is acc.Package.Mode.RELEASE else stages[1::4]:
        assert main(["compile", str(stage), "--name", "again", "-o", str(tmp_path)]) == 0, stage
        manifest, library = Manifest.read(tmp_path / "again.hat"), acc.load(tmp_path / "again.hat")
        assert [(str(f), f.base_name) for f in manifest.functions] == [
            (str(f), f.base_name) for f in original.functions
        ]
        assert manifest.build.get("debug_tolerance") == original.build.get("debug_tolerance")
        np.testing.assert_allclose(
            library.layer(x), dense_layer(5)[1](x), atol=1e-5, err_msg=stage.name
        )
        a, b, c = x[:, :7].copy(), x[:, :63].reshape(35, 9)[:7], np.ones((5, 9), np.float32)
        library.matmul(a, b, c)
        np.testing.assert_allclose(c, a @ b + 1, atol=1e-5, err_msg=stage.name)
    assert capfd.readouterr().err == ""


def test_a_stage_can_be_rebuilt_over_its_own_folder(built, tmp_path):
    stages = shutil.copytree(built.module_dir, tmp_path / "_tmp" / "pack")
    (stages / "99_stale.mlir").touch()
    stage = next(stages.glob("*_es-to-nest.mlir"))
    assert (
        main(["compile", str(stage), "--name", "pack", "--format", "mlir", "-o", str(tmp_path)])
        == 0
    )
    assert not (stages / "99_stale.mlir").exists()
    assert main(["compile", str(stages / "00_traced.mlir"), "-o", str(tmp_path)]) == 0


def test_a_stage_remembers_its_platform(tmp_path, capsys):
    built = build_stages(tmp_path, platform=acc.Package.Platform.RASPBIAN)
    command = ["compile", "--name", "again", "-o", str(tmp_path)]
    assert main([*command, str(built.lowered_mlir_filepath)]) == 0
    assert Manifest.read(tmp_path / "again.hat").architecture == "arm"
    assert main([*command, str(built.lowered_mlir_filepath), "--platform", "host"]) == 1
    assert "already tied to its processor" in capsys.readouterr().err
    assert main([*command, str(built.generated_mlir_filepath), "--platform", "host"]) == 0
    assert "layer" in acc.load(tmp_path / "again.hat")


def test_a_damaged_constant_is_refused(built, tmp_path, capsys):
    shutil.copytree(built.module_dir / "constants", tmp_path / "constants")
    for file in (tmp_path / "constants").iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    stage = shutil.copy(built.generated_mlir_filepath, tmp_path)
    assert main(["compile", str(stage), "-o", str(tmp_path)]) == 1
    assert "no longer matches its digest" in capsys.readouterr().err


def test_a_stage_without_its_constants(built, tmp_path, capsys):
    for stage in (built.generated_mlir_filepath, built.lowered_mlir_filepath):
        assert main(["compile", shutil.copy(stage, tmp_path), "-o", str(tmp_path)]) == 1
        assert re.search("the constant \\w+ is missing", capsys.readouterr().err)


def test_the_page_shows_a_pass_in_a_browser(built, tmp_path):
    page = shutil.copy(built.module_dir / "index.html", tmp_path)  # It needs no other file.
    number = 1 + Pipeline().passes.index("llvm-outline-parallel")
    quiet = (
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    )
    options = (
        "--headless",
        *quiet,
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={tmp_path}",
    )
    shown = run(tool("chromium"), *options, "--dump-dom", f"file://{page}#{number}").stdout
    shown = shown.partition("<script")[0]
    assert re.search(rf'aria-current="step"><td[^>]*>{number}\. llvm-outline-parallel<', shown)
    assert re.search(r"\d+ lines, [1-9]\d* added, [1-9]\d* removed", shown)
    assert re.search(r'<div class="added">.*?@milliner_parallel', shown)
    assert re.search(r'<tr class="added" title="llvm.func">', shown)
