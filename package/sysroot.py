"""What every package for a system links with: the runtime, and stand-ins for the C library."""

import re
from functools import partial
from importlib.metadata import version
from pathlib import Path

from milliner.package import toolchain
from milliner.package.c_names import C_FUNCTIONS
from milliner.package.disk_cache import cache_folder, cached, fingerprint
from milliner.package.platform import System

GLIBC = "2.28"
GLIBC_LIBRARIES = ("libm.so.6", "libpthread.so.0", "libc.so.6")
WINDOWS_LIBRARIES = ("kernel32.lib", "ucrtbase.lib")
RUNTIME = "runtime.o"
DLL_RUNTIME = "runtime-dll.o"
WEIGHTS_RUNTIME = "weights.o"
VERSIONS_RUNTIME = "versions.o"
RUNTIME_SYMBOLS = "runtime.symbols"

_SOURCES = Path(__file__).with_name("runtime")
_C_FLAGS = (
    *("-std=c17", "-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-nostdlibinc"),
    *("-fvisibility=hidden", "-fno-stack-protector", "-fno-ident", "-ffp-contract=off"),
)
_ARCHITECTURE_FLAGS = {"aarch64": ["-mno-outline-atomics"], "arm": ["-mcpu=arm1176jzf-s"]}


def sysroot(system: System, scratch: Path) -> Path:
    """The folder of those files. It is made once, in `scratch` if there can be no cache."""
    sources = [Path(__file__), *sorted(_SOURCES.glob("*.[ch]"))]
    digest = fingerprint(repr((version("ziglang"), C_FUNCTIONS)), sources)
    key = f"runtime/{system.triple}-{digest[:16]}"
    return cached(cache_folder(), key, partial(_build, system), scratch / "sysroot")


def _build(system: System, folder: Path) -> None:
    units = {RUNTIME: "runtime.c", WEIGHTS_RUNTIME: "weights.c", VERSIONS_RUNTIME: "versions.c"}
    for output, source in units.items():
        _compile(system, folder, source, output)
    symbols = (toolchain.llvm("llvm-nm", "-gUj", each, folder=folder) for each in units)
    (folder / RUNTIME_SYMBOLS).write_text("".join(symbols))
    if system.os == "linux":
        _glibc_stubs(system, folder)
    elif system.os == "windows":
        _compile(system, folder, "runtime.c", DLL_RUNTIME, "-DMILLINER_DLL")
        _import_libraries(folder)


def _compile(system: System, folder: Path, source: str, output: str, *flags: str) -> None:
    position = "-mno-incremental-linker-compatible" if system.os == "windows" else "-fPIC"
    options = [*_C_FLAGS, *_ARCHITECTURE_FLAGS.get(system.architecture, ()), position, *flags]
    options += ["-isystem", str(toolchain.zig_headers()), f"--target={system.triple}"]
    toolchain.zig("clang", *options, "-c", _SOURCES / source, "-o", output, folder=folder)


def _glibc_stubs(system: System, folder: Path) -> None:
    """To link anything, zig makes libraries that list one glibc's symbols and their versions."""
    abi = "gnueabihf" if system.architecture == "arm" else "gnu"
    target = f"{system.architecture}-linux-{abi}.{GLIBC}"
    toolchain.zig_library(target, RUNTIME, "-femit-bin=zig-cache/probe.so", folder=folder)
    for name in GLIBC_LIBRARIES:
        next((folder / "zig-cache").rglob(name)).replace(folder / name)


def _import_libraries(folder: Path) -> None:
    declared = "".join(header.read_text() for header in _SOURCES.glob("*.h"))
    kernel = sorted({*re.findall(r"^IMPORT .*?(\w+)\(", declared, re.MULTILINE)})
    c_library = [*C_FUNCTIONS, "ldexp"]  # It has no `ldexpf` or `sincos`, as LLVM knows.
    for library, names in zip(WINDOWS_LIBRARIES, (kernel, c_library), strict=True):
        listing = Path(library).with_suffix(".def")
        lines = [f"LIBRARY {listing.stem}.dll", "EXPORTS", *names]
        (folder / listing).write_text("\n".join(lines) + "\n")
        toolchain.llvm(
            "llvm-dlltool", "-m", "i386:x86-64", "-d", listing, "-l", library, folder=folder
        )
