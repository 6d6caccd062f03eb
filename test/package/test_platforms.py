"""Packages for other systems: run where an emulator can, and inspected where none can."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.cross import SYSTEMS, call_from_c, link_client, require
from support.packages import (
    affine_graph,
    array,
    build_ir,
    nest,
    output,
    package_files,
    program_of,
    run,
    scalar,
    symbols,
)

from milliner import InputError, Target, UnsupportedError
from milliner.dialects.interface import Status
from milliner.dialects.scalar_type import ScalarType
from milliner.package.build import Format
from milliner.package.ir_file import read_ir
from milliner.package.manifest import Manifest
from milliner.package.platform import Platform
from milliner.package.toolchain import llvm

X = np.linspace(-1, 1, 1000, dtype=np.float32)
THREADS = {"MILLINER_NUM_THREADS": "3"}


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    """A prefix of its own, whose server lasts from the first call to the last."""
    prefix = tmp_path_factory.mktemp("wine")
    settings = {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        os.system("wineserver -p; wine wineboot -i >/dev/null 2>&1")
        yield
        run("wineserver", "-k", check=False)
    shutil.rmtree(prefix, ignore_errors=True)


@pytest.fixture(params=SYSTEMS)
def system(request):
    chosen = SYSTEMS[request.param]
    require(chosen)
    if chosen.platform is Platform.WINDOWS:
        request.getfixturevalue("wine")
    return chosen


def build_for(system, program, folder, format=Format.HAT_DYNAMIC, **options):
    return build_ir(
        program, folder, "pack", format, system.platform, Target(system.target), **options
    )


@pytest.mark.parametrize("format", [Format.HAT_DYNAMIC, Format.HAT_STATIC])
def test_a_threaded_graph_runs(system, format, tmp_path):
    hat = build_for(system, affine_graph("f", 1), tmp_path, format)
    finished, (_, y) = call_from_c(system, hat, "f", [X, X], calls=20, env=THREADS)
    assert finished.returncode == 0, finished.stderr
    np.testing.assert_array_equal(y, X * np.arange(1000, dtype=np.float32) + 1)


@pytest.mark.parametrize("format", [Format.HAT_DYNAMIC, Format.HAT_STATIC])
def test_external_weights_are_found_beside_the_code(system, format, tmp_path):
    hat = build_for(system, affine_graph("f", 1), tmp_path, format, weights="external")
    finished, (_, y) = call_from_c(system, hat, "f", [X, X], calls=2, env=THREADS)
    assert finished.returncode == 0, finished.stderr
    np.testing.assert_array_equal(y, X * np.arange(1000, dtype=np.float32) + 1)
    os.truncate(tmp_path / "pack.weights", 4096)
    assert call_from_c(system, hat, "f", [X, X])[0].returncode == Status.BAD_WEIGHTS


@pytest.mark.parametrize("system", ["windows", "arm"], indirect=True)
@pytest.mark.parametrize("format", [Format.HAT_DYNAMIC, Format.HAT_STATIC])
def test_a_portable_library_runs(system, format, tmp_path):
    hat = build_for(replace(system, target="portable"), affine_graph("f", 1), tmp_path, format)
    finished, (_, y) = call_from_c(system, hat, "f", [X, X], env={"MILLINER_TARGET": "typo"})
    assert finished.returncode == 0 and "ignoring MILLINER_TARGET=typo" in finished.stderr
    np.testing.assert_array_equal(y, X * np.arange(1000, dtype=np.float32) + 1)


def test_threads_really_share_a_loop(system, tmp_path):
    """Each iteration waits for the other to start, so one thread alone would never finish."""
    text = """
    func.func @meet(%flags: memref<2xi32>) {
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %2 = arith.constant 2 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      scf.for %i = %0 to %2 step %1 {
        %other = arith.subi %1, %i : index
        %before = memref.atomic_rmw addi %one, %flags[%i] : (i32, memref<2xi32>) -> i32
        scf.while : () -> () {
          %seen = memref.atomic_rmw addi %zero, %flags[%other] : (i32, memref<2xi32>) -> i32
          %behind = arith.cmpi sle, %seen, %before : i32
          scf.condition(%behind)
        } do { scf.yield }
      } {nest.parallel = {}}
      return
    }"""
    program = program_of(text, {"meet": nest(output("flags", "int32", 2))})
    hat = build_for(system, program, tmp_path)
    _, (flags,) = call_from_c(system, hat, "meet", [[0, 0]], calls=5, env=THREADS)
    assert flags.tolist() == [5, 5]


@pytest.mark.parametrize("system", ["windows"], indirect=True)
def test_a_dll_outlives_its_idle_workers_and_then_unloads(system, tmp_path):
    hat = build_for(system, affine_graph("f", 1), tmp_path)
    shutil.copy(Path(__file__).parent / "c" / "unload_dll.c", tmp_path / "client.c")
    command = link_client(system, tmp_path, hat.with_suffix(".dll"))
    run(*command, cwd=tmp_path, env={**os.environ, **THREADS})


def _awkward(dtype, rng):
    """Every magnitude that the type has, with its extremes and values that round on a tie."""
    dtype = ScalarType[dtype].numpy
    if dtype.kind in "iu":
        bits = rng.integers(0, 2**64, 256, np.uint64).astype(dtype)
        values = bits >> rng.integers(0, 8 * dtype.itemsize, 256).astype(dtype)
        values[:3] = np.iinfo(dtype).max, np.iinfo(dtype).min + 1, np.iinfo(dtype).max // 128 + 2
        return np.where(values == 0, 7, values).astype(dtype)
    values = rng.standard_normal(256) * 2.0 ** rng.integers(-28, 18, 256)
    ties = [0.5, 1.5, -2.5, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 2**-25, 65519.9, 65520]
    values[:14] = [0, -0.0, np.inf, -np.inf, np.nan, *ties]
    return values.astype(dtype)


def _truncating(a, b):
    return np.array(
        [
            abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
            for x, y in zip(a.tolist(), b.tolist(), strict=True)
        ],
        a.dtype,
    )


# What some processor has no instruction for: the op, its types, and what NumPy makes of it.
HELPED = [
    *(("arith.divsi", t, t, _truncating) for t in ("int32", "int64")),
    *(("arith.remsi", t, t, np.fmod) for t in ("int32", "int64")),
    *(("arith.divui", t, t, np.floor_divide) for t in ("uint32", "uint64")),
    *(("arith.remui", t, t, np.fmod) for t in ("uint32", "uint64")),
    *(("arith.sitofp", "int64", t, None) for t in ("float32", "float64")),
    *(("arith.uitofp", "uint64", t, None) for t in ("float32", "float64")),
    *(("arith.fptosi", t, "int64", None) for t in ("float32", "float64")),
    *(("arith.fptoui", t, "uint64", None) for t in ("float32", "float64")),
    *(("arith.truncf", t, "float16", None) for t in ("float32", "float64")),
    ("arith.truncf", "float32", "bfloat16", None),
    ("arith.sitofp", "int32", "float16", None),
    *(("arith.extf", t, w, None) for t in ("float16", "bfloat16") for w in ("float32", "float64")),
    *(("arith.mulf", t, t, np.multiply) for t in ("float16", "bfloat16")),
    *(("arith.remf", t, t, np.fmod) for t in ("float32", "float64")),
    *(("arith.maximumf", t, t, np.maximum) for t in ("float16", "float32", "float64")),
    ("arith.minimumf", "float64", "float64", np.minimum),
    *(("math.roundeven", t, t, np.rint) for t in ("float16", "float32", "float64")),
    *(("math.floor", t, t, np.floor) for t in ("float32", "float64")),
    *(("math.sqrt", t, t, np.sqrt) for t in ("float16", "float32", "float64")),
]


@np.errstate(all="ignore")
def test_arithmetic_needs_no_support_library(system, tmp_path):
    rng, parameters, arguments, lines, values, expected = (
        np.random.default_rng(0),
        [],
        [],
        [],
        [],
        [],
    )
    for n, (op, source, result, oracle) in enumerate(HELPED):
        a, b = _awkward(source, rng), rng.permutation(_awkward(source, rng))
        if op.startswith("arith.fpto"):
            a = np.nan_to_num(abs(a) if result == "uint64" else a, posinf=1, neginf=-1) * 2**40
        s, r = (ScalarType[each].value.removeprefix("u") for each in (source, result))
        parameters += [array(f"a{n}", source, 2, 256), output(f"r{n}", result, 256)]
        arguments += [f"%a{n}: memref<2x256x{s}>", f"%r{n}: memref<256x{r}>"]
        binary = oracle and op.startswith("arith")
        lines += [
            f"%x{n} = memref.load %a{n}[%0, %i] : memref<2x256x{s}>",
            f"%y{n} = memref.load %a{n}[%1, %i] : memref<2x256x{s}>",
            f"%z{n} = {op} %x{n}{f', %y{n}' if binary else ''} : {s}{'' if oracle else f' to {r}'}",
            f"memref.store %z{n}, %r{n}[%i] : memref<256x{r}>",
        ]
        expected.append(
            oracle(a, b) if binary else oracle(a) if oracle else a.astype(ScalarType[result].numpy)
        )
        values += [np.stack([a, b]), np.zeros_like(expected[-1])]
    text = f"""func.func @f({", ".join(arguments)}) {{
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %n = arith.constant 256 : index
      scf.for %i = %0 to %n step %1 {{ {" ".join(lines)} }}
      return
    }}"""
    hat = build_for(system, program_of(text, {"f": nest(*parameters)}), tmp_path, Format.HAT_STATIC)
    finished, results = call_from_c(system, hat, "f", values)
    assert finished.returncode == 0, finished.stderr
    for case, found, wanted in zip(HELPED, results[1::2], expected, strict=True):
        if wanted.dtype == ml_dtypes.bfloat16:
            found, wanted = found.astype(np.float32), wanted.astype(np.float32)
        np.testing.assert_array_equal(found, wanted, err_msg=str(case))


def _library_calls():
    """Each function of `math`, and the pairs of them that LLVM turns into other calls."""
    unary = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1
        floor log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"""
    binary = "math.atan2 math.copysign math.powf arith.remf arith.minnumf arith.maximumf"
    for t in ("f16", "bf16", "f32", "f64"):
        bodies = [f"%r = math.{name} %x : {t}" for name in unary.split()]
        bodies += [f"%r = {name} %x, %y : {t}" for name in binary.split()]
        bodies += [
            f"%r = math.fma %x, %y, %y : {t}",
            f"%r = math.fpowi %x, %n : {t}, i32",
            f"%s = math.sin %x : {t} %c = math.cos %x : {t} %r = arith.addf %s, %c : {t}",
            f"%e = arith.sitofp %n : i32 to {t} %r = math.exp2 %e : {t}",
        ]
        for base in (2.0, 10.0):
            start = f"%b = arith.constant {base} : {t} %e = arith.sitofp %n : i32 to {t}"
            bodies += [f"{start} %r = math.powf %b, {exponent} : {t}" for exponent in ("%e", "%x")]
        yield from ((t, each) for each in bodies)


@pytest.mark.parametrize(
    ("platform", "target"),
    [
        (Platform.LINUX, "HOST"),
        (Platform.LINUX, "neoverse-n1"),
        (Platform.RASPBIAN, "HOST"),
        (Platform.WINDOWS, "HOST"),
        (Platform.MACOS, "HOST"),
        (Platform.MACOS_ARM64, "HOST"),
    ],
)
def test_every_library_call_links(platform, target, tmp_path):
    functions = [
        f"""func.func @f{n}(%n: i32, %a: memref<{t}>, %z: memref<{t}>) {{
          %x = memref.load %a[] : memref<{t}>
          %y = memref.load %z[] : memref<{t}>
          {body}
          memref.store %r, %z[] : memref<{t}>
          return
        }}"""
        for n, (t, body) in enumerate(_library_calls())
    ]
    (tmp_path / "calls.mlir").write_text("\n".join(functions))
    program, _ = read_ir(tmp_path / "calls.mlir", platform, Target(target), debug=False)
    hat = build_ir(program, tmp_path, platform=platform, target=Target(target))
    assert len(Manifest.read(hat).functions) == len(functions)


def test_integer_powers(system, tmp_path):
    text = """
    func.func @f(%n: i32, %r: memref<f32>, %s: memref<f32>) {
      %two = arith.constant 2.0 : f32
      %e = arith.sitofp %n : i32 to f32
      %power = math.powf %two, %e : f32
      %again = math.fpowi %power, %n : f32, i32
      memref.store %power, %r[] : memref<f32>
      memref.store %again, %s[] : memref<f32>
      return
    }"""
    interface = nest(scalar("n", "int32"), output("r", "float32"), output("s", "float32"))
    hat = build_for(system, program_of(text, {"f": interface}), tmp_path)
    assert call_from_c(system, hat, "f", [-3, 0, 0])[1] == [-3, 0.125, 512]


def test_scalars_and_a_large_frame(system, tmp_path):
    text = """
    func.func @f(%a: i8, %b: f16, %c: f32, %n: index, %d: f64, %e: i1, %r: memref<?xf64>) {
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %2 = arith.constant 2 : index
      %t = "nest.temp"() : () -> memref<512xf64>
      %u = "nest.temp"() : () -> memref<512xf64>
      %wa = arith.sitofp %a : i8 to f64
      %wb = arith.extf %b : f16 to f64
      %wc = arith.extf %c : f32 to f64
      %chosen = arith.select %e, %d, %wa : f64
      scf.for %i = %0 to %n step %1 {
        memref.store %wa, %t[%i] : memref<512xf64>
        memref.store %wb, %u[%i] : memref<512xf64>
      }
      %x = memref.load %t[%2] : memref<512xf64>
      %y = memref.load %u[%2] : memref<512xf64>
      %sum = arith.addf %x, %y : f64
      memref.store %sum, %r[%0] : memref<?xf64>
      memref.store %wc, %r[%1] : memref<?xf64>
      memref.store %chosen, %r[%2] : memref<?xf64>
      return
    }"""
    types = {"a": "int8", "b": "float16", "c": "float32", "n": "index", "d": "float64", "e": "bool"}
    interface = nest(*(scalar(*each) for each in types.items()), output("r", "float64", "n"))
    hat = build_for(system, program_of(text, {"f": interface}), tmp_path)
    _, results = call_from_c(system, hat, "f", [-3, 0.5, 2.25, 3, 0.1, True, np.zeros(3)])
    assert results[-1].tolist() == [-2.5, 2.25, 0.1]


def test_a_debug_build_reports_a_mismatch(system, tmp_path):
    version = """
    func.func @{}(%r: memref<2x3xf32>) {{
      %1 = arith.constant 1 : index
      %value = arith.constant {} : f32
      memref.store %value, %r[%1, %1] : memref<2x3xf32>
      return
    }}"""
    interface = nest(output("r", "float32", 2, 3))
    text = version.format("f", 1.5) + version.format("f.plain", 2.5)
    program = program_of(text, {"f": interface, "f.plain": interface})
    hat = build_for(system, program, tmp_path, tolerance=1e-3)
    finished, (result,) = call_from_c(system, hat, "f", [np.zeros((2, 3))])
    assert (finished.returncode, result[1, 1]) == (0, 1.5)
    assert "f: mismatch in r: 1 of 6 elements" in finished.stderr
    assert "r[1, 1] is 1.5, expected 2.5" in finished.stderr


@pytest.mark.parametrize("platform", [Platform.MACOS, Platform.MACOS_ARM64])
def test_a_dylib_is_well_formed(platform, tmp_path):
    library = build_ir(affine_graph("f", 1), tmp_path, platform=platform).with_suffix(".dylib")
    headers = llvm("llvm-objdump", "--macho", "--private-headers", library, folder=tmp_path)
    assert (
        re.search(r"(X86_64|ARM64) +ALL +\S+ +DYLIB", headers)[1].lower()
        in {"x86_64": "x86_64", "aarch64": "arm64"}[platform.architecture]
    )
    assert re.findall(r"name (\S+dylib) \(offset", headers) == [
        "@rpath/pack.dylib",
        "/usr/lib/libSystem.B.dylib",
    ]
    assert "minos 11.0" in headers
    assert ("LC_CODE_SIGNATURE" in headers) == (platform is Platform.MACOS_ARM64)
    exported = llvm("llvm-objdump", "--macho", "--exports-trie", library, folder=tmp_path)
    linkers_own = {"___dso_handle", "__mh_dylib_header"}
    assert set(re.findall(r"0x\w+ +(\w+)", exported)) - linkers_own == {
        "_f",
        "_pack_set_num_threads",
    }


@pytest.mark.parametrize(
    ("platform", "kind"),
    [(Platform.ANDROID, "elf64-littleaarch64"), (Platform.IOS, "mach-o arm64")],
)
def test_phones_get_static_packages(platform, kind, tmp_path):
    with pytest.raises(UnsupportedError, match="use HAT_STATIC"):
        build_ir(affine_graph("f", 1), tmp_path, platform=platform)
    library = build_ir(
        affine_graph("f", 1), tmp_path, "pack", Format.DEFAULT, platform
    ).with_suffix(".a")
    assert set(
        re.findall(r"file format (.*)", llvm("llvm-objdump", "-h", library, folder=tmp_path))
    ) == {kind}
    defined = symbols(library, "-g", "--defined-only", "-A") - {f"{library}:"}
    names = {name.lstrip("_") for name in defined if not name.endswith(":")}
    assert {name for name in names if not name.startswith("pack")} == {"f"}


@pytest.mark.parametrize(
    ("platform", "format", "files"),
    [
        (Platform.HOST, Format.DEFAULT, {"pack.so", "pack.a"}),
        (Platform.LINUX, Format.DEFAULT, {"pack.a"}),
        (Platform.WINDOWS, Format.HAT_DYNAMIC, {"pack.dll", "pack.lib"}),
        (
            Platform.WINDOWS,
            Format.HAT_DYNAMIC | Format.HAT_STATIC,
            {"pack.dll", "pack.dll.lib", "pack.lib"},
        ),
        (Platform.MACOS, Format.HAT_DYNAMIC | Format.HAT_STATIC, {"pack.dylib", "pack.a"}),
        (Platform.MACOS_ARM64, Format.HAT_DYNAMIC, {"pack.dylib"}),
        (Platform.RASPBIAN, Format.HAT_DYNAMIC, {"pack.so"}),
    ],
)
def test_the_same_files_and_bytes_twice(platform, format, files, tmp_path, monkeypatch):
    def contents(folder):
        build_ir(affine_graph("f", 1), folder, "pack", format, platform)
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    first = contents(tmp_path / "first")
    monkeypatch.setenv("MILLINER_CACHE_DIR", str(tmp_path / "another cache"))
    links = () if platform is Platform.WINDOWS else (f"lib{each}" for each in files)
    assert first.keys() == {*package_files("pack"), *files, *links}
    assert first == contents(tmp_path / "a second place")


def test_a_cross_build_assumes_no_extensions(tmp_path):
    hat = build_ir(affine_graph("f", 1), tmp_path, platform=Platform.LINUX)
    assert Manifest.read(hat).extensions == ()
    assert not re.search(
        r"\tv(mul|add|mov)", llvm("llvm-objdump", "-d", "pack.so", folder=tmp_path)
    )


@pytest.mark.parametrize("target", ["x86-64-v3", "neoverse-n1", "Raspberry Pi 4B"])
def test_linux_libraries_need_only_an_old_glibc(target, tmp_path):
    hat = build_ir(affine_graph("f", 1), tmp_path, platform=Platform.LINUX, target=Target(target))
    library = hat.with_suffix(".so")
    needed = re.findall(r"NEEDED.*\[(.*)\]", llvm("llvm-readelf", "-d", library, folder=tmp_path))
    assert set(needed) <= {"libc.so.6", "libm.so.6", "libpthread.so.0"}
    versions = [name.partition("@GLIBC_2.")[2] for name in symbols(library, "-Du")]
    assert all(version and int(version.split(".")[0]) <= 28 for version in versions)
    assert symbols(library, "-D", "--defined-only") == {"f", "pack_set_num_threads"}


def test_a_platform_must_suit_the_target(tmp_path):
    with pytest.raises(InputError, match="RASPBIAN does not run on the target's x86_64"):
        build_ir(
            affine_graph("f", 1), tmp_path, platform=Platform.RASPBIAN, target=Target("znver3")
        )
    with pytest.raises(UnsupportedError, match="windows on arm"):
        build_ir(
            affine_graph("f", 1),
            tmp_path,
            platform=Platform.WINDOWS,
            target=Target("Raspberry Pi 4B"),
        )
