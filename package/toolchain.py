"""Running LLVM's tools and zig's, which come in Python packages, and Python itself."""

import sys
from collections.abc import Iterable
from pathlib import Path

from milliner.dialects.llvm_library import folder_of
from milliner.dialects.llvm_tools import BuildError as BuildError
from milliner.dialects.llvm_tools import require_success, run_tool


def llvm(tool: str, *arguments: str | Path, folder: Path) -> str:
    """Run one of LLVM's tools in `folder`. Relative paths keep the folder's name out of outputs."""
    return _run([folder_of("llvm") / "bin" / tool, *arguments], tool, folder, {})


def assemble(lines: Iterable[str], triple: str, output: Path) -> None:
    """Write an object file, and its source beside it."""
    (source := output.with_suffix(".s")).write_text("\n".join([*lines, ""]))
    options = f"-triple={triple}", "-filetype=obj", source.name, "-o", output.name
    llvm("llvm-mc", *options, folder=output.parent)


def zig(command: str, *arguments: str | Path, folder: Path) -> str:
    """Run a command of zig in `folder`, with a cache of its own there."""
    cache = str(folder / "zig-cache")
    settings = {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
    return _run([folder_of("ziglang") / "zig", command, *arguments], command, folder, settings)


def zig_library(target: str, *arguments: str | Path, folder: Path) -> None:
    """Link a dynamic library with zig's own driver, and with the C library alone."""
    bare = ("-fno-compiler-rt", "-fno-ubsan-rt", "-OReleaseFast", "-lc")
    zig("build-lib", "-dynamic", *bare, "-target", target, *arguments, folder=folder)


def zig_headers() -> Path:
    """Where the headers of freestanding C are."""
    return folder_of("ziglang") / "lib" / "include"


def glibc_headers() -> list[Path]:
    """Where those of glibc for x86-64 are."""
    parts = ("x86-linux-gnu", "generic-glibc", "x86-linux-any", "any-linux-any")
    return [folder_of("ziglang") / "lib" / "libc" / "include" / part for part in parts]


def python_command(code: str) -> list[str]:
    """A command that runs `code` where it imports what this process would."""
    path = [each for each in sys.path if each and isinstance(each, str)]  # Imports skip the rest.
    return [sys.executable, "-P", "-c", f"import sys; sys.path[:] = {[*map(str, path)]!a}; {code}"]


def _run(command: list[str | Path], name: str, folder: Path, settings: dict[str, str]) -> str:
    finished = run_tool(command, name, folder, {"TMPDIR": str(folder.absolute()), **settings})
    require_success(finished, name)
    return finished.stdout
