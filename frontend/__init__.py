"""Milliner compiles tensor graphs and scheduled loop nests to stand-alone C libraries.

Every import of the compiler runs this file, and `load` needs none of the compiler. So `api.py` is
read and not run, and each public name brings in only its own module, on first use.
"""

import ast
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milliner.dialects.llvm_library import prefer_own_llvm as _prefer_own_llvm

if TYPE_CHECKING:
    from milliner.api import *  # noqa: F403
    from milliner.api import __version__ as __version__

_prefer_own_llvm()


@cache
def _origins() -> dict[str, str]:
    """The module of each name that `api.py` imports."""
    statements = ast.parse(Path(__file__).with_name("api.py").read_text(encoding="utf-8")).body
    imports = (each for each in statements if isinstance(each, ast.ImportFrom))
    return {alias.name: str(each.module) for each in imports for alias in each.names}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if origin := _origins().get(name):
        globals()[name] = getattr(import_module(origin), name)
        return globals()[name]
    if name.isidentifier() and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module 'milliner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_origins())
