"""The LLVM that is installed with Milliner, kept apart from any other on the system."""

import ctypes
import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

SEARCH_PATH = "LD_LIBRARY_PATH"

_LIBRARY = "libLLVM.dylib" if sys.platform == "darwin" else "libLLVM.so"


def folder_of(package: str) -> Path:
    spec = find_spec(package)
    assert spec is not None and spec.submodule_search_locations
    return Path(spec.submodule_search_locations[0])


@cache
def llvm_library() -> ctypes.CDLL:
    return ctypes.CDLL(str(folder_of("llvm") / "lib" / _LIBRARY))


def prefer_own_llvm() -> None:
    """MLIR would take a library on the search path, unless one of that name is loaded already."""
    folders = os.environ.get(SEARCH_PATH, "").split(os.pathsep)
    if any(os.access(Path(folder, _LIBRARY), os.F_OK) for folder in folders):
        llvm_library()
