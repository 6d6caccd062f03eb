"""Running LLVM's tools and zig's, which come in Python packages."""

import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

from milliner.dialects.errors import MillinerError
from milliner.dialects.target.processors import llvm_folder


class BuildError(MillinerError, RuntimeError):
    """A package could not be built or written."""


def llvm(tool: str, *arguments: str | Path, folder: Path) -> str:
    """Run one of LLVM's tools in `folder`. Relative paths keep the folder's name out of outputs."""
    return _run([llvm_folder() / "bin" / tool, *arguments], tool, folder, {})


def zig(command: str, *arguments: str | Path, folder: Path) -> str:
    """Run a command of zig in `folder`, with a cache of its own there."""
    cache = str(folder / "zig-cache")
    settings = {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
    return _run([_zig_folder() / "zig", command, *arguments], command, folder, settings)


def zig_library(target: str, *arguments: str | Path, folder: Path) -> None:
    """Link a dynamic library with zig's own driver, and with the C library alone."""
    bare = ("-fno-compiler-rt", "-fno-ubsan-rt", "-OReleaseFast", "-lc")
    zig("build-lib", "-dynamic", *bare, "-target", target, *arguments, folder=folder)


def zig_headers() -> Path:
    """Where the headers of freestanding C are."""
    return _zig_folder() / "lib" / "include"


def _zig_folder() -> Path:
    spec = find_spec("ziglang")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent


def _run(command: list[str | Path], name: str, folder: Path, settings: dict[str, str]) -> str:
    finished = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, **settings},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if finished.returncode:
        said = finished.stderr.partition("PLEASE submit")[0].strip()
        raise BuildError(f"{name} failed: {said or f'status {finished.returncode}'}")
    return finished.stdout
