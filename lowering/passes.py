"""Named passes, and the registry that pipelines and `milliner-opt` look them up in."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from mlir import ir

from milliner import lowering
from milliner.lowering.rewrite import Rule, apply_rules


@dataclass(frozen=True)
class Pass:
    name: str
    summary: str
    run: Callable[[ir.Operation], None]  # Takes the module.


_PASSES: dict[str, Pass] = {}


def module_pass(name: str) -> Callable[[Callable[[ir.Operation], None]], Pass]:
    """Declare a function of the module as a pass. Its docstring's first line is the summary."""

    def declare(run: Callable[[ir.Operation], None]) -> Pass:
        return _register(Pass(name, (inspect.getdoc(run) or "").partition("\n")[0], run))

    return declare


def rule_pass(name: str, summary: str, *rules: Rule) -> Pass:
    """Declare a pass that applies `rules` until none matches."""
    return _register(Pass(name, summary, lambda module: apply_rules(module, rules)))


def registered_passes() -> dict[str, Pass]:
    _import_built_in_passes()
    return _PASSES


def _register(declared: Pass) -> Pass:
    if declared.name in _PASSES:
        raise ValueError(f"there is already a pass named '{declared.name}'")
    _PASSES[declared.name] = declared
    return declared


@cache
def _import_built_in_passes() -> None:
    for module in pkgutil.walk_packages(lowering.__path__, f"{lowering.__name__}."):
        import_module(module.name)
