"""Names without a hash, and the files that linkers, pkg-config and CMake look for."""

import ctypes
import os
import shlex

import pytest
from support.cross import SYSTEMS, call_from_c, require
from support.packages import (
    STRICT,
    array,
    build_ir,
    graph,
    output,
    program_of,
    run,
    symbols,
    tool,
)

from milliner import Target
from milliner.package.build import Format
from milliner.package.hat import Description
from milliner.package.platform import Platform

BOTH = Format.HAT_DYNAMIC | Format.HAT_STATIC
MAIN = """
#include "%s.hat"
int main(void) {
  float x = 1, y;
  return add(&x, &y) ? -1 : (int)y;
}
"""


def adders(**addends):
    """For each base name a function that adds its number, which stands in for a hash too."""
    text = """
    func.func @{}(%x: memref<f32>, %y: memref<f32>) {{
      %addend = arith.constant {}.0 : f32
      %value = memref.load %x[] : memref<f32>
      %sum = arith.addf %value, %addend : f32
      memref.store %sum, %y[] : memref<f32>
      return
    }}"""
    names = {base: f"{base}_{addend:08}" for base, addend in addends.items()}
    arguments = array("x", "float32"), output("y", "float32")
    interfaces = {name: graph(*arguments, base_name=base) for base, name in names.items()}
    return program_of("".join(map(text.format, names.values(), addends.values())), interfaces)


def status_of_main(folder, *flags, name="pack"):
    (folder / "main.c").write_text(MAIN % name)
    run(tool("cc"), "-std=c99", *STRICT, "main.c", *flags, cwd=folder)
    return run("./a.out", cwd=folder, check=False).returncode


def pkg_config(folder, *arguments):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(folder)}
    return shlex.split(run(tool("pkg-config"), *arguments, env=environment).stdout)


def test_a_program_runs_on_after_a_rebuild(tmp_path):
    build_ir(adders(add=1), tmp_path / "out")
    assert status_of_main(tmp_path, "-Iout", "-Lout", "-lpack", "-Wl,-rpath,out") == 2
    build_ir(adders(add=5), tmp_path / "out")
    assert run("./a.out", cwd=tmp_path, check=False).returncode == 6
    build_ir(adders(add=7), tmp_path / "out", format=Format.HAT_STATIC)
    assert status_of_main(tmp_path, "-Iout", "-Lout", "-lpack", "-lm", "-lpthread") == 8


@pytest.mark.parametrize(
    ("name", "format"),
    [("windows", Format.HAT_DYNAMIC), ("aarch64", Format.HAT_DYNAMIC), ("arm", Format.HAT_STATIC)],
)
def test_other_systems_have_the_names(name, format, tmp_path):
    require(system := SYSTEMS[name])
    hat = build_ir(adders(add=3), tmp_path, "pack", format, system.platform, Target(system.target))
    _, (_, y) = call_from_c(system, hat, "add", [1, 0])
    assert y == 4 and "pack_add" in symbols(tmp_path / "client.o", "-u")


def test_apple_libraries_have_the_names(tmp_path):
    build_ir(adders(add=3), tmp_path, format=BOTH, platform=Platform.MACOS_ARM64)
    for library in ("libpack.dylib", "libpack.a"):
        assert "_pack_add" in symbols(tmp_path / library, "-g", "--defined-only")


def test_a_name_that_is_taken_gets_an_underscore(tmp_path):
    bases = {"wait": 1, "free": 2, "free_": 3, "set_num_threads": 4, "add": 5, "sem_add": 6}
    bases |= {"exp": 7, "t": 8}
    hat = build_ir(adders(**bases), tmp_path, "sem")
    names = ["wait_", "free__", "free_", "set_num_threads_", "add_", "sem_add", "exp", "t_"]
    library, x, y = ctypes.CDLL(hat.with_suffix(".so")), ctypes.c_float(), ctypes.c_float()
    for name, addend in zip(names, bases.values(), strict=True):
        assert library[f"sem_{name}"](ctypes.byref(x), ctypes.byref(y)) == 0 and y.value == addend
    flags = "-include", "semaphore.h", *pkg_config(tmp_path, "--cflags", "--libs", "sem")
    assert status_of_main(tmp_path, *flags, name="sem") == 6


@pytest.mark.parametrize(("name", "format"), [("pack", Format.HAT_STATIC), ("m", BOTH)])
def test_pkg_config_in_a_folder_that_has_moved(name, format, tmp_path):
    described = Description(version="v2.05-rc1\nLibs: -lnone")
    build_ir(adders(add=2), tmp_path / "out", name, format, description=described)
    folder = (tmp_path / "out").rename(tmp_path / "another place")
    assert pkg_config(folder, "--modversion", name) == ["2.5.0"]
    flags = pkg_config(folder, "--cflags", "--libs", name)
    assert status_of_main(tmp_path, *flags, name=name) == 3
    assert not (folder / "libm.so").exists()


def test_a_library_of_the_users_stays(tmp_path):
    (tmp_path / "libpack.so").write_text("mine")
    build_ir(adders(add=2), tmp_path)
    assert (tmp_path / "libpack.so").read_text() == "mine"
    assert status_of_main(tmp_path, *pkg_config(tmp_path, "--cflags", "--libs", "pack")) == 3


def test_find_package_in_a_folder_that_has_moved(tmp_path):
    build_ir(adders(add=2), tmp_path / "out", format=BOTH, description=Description(version="1.2"))
    folder = (tmp_path / "out").rename(tmp_path / "another place")
    (tmp_path / "main.c").write_text(MAIN % "pack")
    (tmp_path / "CMakeLists.txt").write_text("""
    cmake_minimum_required(VERSION 3.18)
    project(client C)
    find_package(pack REQUIRED)
    find_package(pack 1.1 REQUIRED)
    find_package(pack 1.3 QUIET)
    if(pack_FOUND)
      message(FATAL_ERROR "it is not so new")
    endif()
    foreach(kind pack pack_static)
      add_executable(${kind}_client main.c)
      target_link_libraries(${kind}_client pack::${kind})
    endforeach()
    """)
    run(tool("cmake"), "-S.", "-Bbuild", f"-DCMAKE_PREFIX_PATH={folder}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build" / "pack_client", check=False).returncode == 3
    (folder / "pack.so").unlink()
    assert run(tmp_path / "build" / "pack_static_client", check=False).returncode == 3
