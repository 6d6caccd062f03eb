'''Rules: small functions that MLIR's greedy driver applies until none matches.

    @rule(ops.Transpose)
    def merge_transposes(op: ops.Transpose) -> Value | None:
        """Two permutations in a row are one."""

A rule gets its root (a typed view if it named a declared op, else the operation), with the
insertion point before it and its location current. It returns the values that replace the root's
results, `IN_PLACE` if it changed the IR and the root stays, or None for no match. It may move
operations, but only the driver erases: return `[]` for a root without results, or call `erase`.
'''

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from mlir import ir, rewrite

from milliner.dialects.errors import MillinerError
from milliner.dialects.kit import Op
from milliner.dialects.navigate import descendants
from milliner.dialects.program import blaming


class InPlace:
    """The type of `IN_PLACE`."""


IN_PLACE: Final = InPlace()

Replacement: TypeAlias = ir.Value | Sequence[ir.Value] | InPlace | None

# Rules that undo each other would run for ever. No sound set rewrites each op this often.
_REWRITES_PER_OP = 100
_MIN_REWRITES = 100_000

_rewriter: ContextVar[rewrite.PatternRewriter] = ContextVar("rewriter")


class RuleError(MillinerError):
    """A rule broke the contract above."""


@dataclass(frozen=True)
class Rule:
    name: str
    roots: tuple[type[Op] | str, ...]
    function: Callable[[Any], Replacement]


def rule(*roots: type[Op] | str) -> Callable[[Callable[[Any], Replacement]], Rule]:
    """Declare a rule on the ops `roots`: declared classes, or names such as `scf.for`."""
    return lambda function: Rule(function.__name__, roots, function)


def erase(operation: ir.Operation) -> None:
    """Erase an unused operation, other than the root, from within a rule."""
    if any(True for result in operation.results for _ in result.uses):
        raise RuleError(f"cannot erase '{operation.name}' while it has uses")
    _rewriter.get().erase_op(operation.operation)


def apply_rules(root: ir.Operation, rules: Iterable[Rule]) -> None:
    """Rewrite within `root`, top down, to a fixed point. Earlier rules are tried first."""
    rules = list(rules)
    run = _Run(max(_MIN_REWRITES, _REWRITES_PER_OP * len(descendants(root))))
    patterns = rewrite.RewritePatternSet()
    for position, each in enumerate(rules):
        for kind in each.roots:
            name = kind if isinstance(kind, str) else kind.NAME
            patterns.add(name, run.pattern(each, kind), benefit=len(rules) - position)
    config = rewrite.GreedyRewriteConfig()
    config.max_iterations = run.budget  # The driver meets new ops only on its next sweep.
    config.use_top_down_traversal = True
    config.enable_folding = False
    config.enable_constant_cse = False
    config.region_simplification_level = rewrite.GreedySimplifyRegionLevel.DISABLED
    rewrite.apply_patterns_and_fold_greedily(root, patterns.freeze(), config)
    if run.error:
        raise run.error


class _Run:
    """Keeps exceptions out of MLIR's frames: after the first, nothing matches."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.error: BaseException | None = None

    def pattern(self, each: Rule, kind: type[Op] | str) -> Callable[..., bool]:
        def failed(operation: ir.Operation, rewriter: rewrite.PatternRewriter) -> bool:
            if self.error:
                return True
            token = _rewriter.set(rewriter)
            try:
                return not self._apply(each, kind, operation.operation, rewriter)
            except BaseException as error:
                self.error = error
                return True
            finally:
                _rewriter.reset(token)

        return failed

    def _apply(
        self,
        each: Rule,
        kind: type[Op] | str,
        operation: ir.Operation,
        rewriter: rewrite.PatternRewriter,
    ) -> bool:
        with ir.InsertionPoint(operation), operation.location, blaming(operation):
            replacement = each.function(
                operation if isinstance(kind, str) else kind.match(operation)
            )
            if replacement is None:
                return False
            self.budget -= 1
            if self.budget == 0:
                raise RuleError(f"the rules never settle; '{each.name}' keeps firing")
            if not isinstance(replacement, InPlace):
                rewriter.replace_op(operation, _checked(each, operation, replacement))
        return True


def _checked(each: Rule, operation: ir.Operation, replacement: Any) -> list[ir.Value]:
    values = [replacement] if isinstance(replacement, ir.Value) else replacement
    if not isinstance(values, Sequence) or not all(isinstance(v, ir.Value) for v in values):
        raise RuleError(f"rule '{each.name}' returned {replacement!r}, not values")
    results = list(operation.results)
    if [value.type for value in values] != [result.type for result in results]:
        found = ", ".join(str(value.type) for value in values)
        wanted = ", ".join(str(result.type) for result in results)
        raise RuleError(f"rule '{each.name}' replaced ({wanted}) with ({found})")
    if any(value in results for value in values):
        raise RuleError(f"rule '{each.name}' replaced an op with its own result")
    return list(values)
