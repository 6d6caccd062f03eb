"""Portable libraries: several versions, one copy of the weights, and the choice among them."""

import os
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support import fuzz_versions
from support.cross import SYSTEMS, call_from_c, require
from support.fuzz_versions import capped, each_version
from support.packages import add_matmul, affine_graph, build_ir, run, symbols, tool

import milliner as acc
from milliner import Target, es
from milliner.package.build import Format
from milliner.package.manifest import Manifest
from milliner.package.platform import Platform
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import STANDARD

X86 = ["x86-64-v2", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "x86-64-v4-bf16"]
RNG = np.random.default_rng(0)
CODES = RNG.integers(0, 256, (9, 36), dtype=np.uint8)
WEIGHTS = RNG.integers(-128, 128, (36, 80), dtype=np.int8)
SUMS = np.float32(CODES.astype(int) @ WEIGHTS)
on_x86 = pytest.mark.skipif(Platform.HOST.architecture != "x86_64", reason="it runs x86-64 code")


def build_product(folder, target, **options):
    builder, one = es.GraphBuilder("product"), np.float32(1)
    x = es.Dequantize(builder.input("x", CODES.shape, "uint8"), one)
    graph = builder.build({"y": x @ es.Dequantize(builder.constant(WEIGHTS), one)})
    package = acc.Package()
    package.add(graph, base_name="product", target=target)
    return package.build("pack", Format.HAT_DYNAMIC, output_dir=folder, **options)[0].hat_filepath


def code_in(library):
    return {x for name in symbols(library) for x in re.findall(r"\.version(\d)$", name)}


@pytest.fixture(scope="module")
def hat(tmp_path_factory):
    return build_product(tmp_path_factory.mktemp("portable"), "portable", weights="external")


@on_x86
def test_each_version_reads_the_same_weights(hat):
    build = Manifest.read(hat).build
    assert build["versions"] == X86 and build["constant_bytes"] < 1.2 * WEIGHTS.size
    assert len(code_in(hat.with_suffix(".so"))) == 4  # It has no use for bfloat16.
    assert not any("version" in name for name in symbols(hat.with_suffix(".so"), "-DU"))
    libraries = each_version(hat)
    for library in libraries:
        np.testing.assert_array_equal(library.product(CODES), SUMS)
    assert capped(hat, "").target() == libraries[-1].target()
    assert capped(hat, "x86-64").target() == X86[0]


@on_x86
def test_an_older_cpu_gets_what_it_can_run(hat):
    call_from_c(SYSTEMS["baseline"], hat, "product", [CODES, 0 * SUMS])
    for cpu, status in {"qemu64": 3, "Nehalem": 0, "Haswell": 0}.items():
        command = tool("qemu-x86_64"), "-cpu", cpu, "client"
        settings = {**os.environ, "MILLINER_TARGET": "x86-64-v4"}
        assert run(*command, cwd=hat.parent, check=False, env=settings).returncode == status
        assert status or (hat.parent / "out.bin").read_bytes().endswith(SUMS.tobytes())


def test_aarch64_has_versions_with_and_without_dot_products(tmp_path):
    require(system := SYSTEMS["aarch64"])
    hat = build_product(tmp_path, "portable-aarch64", platform=Platform.LINUX)
    assert Manifest.read(hat).build["constant_bytes"] < 1.2 * WEIGHTS.size
    assert len(code_in(hat.with_suffix(".so"))) == 2
    for cpu in ("cortex-a53", "neoverse-n1"):
        _, (_, y) = call_from_c(replace(system, cpu=cpu), hat, "product", [CODES, 0 * SUMS])
        np.testing.assert_array_equal(y, SUMS)


def test_narrow_weights_are_stored_once():
    assert sum(map(fuzz_versions.check, range(8)), Counter())["shared"] > 1


def test_a_tile_over_several_panels_fetches_the_next_chunk_of_each():
    builder = es.GraphBuilder()
    graph = builder.build({"y": builder.input("x", (49, 2048)) @ np.ones((2048, 128), np.float32)})
    graph.program.machine = Target("portable-x86-64").machine
    text = Pipeline(STANDARD[: STANDARD.index("nest-autoschedule") + 1]).run(graph.program).text()
    starts = [*map(int, re.findall(r"affine_map<.*floordiv 128.* \+ (\d+)\)>", text))]
    assert np.diff(starts).tolist() == [2048 * 16] * 3


@on_x86
def test_a_list_is_capped_by_any_level(tmp_path):
    target = Target("znver4, haswell,skylake")
    hat = build_ir(affine_graph("f", 1), tmp_path, target=target)
    assert Manifest.read(hat).build["versions"] == ["haswell", "skylake", "znver4"]
    assert len(code_in(hat.with_suffix(".so"))) == 2
    assert capped(hat, "haswell").target() == "haswell"
    assert capped(hat, "x86-64-v4").target() != "znver4"


@on_x86
def test_nests_open_sizes_and_states_in_a_debug_build(tmp_path, capfd):
    builder, package = es.GraphBuilder("history"), acc.Package()
    past, x = builder.input("past", ("n",)), builder.input("x", ("m",))
    whole = es.Concat([past, x * 2], 0)
    package.add(builder.build({"all": whole}, state={past: whole}), base_name="target")
    add_matmul(package)
    options = {"target": "x86-64-v2,x86-64-v3", "weights": "external", "output_dir": tmp_path}
    package.build("pack", mode=acc.Package.Mode.DEBUG, **options)
    for name in X86[:2]:
        library = capped(tmp_path / "pack.hat", name)
        state = library.target.new_state(8)
        library.target(state, np.float32([1, 2]))
        assert library.target(state, np.float32([3])).tolist() == [2, 4, 6]
        a, b, c = (np.ones(shape, np.float32) for shape in [(5, 7), (7, 9), (5, 9)])
        library.matmul(a, b, c)
        assert (c == 8).all()
    assert not capfd.readouterr().err


def test_a_cross_build_has_its_platforms_versions_and_hides_them(tmp_path):
    options = {"platform": Platform.MACOS_ARM64, "target": Target("portable")}
    both = Format.HAT_DYNAMIC | Format.HAT_STATIC
    hat = build_ir(affine_graph("f", 1), tmp_path, format=both, **options)
    assert Manifest.read(hat).build["versions"] == ["neon", "neon-dotprod", "neon-bf16"]
    exported = symbols(tmp_path / "pack.dylib", "-gU")
    assert "_pack_target" in exported and not any("version" in name for name in exported)
    shared = symbols(tmp_path / "pack.a", "-gU")
    assert all(name.startswith("_pack") or name[-1] == ":" for name in shared - {"_f"})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("portible", "did you mean 'portable'"),
        ("portable-risc", "did you mean 'portable'"),
        ("x86-64-v3,znevr3", "did you mean .*'znver3'"),
        ("x86-64-v3,neoverse-n1", "one architecture"),
        (",", "one architecture"),
    ],
)
def test_a_bad_list_is_refused(name, message):
    with pytest.raises(acc.MillinerError, match=message):
        Target(name)


def test_a_name_that_architectures_share_follows_the_others():
    assert Target("generic,neoverse-n1").machine.architecture == "aarch64"
    assert "avx512vnni" in Target("x86-64-v4-vnni").machine.features


def test_a_profile_is_of_one_version(tmp_path):
    with pytest.raises(acc.UnsupportedError, match="name one target"):
        build_product(tmp_path, "portable", profile=True)
