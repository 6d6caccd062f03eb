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

from milliner.dialects.llvm_tools import prefer_own_llvm as _prefer_own_llvm

if TYPE_CHECKING:
    from milliner.api import *  # noqa: F403

_prefer_own_llvm()


@cache
def _origins() -> dict[str, tuple[str, str]]:
    """The module, and the name there, of everything that `api.py` imports."""
    statements = ast.parse(Path(__file__).with_name("api.py").read_text(encoding="utf-8")).body
    return {
        alias.asname or alias.name: (statement.module, alias.name)
        for statement in statements
        if isinstance(statement, ast.ImportFrom) and statement.module not in (None, __name__)
        for alias in statement.names
        if statement.module
    }


def __getattr__(name: str) -> Any:
    if origin := _origins().get(name):
        globals()[name] = getattr(import_module(origin[0]), origin[1])
        return globals()[name]
    if name.isidentifier() and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    api = import_module(f"{__name__}.api")
    if name == "__all__" or name in api.__all__:
        return getattr(api, name)
    raise AttributeError(f"module 'milliner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_origins())
