'''Rules: small functions that MLIR's greedy driver applies until none matches.

    @rule(ops.Transpose)
    def merge_transposes(op: ops.Transpose) -> Value | None:
        """Two permutations in a row are one."""

A rule gets its root (a typed view if it named a declared op, else the operation), with the
insertion point before it and its location current. It returns the values that replace the root's
results, `IN_PLACE` if it changed the IR and the root stays, or None for no match. It may move
operations, but only the driver erases: return `[]` for a root without results, or call `erase`.
A rule on es ops that asks what only the call can tell, such as `n < 5` of an open size, declines.

Rules on graphs are easier to write on tensors: see `scope.py` and `patterns.py`.
'''

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final, TypeAlias

from mlir import ir, rewrite

from milliner.dialects.context import setting
from milliner.dialects.es.composites import composite_name, no_op_message
from milliner.dialects.es.liveness import is_used
from milliner.dialects.kit import OPS, Op
from milliner.dialects.locations import describe
from milliner.dialects.navigate import descendants
from milliner.dialects.program import blaming
from milliner.dialects.size import UndecidedError
from milliner.lowering.framework import guards
from milliner.lowering.framework.graphs import erase_dead_sources, sources_of
from milliner.lowering.framework.guards import RuleError
from milliner.lowering.framework.scope import op_of, with_node


class InPlace:
    """The type of `IN_PLACE`."""


IN_PLACE: Final = InPlace()

Replacement: TypeAlias = ir.Value | Sequence[ir.Value] | InPlace | None
Filter: TypeAlias = Callable[[ir.Operation], object]

# Rules that undo each other would run for ever. No sound set rewrites each op this often.
_REWRITES_PER_OP = 100
_MIN_REWRITES = 1_000
_REWRITES_TO_LOWER = 5_000_000  # A few ops of a schedule unroll into thousands.
_SWEEPS_PER_OP = 4  # The driver meets a new op on its next sweep, so a chain takes one a link.
_SUSPECTS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """What `rule` and `pattern` make of a function."""

    function: Callable[..., Any]  # As it was written.
    roots: tuple[str, ...] | Filter
    apply: Callable[[ir.Operation], Any]
    on_tensors: bool = False

    def __post_init__(self) -> None:
        if self.is_built_in:
            BUILT_IN_RULES.append(self)

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def is_built_in(self) -> bool:
        return guards.is_built_in(self.function)

    @cached_property
    def is_for_graphs(self) -> bool:
        return not callable(self.roots) and all(name.startswith("es.") for name in self.roots)

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"


BUILT_IN_RULES: list[Rule] = []


def rule(*roots: Callable[..., Any] | str) -> Callable[[Callable[[Any], Any]], Rule]:
    """Declare a rule on the ops `roots`.

    | Roots                                 | The rule gets           | and returns |
    | ES functions, such as `es.Relu`       | a `Node`                | a tensor    |
    | op classes                            | a typed view            | MLIR values |
    | names such as "scf.for", or one test  | an `mlir.ir.Operation`  | MLIR values |
    """

    def declare(function: Callable[[Any], Any]) -> Rule:
        guards.require_function(function, "@rule(es.Relu)")
        if roots and all(map(op_of, roots)):
            names = tuple(dict.fromkeys(cls.NAME for cls in map(op_of, roots) if cls))
            return Rule(function, names, with_node(function, roots), on_tensors=True)
        classes = {x.NAME: x for x in roots if isinstance(x, type) and issubclass(x, Op)}
        others = [root for root in roots if isinstance(root, str)]
        if roots and len(classes) + len(others) == len(roots):

            def apply(operation: ir.Operation) -> Any:
                cls = classes.get(operation.name)
                return function(cls.match(operation) if cls else operation)

            return Rule(function, (*classes, *others), apply)
        if name := next(filter(None, map(composite_name, roots)), None):
            raise guards.misuse(no_op_message(name))
        if len(roots) == 1 and callable(roots[0]):
            return Rule(function, roots[0], function)
        raise guards.misuse("@rule takes ES functions, or names of ops, or one test of an op")

    return declare


def erase(operation: ir.Operation) -> None:
    """Erase an unused operation, other than the root, from within a rule."""
    if (run := _run.get(None)) is None:
        raise guards.misuse("erase is for rules; a pass calls operation.erase()")
    if is_used(operation):
        raise RuleError(f"cannot erase '{operation.name}' while it has uses")
    if not run.rule.is_built_in and run.root in descendants(operation):
        raise RuleError("cannot erase the root: return what replaces its results, or []")
    run.rewriter.erase_op(operation.operation)
    operation.operation._set_invalid()


@dataclass
class Tally:
    """What the rules did, by name."""

    disabled: Collection[str] = ()
    fired: Counter[str] = field(default_factory=Counter)
    declined: Counter[str] = field(default_factory=Counter)


@contextmanager
def tallying(disabled: Collection[str]) -> Iterator[Tally]:
    """Count what the rules do in a block, and switch off those that `disabled` names."""
    with setting(_tally, tally := Tally(disabled)):
        yield tally


def apply_rules(root: ir.Operation, rules: Iterable[Rule], *, once: bool = False) -> None:
    """Rewrite within `root`, top down, to a fixed point. Earlier rules are tried first.

    With `once` there is a single sweep, and the ops that it builds are left as they are.
    """
    tally = _tally.get(None) or Tally()
    rules = [each for each in rules if each.name not in tally.disabled]
    lowers = all(each.is_built_in and not each.on_tensors for each in rules)
    present = [] if lowers else [operation.name for operation in descendants(root)]
    if lowers:
        run, sweeps = _Run(tally, _REWRITES_TO_LOWER), _REWRITES_TO_LOWER
    else:
        size = len(present)
        run = _Run(tally, _REWRITES_PER_OP * size + _MIN_REWRITES, _Cycles(root, size))
        sweeps = _SWEEPS_PER_OP * size + _MIN_REWRITES
    patterns, config = run.patterns(rules, present), rewrite.GreedyRewriteConfig()
    config.max_iterations = 1 if once else sweeps
    if once:
        config.strictness = rewrite.GreedyRewriteStrictness.EXISTING_OPS
    config.use_top_down_traversal = True
    config.enable_folding = False
    config.enable_constant_cse = False
    config.region_simplification_level = rewrite.GreedySimplifyRegionLevel.DISABLED
    try:
        with setting(_run, run):
            rewrite.apply_patterns_and_fold_greedily(root, patterns, config)
    except RuntimeError:  # Its way to say that the last sweep changed something.
        if not once:
            run.error = run.error or run.unsettled()
    if run.error:
        raise run.error


def walk_rules(root: ir.Operation, rules: Iterable[Rule]) -> None:
    """Try built-in rules that change nothing after their root on each op once, inner ops first.

    It leaves dead ops. The greedy driver would look through all the loops around each rewrite.
    """
    tally = _tally.get(None) or Tally()
    with setting(_run, run := _Run(tally, _REWRITES_TO_LOWER)):
        enabled = [each for each in rules if each.name not in tally.disabled]
        rewrite.walk_and_apply_patterns(root, run.patterns(enabled, ()))
    if run.error:
        raise run.error


def _by_root(rules: Sequence[Rule], present: Iterable[str]) -> dict[str, list[Rule]]:
    table: dict[str, list[Rule]] = {}
    for each in rules:
        for name in dict.fromkeys([*present, *OPS]) if callable(each.roots) else each.roots:
            if not each.is_built_in:
                guards.require_op_name(name, each.function)
            table.setdefault(name, []).append(each)
    return table


class _Cycles:
    """Notices IR that comes back to an earlier state, long before a large graph reaches the cap."""

    def __init__(self, root: ir.Operation, size: int) -> None:
        self._root, self._size = root, size
        self._seen: set[int] = set()
        self._next = 2 * size + _MIN_REWRITES  # Most runs are over by then.

    def has_repeated(self, visits: int) -> bool:
        """Printing costs about as much as a sweep, so it waits for that many visits."""
        if visits < self._next:
            return False
        self._next, known = visits + self._size, len(self._seen)
        self._seen.add(hash(self._root.get_asm(print_generic_op_form=True, use_local_scope=True)))
        return len(self._seen) == known


class _Run:
    """Keeps exceptions out of MLIR's frames: after the first, nothing matches."""

    rewriter: rewrite.PatternRewriter
    root: ir.Operation
    rule: Rule

    def __init__(self, tally: Tally, rewrites: int, cycles: _Cycles | None = None) -> None:
        self.tally, self.rewrites_left, self.cycles = tally, rewrites, cycles
        self.visits = 0
        self.where = ""  # Of the latest rewrite.
        self.latest: deque[str] = deque(maxlen=_SUSPECTS)
        self.error: BaseException | None = None

    def patterns(
        self, rules: Sequence[Rule], present: Iterable[str]
    ) -> rewrite.FrozenRewritePatternSet:
        patterns = rewrite.RewritePatternSet()
        for name, candidates in _by_root(rules, present).items():
            patterns.add(name, self._pattern(candidates))
        return patterns.freeze()

    def _pattern(self, rules: Sequence[Rule]) -> Callable[..., bool]:
        def failed(operation: ir.Operation, rewriter: rewrite.PatternRewriter) -> bool:
            if self.error:
                return True
            self.root, self.rewriter = operation.operation, rewriter
            self.visits += 1
            try:
                with ir.InsertionPoint(self.root), self.root.location, blaming(self.root):
                    return not any(map(self._apply, rules))
            except BaseException as error:
                self.error = error
                return True

        return failed

    def unsettled(self) -> RuleError:
        names = ", ".join(f"'{name}'" for name in sorted(set(self.latest)))
        return RuleError(f"the rules never settle; these keep firing: {names}", self.where)

    def _apply(self, each: Rule) -> bool:
        self.rule, root, trusted = each, self.root, each.is_built_in
        watched = not trusted and not each.on_tensors
        if not trusted and guards.is_plain(root):
            return False
        with nullcontext() if trusted else guards.answerable("rule", each.function):
            if callable(each.roots) and not each.roots(root):
                return False
            with guards.lent(root, erase) if watched else nullcontext(root) as handle:
                try:
                    replacement = each.apply(handle)
                except UndecidedError:
                    if not each.is_for_graphs:
                        raise
                    replacement = None
        if replacement is None:
            self.tally.declined[each.name] += 1
            return False
        self.tally.fired[each.name] += 1
        self.latest.append(each.name)
        self.rewrites_left -= 1
        if self.cycles:
            self.where = describe(root.location)
        if self.rewrites_left < 0 or (self.cycles and self.cycles.has_repeated(self.visits)):
            raise self.unsettled()
        function = guards.function_around(root) if watched else None
        values = []
        if not isinstance(replacement, InPlace):
            values = guards.checked_replacement(each.name, root, replacement, function)
            sources = sources_of(root) if each.is_for_graphs else []
            self.rewriter.replace_op(root, values)
            erase_dead_sources(sources, self.rewriter.erase_op)
        if function:
            guards.require_valid(function, values, f"rule '{each.name}'")
        return True


_run: ContextVar[_Run] = ContextVar("run")
_tally: ContextVar[Tally] = ContextVar("tally")
