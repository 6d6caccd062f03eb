"""Named passes, and the registry of the built-in ones. A plugin's passes live in its pipeline."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from mlir import ir

from milliner import lowering
from milliner.dialects.es.inference import infer_shapes
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.lowering.framework import guards
from milliner.lowering.framework.graphs import open_graphs
from milliner.lowering.framework.rules import BUILT_IN_RULES, Rule, apply_rules


@dataclass(frozen=True, eq=False, repr=False)
class Pass:
    """What `module_pass` and `rule_pass` make."""

    name: str
    summary: str
    run: Callable[..., None]  # Takes the module, and the pass's options by keyword.
    is_built_in: bool
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w.-]*", self.name):
            raise guards.misuse(f"name a pass like 'my-fusions', not {self.name!r}")
        if self.is_built_in and _BUILT_IN.setdefault(self.name, self) is not self:
            raise ValueError(f"there is already a pass named '{self.name}'")

    def __repr__(self) -> str:
        return f"<Pass {self.name}>"


_BUILT_IN: dict[str, Pass] = {}


def module_pass(name: str) -> Callable[[Callable[..., None]], Pass]:
    """Declare a function of the module as a pass. Its docstring's first line is the summary.

    Its other parameters are its options, and each needs a default: a bool, int, float or str.
    """
    if not isinstance(name, str):
        raise guards.misuse('name the pass, as in @module_pass("my-pass")')

    def declare(run: Callable[..., None]) -> Pass:
        guards.require_function(run, '@module_pass("my-pass")')
        summary = (inspect.getdoc(run) or "").partition("\n")[0]
        return Pass(name, summary, run, guards.is_built_in(run))

    return declare


def rule_pass(
    name: str, summary: str, *rules: Rule, once: bool = False, is_built_in: bool = True
) -> Pass:
    """As `milliner.rewrite.rule_pass`. A built-in pass is known to every pipeline by its name."""
    if not isinstance(summary, str) or not rules or not all(isinstance(x, Rule) for x in rules):
        raise guards.misuse("rule_pass takes a name, a summary and at least one rule")

    def run(module: ir.Operation) -> None:
        if all(each.is_for_graphs for each in rules):
            rewrite_graphs(module, rules, once=once)
        else:
            apply_rules(module, rules, once=once)

    return Pass(name, summary, run, is_built_in, rules)


def rewrite_graphs(module: ir.Operation, rules: Iterable[Rule], *, once: bool = False) -> None:
    """Apply `rules` to each graph that is not yet fused."""
    rules = list(rules)
    are_users = not any(each.is_built_in for each in rules)  # Only theirs can do without shapes.
    for function in open_graphs(module, unshaped_too=are_users):
        if are_users:
            infer_shapes(function)
        apply_rules(function, rules, once=once)
        erase_dead_ops(function)
        if are_users:
            infer_shapes(function)


def built_in_pass(name: str) -> Pass | None:
    """Importing every level is slow, so this stops at the first that has the pass."""
    for level in _levels():
        if name in _BUILT_IN:
            break
        if (level == "upstream") == name.startswith("upstream-"):  # Few programs need that one.
            _import_level(level)
    return _BUILT_IN.get(name)


def registered_passes() -> dict[str, Pass]:
    for level in _levels():
        _import_level(level)
    return _BUILT_IN


def registered_rules() -> list[Rule]:
    registered_passes()
    return BUILT_IN_RULES


@cache
def _levels() -> list[str]:
    names = [module.name for module in pkgutil.iter_modules(lowering.__path__) if module.ispkg]
    return sorted(names, key=lambda name: name != "es")


@cache
def _import_level(name: str) -> None:
    level = import_module(f"{lowering.__name__}.{name}")
    for module in pkgutil.walk_packages(level.__path__, f"{level.__name__}."):
        import_module(module.name)
