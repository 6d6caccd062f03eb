"""The LLVM that is installed with Milliner, kept apart from any other on the system."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from milliner.dialects.errors import MillinerError

_LIBRARY = "libLLVM.dylib" if sys.platform == "darwin" else "libLLVM.so"
_SEARCH_PATH = "LD_LIBRARY_PATH"


class BuildError(MillinerError, RuntimeError):
    """A package could not be built or written."""


def folder_of(package: str) -> Path:
    spec = find_spec(package)
    assert spec is not None and spec.submodule_search_locations
    return Path(spec.submodule_search_locations[0])


@cache
def llvm_library() -> ctypes.CDLL:
    return ctypes.CDLL(str(folder_of("llvm") / "lib" / _LIBRARY))


def prefer_own_llvm() -> None:
    """MLIR would take a library on the search path, unless one of that name is loaded already."""
    folders = os.environ.get(_SEARCH_PATH, "").split(os.pathsep)
    if any(os.access(Path(folder, _LIBRARY), os.F_OK) for folder in folders):
        llvm_library()


def run_tool(
    command: Sequence[str | Path],
    name: str,
    folder: Path | None = None,
    settings: Mapping[str, str] = {},
    text: str = "",
) -> subprocess.CompletedProcess[str]:
    """Run a tool on `text`. A user's CPATH, LINK and the like are meant for other compilers."""
    # The user's libraries still count, after ours: the C++ library may be among them.
    libraries = filter(None, [str(folder_of("llvm") / "lib"), os.environ.get(_SEARCH_PATH)])
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env={_SEARCH_PATH: os.pathsep.join(libraries), **settings},
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise BuildError(f"cannot start {name}: {error.strerror}", str(command[0])) from None


def require_success(finished: subprocess.CompletedProcess[str], name: str) -> None:
    if not (status := finished.returncode):
        return
    said = finished.stderr.partition("PLEASE submit")[0].strip()
    ending = f"status {status}" if status > 0 else signal.strsignal(-status)
    if status == -signal.SIGXFSZ:
        said = "a file grew past the limit on file size: raise it with ulimit -f"
    elif status == -signal.SIGKILL:
        said = "it was killed, perhaps for want of memory"
    raise BuildError(f"{name} failed: {said or ending}")
