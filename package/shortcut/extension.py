"""Compiling the C extension, once for each system."""

import sys
from functools import cache, partial
from pathlib import Path

from milliner.dialects.errors import MillinerError
from milliner.package.disk_cache import cache_folder, cached, fingerprint, kept
from milliner.package.platform import Platform, System
from milliner.package.shortcut.plan import EXTENSION, import_shortcut

_HERE = Path(__file__).parent
_C_FLAGS = ("-std=c17", "-O2", "-Wall", "-Wextra", "-Werror", "-fPIC", "-fno-ident")
_FREESTANDING = ("-ffreestanding", "-nostdlibinc", "-fno-stack-protector")


def extension(system: System, scratch: Path) -> Path | None:
    """Its file, made in `scratch` if there can be no cache. None where calls go through ctypes."""
    if system.os not in ("linux", "macos") or system.architecture not in ("x86_64", "aarch64"):
        return None
    build = partial(_build, system)
    return cached(cache_folder(), _key(system), build, scratch / "shortcut") / EXTENSION


@cache
def host_shortcut() -> type | None:
    """The extension's class. Loading a package needs no compiler, so it may have to do without."""
    system = System(Platform.HOST.os, Platform.HOST.architecture)
    if sys.maxsize < 2**32:
        return None
    try:
        if folder := kept(cache_folder(), _key(system)):
            return import_shortcut(folder / EXTENSION)
        import tempfile  # It takes a while, and most processes return above.

        with tempfile.TemporaryDirectory(prefix="milliner-") as scratch:
            file = extension(system, Path(scratch))
            return import_shortcut(file) if file else None
    except (MillinerError, OSError, ImportError):
        return None


def _key(system: System) -> str:
    sources = [Path(__file__), _HERE / "cpython.h", _HERE / "shortcut.c"]
    return f"shortcut/{system.os}-{system.architecture}-{fingerprint('', sources)[:16]}"


def _build(system: System, folder: Path) -> None:
    from milliner.package import toolchain

    options = (*_C_FLAGS, *_FREESTANDING, "-isystem", toolchain.zig_headers())
    source = f"--target={system.triple}", "-c", _HERE / "shortcut.c"
    toolchain.zig("clang", *options, *source, "-o", "shortcut.o", folder=folder)
    if system.is_apple:
        linking = "-fstrip", "-fallow-shlib-undefined", "-install_name", EXTENSION
        target, output = f"{system.architecture}-macos.11.0", f"-femit-bin={EXTENSION}"
        toolchain.zig_library(target, "shortcut.o", *linking, output, folder=folder)
    else:
        toolchain.zig("ld.lld", "-shared", "-s", "shortcut.o", "-o", EXTENSION, folder=folder)
    (folder / "shortcut.o").unlink()
