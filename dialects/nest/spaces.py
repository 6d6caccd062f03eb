"""The one interpreter of a `nest.schedule`: each step changes variables in an iteration space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mlir import ir

from milliner.dialects.analysis.facts import Facts, equal
from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError
from milliner.dialects.kit import view
from milliner.dialects.navigate import operations
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.loop_tree import Caching, IterationSpace, Loop, Statement, Tree, scan
from milliner.dialects.nest.scf import guard_of
from milliner.dialects.nest.windows import Placement, windows_in
from milliner.dialects.program import blaming

_MAX_UNROLLED_SELECTOR = 64  # A selector that was fused with a longer loop stays a loop.


@dataclass(frozen=True)
class Longest:
    """The atom for the extent of fused loops whose sizes are known only at run time."""

    extents: tuple[Index, ...]


@dataclass
class Spaces:
    """The state of a schedule after all its steps. Spaces that were never fused run in turn."""

    spaces: dict[ir.Value, IterationSpace] = field(default_factory=dict)
    loops: dict[ir.Value, Loop] = field(default_factory=dict)
    packs: list[ops.Pack] = field(default_factory=list)
    hosts: dict[Loop, ops.ComputeAt] = field(default_factory=dict)
    # From the space of a nest to the largest one around it whose order is accepted.
    accepted: dict[ir.Value, ir.Value] = field(default_factory=dict)

    @staticmethod
    def of(schedule: ops.Schedule) -> Spaces:
        state = Spaces()
        for operation in operations(schedule.body):
            if isinstance(step := view(operation), ops.Step):
                with blaming(operation):
                    state.apply(step)
        return state

    def loop_tree(self, facts: Facts) -> list[Tree]:
        for loop, step in self.hosts.items():
            with blaming(step.operation):
                loop.windows = list(windows_in(*self.find(step.loop)))
        roots = (space for space in self.spaces.values() if not space.around)
        nodes = [node for each in roots for node in scan(each.order, each.statements, facts)]
        for pack in reversed(self.packs):
            nodes = [Caching(pack, 0, nodes)]
        return nodes

    def apply(self, step: ops.Step) -> None:
        match step:
            case ops.Nest():
                extents = zip(step.loops, step.extents, strict=True)
                loops = [self._new(handle, Index.of(extent)) for handle, extent in extents]
                point = dict(zip(step.body.arguments, (loop.index for loop in loops), strict=True))
                # As limits of the loops, the logic's own conditions need no masks.
                guard = tuple(condition.substitute(point) for condition in guard_of(step))
                statement = Statement(tuple(loops), tuple(point.values()), guard, step)
                self.spaces[step.space] = IterationSpace(loops, [statement])
            case ops.Split():
                space, old = self.find(step.loop)
                size = min(step.by, old.extent.constant) if old.extent.is_constant else step.by
                outer = self._new(step.outer, old.extent.ceil_divide(step.by), old.is_selector)
                inner = self._new(step.inner, Index(size), old.is_selector)
                space.change(old, [outer, inner], outer.index * step.by + inner.index)
            case ops.Pad():
                space, old = self.find(step.loop)
                padded = self._new(step.padded, old.extent + step.by, old.is_selector)
                space.change(old, [padded], padded.index - step.by)
            case ops.Skew():
                space, (old, reference) = self._find_all([step.loop, step.reference])
                skewed = self._new(step.skewed, old.extent + reference.extent - 1, old.is_selector)
                space.change(old, [skewed], skewed.index - reference.index)
                skewed.unroll_below = reference.unroll_below = step.unroll_below
            case ops.Order():
                space, loops = self._find_all(step.loops)
                if len(set(loops)) != len(loops) or len(loops) != len(space.order):
                    raise InputError(f"must name each of the {len(space.order)} loops once")
                if any(x.is_pinned and x is not y for x, y in zip(space.order, loops, strict=True)):
                    raise InputError("a producer runs within these loops; reorder them first")
                space.order = loops
            case ops.ComputeAt():
                if step.space not in self.spaces:
                    raise InputError("the space must be a current one; it has been fused")
                space, loop = self.find(step.loop)
                Placement.of(self.spaces[step.space], space, loop, step.slides).commit()
                self.hosts[loop] = step
            case ops.Fuse():
                self._fuse(step)
            case ops.Accept():
                if step.space not in self.spaces:
                    raise InputError("the space must be a current one; it has been fused")
                nests = (each.nest for each in self.spaces[step.space].statements if each.nest)
                self.accepted |= dict.fromkeys((nest.space for nest in nests), step.space)
            case _:
                self._plan(step)

    def _fuse(self, step: ops.Fuse) -> None:
        if any(handle not in self.spaces for handle in step.spaces):
            raise InputError("a space can be fused only once")
        parts = [self.spaces[handle] for handle in step.spaces]
        if any(part.around or any(x.guests for x in part.order) for part in parts):
            raise InputError("spaces must be fused before producers are placed")
        if any(len(part.order) < step.depth for part in parts):
            raise InputError(f"each space needs at least {step.depth} loops")
        merged = []
        for position, handle in enumerate(step.loops):
            olds = [part.order[position] for part in parts]
            extent = _longest([old.extent for old in olds])
            merged.append(self._new(handle, extent, any(old.is_selector for old in olds)))
            for part, old in zip(parts, olds, strict=True):
                part.statements = [each.within(old) for each in part.statements]
                part.change(old, merged[-1:], merged[-1].index)
        selector = self._new(step.selector, Index(len(parts)), is_selector=True)
        fused = IterationSpace([*merged, selector], [])
        for choice, part in enumerate(parts):
            fused.order += part.order[step.depth :]
            for each in part.statements:
                conditions = (*each.conditions, *equal(selector.index, choice))
                fused.statements.append(
                    replace(each, loops=(*each.loops, selector), conditions=conditions)
                )
        # The fused space runs where its first part would have.
        kept = ((h, space) for h, space in self.spaces.items() if space not in parts[1:])
        self.spaces = dict((step.space, fused) if s is parts[0] else (h, s) for h, s in kept)

    def _plan(self, step: ops.Step) -> None:
        match step:
            case ops.Unroll() | ops.Vectorize() | ops.FetchAhead() | ops.Independent():
                _mark(self.find(step.loop)[1], step, step.NAME)
            case ops.Parallel():
                space, loops = self._find_all(step.loops)
                start = space.order.index(loops[0])
                if space.order[start : start + len(loops)] != loops:
                    raise InputError("the loops must be adjacent, and in the schedule's order")
                real = [loop for loop in loops if not loop.is_selector]
                for loop in real[:1]:
                    _mark(loop, step, marks.PARALLEL, marks.Sharing(step.dynamic, step.max_threads))
                for loop in real[1:]:
                    _mark(loop, step, marks.COLLAPSE)
            case ops.Cache():
                space, (loop, trigger) = self._find_all([step.loop, step.trigger or step.loop])
                first, last = space.order.index(trigger), space.order.index(loop)
                if first > last:
                    raise InputError("the trigger must not be inside the loop of the cache")
                trigger.caches.append(
                    (step, sum(not at.is_selector for at in space.order[first:last]))
                )
            case ops.Pack():
                self.packs.append(step)

    def _new(self, handle: ir.Value, extent: Index, is_selector: bool = False) -> Loop:
        small = extent.is_constant and extent.constant <= _MAX_UNROLLED_SELECTOR
        self.loops[handle] = Loop(extent, handle, is_selector and small)
        return self.loops[handle]

    def find(self, handle: ir.Value) -> tuple[IterationSpace, Loop]:
        space, (loop,) = self._find_all([handle])
        return space, loop

    def _find_all(self, handles: Sequence[ir.Value]) -> tuple[IterationSpace, list[Loop]]:
        loops = [self.loops[handle] for handle in handles if handle in self.loops]
        for space in self.spaces.values():
            if len(loops) == len(handles) and all(loop in space.order for loop in loops):
                return space, loops
        raise InputError(
            "the loops must be current ones of one space; an earlier step replaced one"
        )


def build_loop_tree(schedule: ops.Schedule) -> list[Tree]:
    """The loops that a schedule asks for."""
    return Spaces.of(schedule).loop_tree(Facts())


def _mark(loop: Loop, step: ops.Step, mark: str, value: marks.Sharing | None = None) -> None:
    loop.marks[mark] = value or ir.UnitAttr.get()
    loop.location = step.operation.location


def _longest(extents: Sequence[Index]) -> Index:
    kept = Facts().tightest(extents, "max")
    return kept[0] if len(kept) == 1 else Index.variable(Longest(tuple(kept)))
