"""The loops that visit some statements in a given order, each point of each exactly once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from mlir import ir

from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Atom, Index, IndexLike
from milliner.dialects.errors import InputError
from milliner.dialects.nest import ops


@dataclass(eq=False)
class Loop:
    """A variable that counts from zero to below `extent`, and what the plan asks of it."""

    extent: Index
    handle: ir.Value | None = None
    is_selector: bool = False  # Picks among fused statements, and is always unrolled.
    location: ir.Location | None = None  # Of the step that planned it, for warnings.
    unroll_below: int = 0
    marks: dict[str, Any] = field(default_factory=dict)
    caches: list[tuple[ops.Cache | ops.Pack, int]] = field(default_factory=list)
    guests: list[IterationSpace] = field(default_factory=list)  # Run first in each iteration.
    windows: list[Window] = field(default_factory=list)  # For what the guests write.
    is_pinned: bool = False  # Guests depend on it, so no step may change it.

    @property
    def index(self) -> Index:
        return Index.variable(self)

    def conditions(self) -> list[Index]:
        return [self.index, self.extent - 1 - self.index]


@dataclass(frozen=True)
class Statement:
    """Logic that runs at `indices`, for all values of `loops` that meet `conditions`."""

    loops: tuple[Loop, ...]
    indices: tuple[Index, ...]
    conditions: tuple[Index, ...] = ()
    nest: ops.Nest | None = None

    def substitute(self, values: Mapping[Loop, IndexLike]) -> Statement:
        return replace(
            self,
            indices=tuple(index.substitute(values) for index in self.indices),
            conditions=tuple(condition.substitute(values) for condition in self.conditions),
        )

    def within(self, loop: Loop) -> Statement:
        """Inside a loop that is not its own, a statement runs in the first iteration only."""
        if loop in self.loops:
            return self
        return replace(self, loops=(*self.loops, loop), conditions=(*self.conditions, -loop.index))


@dataclass(eq=False)
class IterationSpace:
    """Statements, and the order of the loops that they share among them."""

    order: list[Loop]
    statements: list[Statement]
    # These are for a producer that runs within a loop of another space, the last of `around`.
    around: tuple[Loop, ...] = ()
    context: tuple[Index, ...] = ()  # What holds of those loops.
    lead: int = 0  # It starts so many iterations before the first.
    slides: bool = False

    def change(self, old: Loop, new: Sequence[Loop], value: Index) -> None:
        """Put the loops `new` in the place of `old`, which equals `value`."""
        if old.marks or old.caches:
            raise InputError("the loop is already part of the plan; transform it first")
        if old.is_pinned:
            raise InputError("a producer runs within the loop; transform it first")
        position = self.order.index(old)
        self.order[position : position + 1] = new
        for number, each in enumerate(self.statements):
            if old in each.loops:
                loops = (*(loop for loop in each.loops if loop is not old), *new)
                bounded = replace(
                    each, loops=loops, conditions=(*each.conditions, *old.conditions())
                )
                foreign = {loop: 0 for loop in self.order if loop not in loops}
                self.statements[number] = bounded.substitute({old: value.substitute(foreign)})


class Side(NamedTuple):
    """Of a box."""

    origin: Index
    extent: int

    def moves_with(self, loop: Loop) -> bool:
        return loop in self.origin.variables()

    def step(self, loop: Loop) -> int:
        """How far each iteration moves it, if that is forward and always the same; else 0."""
        return max(self.origin.coefficient(loop), 0) if self.origin.is_linear_in(loop) else 0


@dataclass
class Window:
    """The part of a temporary that is alive in one iteration of a loop.

    One that `slides` lasts for the whole loop, and is a ring along the axis `folded`.
    """

    buffer: ir.Value
    origin: list[Index]
    shape: list[Index]
    zeroed: bool
    slides: bool = False
    folded: int | None = None

    def entering(self, loop: Loop) -> Window:
        """What each iteration adds to a ring."""
        assert self.folded is not None
        origin, shape, axis = [*self.origin], [*self.shape], self.folded
        shape[axis] = Index(min(origin[axis].coefficient(loop), shape[axis].constant))
        origin[axis] += self.shape[axis] - shape[axis]
        return Window(self.buffer, origin, shape, zeroed=True)


@dataclass
class For:
    loop: Loop
    lower: list[Index]
    upper: list[Index]
    body: list[Tree]


@dataclass
class Guard:
    conditions: list[Index]
    body: list[Tree]


@dataclass
class Caching:
    request: ops.Cache | ops.Pack
    depth: int  # How many loops lie between here, the trigger, and the loop of the cache.
    body: list[Tree]


@dataclass
class Keeping:
    window: Window
    body: list[Tree]


@dataclass
class Clearing:
    window: Window


Tree: TypeAlias = For | Guard | Caching | Keeping | Clearing | Statement


def scan(order: Sequence[Loop], statements: Sequence[Statement], facts: Facts) -> list[Tree]:
    """Nest the loops in `order` around `statements`, with the tightest bounds that they share."""
    order = [loop for loop in order if any(loop in each.loops for each in statements)]
    if not order and len(statements) != 1:
        return [node for each in statements for node in scan(order, [each], facts)]

    decided = _shared([[c for c in s.conditions if _free_of(c, order)] for s in statements])
    if guards := [condition for condition in decided if not facts.implies(condition)]:
        facts = facts.assuming(guards)
        if not facts.allows():
            return []
    statements = [
        replace(each, conditions=tuple(c for c in each.conditions if c not in decided))
        for each in statements
    ]
    nodes: list[Tree] = _scan_first(order, statements, facts) if order else [*statements]
    return [Guard(guards, nodes)] if guards else nodes


def _scan_first(order: Sequence[Loop], statements: Sequence[Statement], facts: Facts) -> list[Tree]:
    loop, *inner = order
    statements = [each.within(loop) for each in statements]
    nodes: list[Tree] = []
    if loop.is_selector:
        for choice in range(loop.extent.constant):
            chosen = [each.substitute({loop: choice}) for each in statements]
            nodes += scan(inner, [each for each in chosen if _can_run(each, inner, facts)], facts)
    else:
        bounds = (as_bounds(loop, [*_limits(each, inner)]) for each in statements)
        starts, stops = map(_shared, zip(*bounds, strict=True))
        lower = facts.tightest([Index(0), *starts], "max")
        upper = facts.tightest([loop.extent, *stops], "min")
        if lead := max((guest.lead for guest in loop.guests), default=0):
            lower = [Index(-lead)]
            statements = [replace(x, conditions=(*x.conditions, loop.index)) for x in statements]
        inside = [loop.index - low for low in lower] + [high - loop.index - 1 for high in upper]
        facts = facts.assuming(inside)
        body = [node for x in loop.guests for node in scan(x.order, x.statements, facts)]
        body += scan(inner, statements, facts)
        for window in loop.windows:
            if not window.slides:
                body = [Keeping(window, body)]
            elif window.zeroed and window.folded is not None:
                body = [Clearing(window.entering(loop)), *body]
        nodes = [For(loop, lower, upper, body)]
        for window in (each for each in loop.windows if each.slides):
            nodes = [Keeping(window, nodes)]
    for request, depth in reversed(loop.caches):
        nodes = [Caching(request, depth, nodes)]
    return nodes


def _limits(statement: Statement, inner: Sequence[Loop]) -> Iterator[Index]:
    """Each condition, with the inner loops at the values that make it greatest."""
    for condition in statement.conditions:
        best = {loop: loop.extent - 1 if condition.coefficient(loop) > 0 else 0 for loop in inner}
        if all(map(condition.is_linear_in, inner)):
            limit = condition.substitute(best)
            yield limit // (math.gcd(*limit.terms.values()) or 1)  # So that like limits are equal.


def as_bounds(counter: Atom, conditions: Sequence[Index]) -> tuple[list[Index], list[Index]]:
    """The starts and the stops of `counter` that follow from the conditions linear in it."""
    starts, stops = [], []
    for condition in conditions:
        factor = condition.coefficient(counter) if condition.is_linear_in(counter) else 0
        rest = condition - Index.variable(counter) * factor
        if factor > 0:
            starts.append((-rest).ceil_divide(factor))
        elif factor < 0:
            stops.append(rest // -factor + 1)
    return starts, stops


def _can_run(statement: Statement, inner: Sequence[Loop], facts: Facts) -> bool:
    ranges = (c for loop in inner if loop in statement.loops for c in loop.conditions())
    return facts.assuming([*statement.conditions, *ranges]).allows()


def _shared(groups: Sequence[Sequence[Index]]) -> list[Index]:
    return [each for each in dict.fromkeys(groups[0]) if all(each in rest for rest in groups[1:])]


def _free_of(condition: Index, loops: Sequence[Loop]) -> bool:
    return not any(isinstance(atom, Loop) and atom in loops for atom in condition.variables())
