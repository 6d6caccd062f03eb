"""A producer within a loop of its consumer: what it computes there, and what is kept of that.

Its loops shrink to the box that one iteration reads, which is one more change of variables. If it
slides, they cover only what is new in each iteration, and the loop starts early to fill the window.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mlir import ir

from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.errors import InputError
from milliner.dialects.navigate import ancestors, defined_within
from milliner.dialects.nest.accesses import Access, axis_size, buffer_name
from milliner.dialects.nest.clamps import cases
from milliner.dialects.nest.loop_tree import IterationSpace, Loop, Side, Statement, Window
from milliner.dialects.nest.producers import Producer, outside_accesses


class _Use(NamedTuple):
    """An access beneath a loop. `guest` is the producer in that loop to which it belongs."""

    access: Access
    point: dict[Atom, Index]
    facts: Facts
    guest: IterationSpace | None


@dataclass
class Placement:
    """`sides` has, for each of the producer's loops, the part that one iteration runs, or None."""

    guest: IterationSpace
    host: IterationSpace
    loop: Loop
    sides: list[Side | None]
    lead: int
    slides: bool

    @staticmethod
    def of(guest: IterationSpace, host: IterationSpace, loop: Loop, slides: bool) -> Placement:
        """Changes nothing, and raises `InputError` if the result would not be the same."""
        nest = guest.statements[0].nest
        if not nest or [x.handle for x in guest.order] != list(nest.loops) or guest.around:
            raise InputError("the producer must be one nest, placed once and before its own steps")
        if loop.is_selector or guest is host or any(each.guests for each in guest.order):
            raise InputError("a producer goes in a loop of a later nest, and not in a fusing index")
        source = Producer.of(nest)
        uses = _uses(host, loop, source.buffers)
        _require_beneath(source.later, uses)
        if not (reads := [each for each in uses if not each.access.writes]):
            raise InputError("nothing within that loop reads what the producer writes")
        is_outer, sides = _outer_to(host, loop, nest.operation.parent), list[Side | None]()
        for position in range(len(nest.loops)):
            places = source.along(position) or {}
            needed = [(use, *places[use.access.root]) for use in reads if places]
            sides.append(_hull(needed, is_outer))
        lead = max(use.guest.lead if use.guest else 0 for use in reads)
        placement = Placement(guest, host, loop, sides, lead, slides)
        if slides:
            placement._keep_what_is_new(source)
        return placement

    def _keep_what_is_new(self, source: Producer) -> None:
        if source.earlier or any(each.writes for each in source.later):
            raise InputError("an array that two nests write cannot slide; use compute_at")
        moving = [(n, x) for n, x in enumerate(self.sides) if x and x.moves_with(self.loop)]
        if len(moving) != 1 or not (step := moving[0][1].step(self.loop)):
            raise InputError(
                "for a producer to slide, each iteration must read a window that is the same "
                "distance further along one of its loops; use compute_at"
            )
        position, side = moving[0]
        if (old := side.extent - step) > 0:
            self.sides[position] = Side(side.origin + old, step)
            self.lead += math.ceil(old / step)

    def commit(self) -> None:
        guest, loop, outer = self.guest, self.loop, _loops_to(self.host, self.loop)
        (statement,) = guest.statements
        for own, side in zip(guest.order, self.sides, strict=True):
            if side:
                bounded = replace(statement, conditions=(*statement.conditions, *own.conditions()))
                statement = bounded.substitute({own: side.origin + own.index})
                own.extent = Index(side.extent)
        started = loop.index + self.lead
        guest.statements = [replace(statement, conditions=(*statement.conditions, started))]
        ranges = (c for each in outer for c in each.conditions() if c != loop.index)
        guest.context = (*self.host.context, *ranges, started)
        guest.around = (*self.host.around, *outer)
        guest.lead, guest.slides = self.lead, self.slides
        for each in self.host.order[: self.host.order.index(loop) + 1]:
            each.is_pinned = True
        loop.guests.insert(0, guest)


def windows_in(host: IterationSpace, loop: Loop) -> Iterator[Window]:
    """What stands in for each temporary that the producers in a loop write."""
    seen: set[ir.Value] = set()
    for guest in loop.guests:
        assert guest.statements[0].nest
        source = Producer.of(guest.statements[0].nest)
        is_outer = _outer_to(host, loop, source.nest.operation.parent)
        for buffer in (each for each in source.buffers if each not in seen):
            seen.add(buffer)
            uses = _uses(host, loop, [buffer])
            _require_beneath([x for x in source.earlier if x.root == buffer], [])
            _require_placed([x.access for x in uses if x.access.writes], loop)
            axes = range(buffer.type.rank)
            sides = [_hull([(use, axis, 0) for use in uses], is_outer) for axis in axes]
            yield _window(buffer, sides, loop if guest.slides else None, not source.fills(buffer))


def _window(
    buffer: ir.Value, sides: Sequence[Side | None], sliding: Loop | None, zeroed: bool
) -> Window:
    origin, shape, folded = [], [], None
    for axis, side in enumerate(sides):
        size = axis_size(buffer, axis)
        if side and size.is_constant and side.extent >= size.constant:
            side = None
        if side and sliding and side.moves_with(sliding):
            if folded is None and side.step(sliding):
                folded = axis
            else:
                side = None
        origin.append(side.origin if side else Index())
        shape.append(Index(side.extent) if side else size)
    return Window(buffer, origin, shape, zeroed, sliding is not None, folded)


def _require_beneath(needed: Iterable[Access], uses: Sequence[_Use]) -> None:
    for access in needed:
        if not any(access.operation == use.access.operation for use in uses):
            raise InputError(
                f"{access.describe()} is not within that loop; place its nest there too, or "
                "compute this one further out"
            )


def _require_placed(writes: Iterable[Access], loop: Loop) -> None:
    nests = [each.nest.operation for x in loop.guests for each in x.statements if each.nest]
    for write in writes:
        if not any(each in nests for each in ancestors(write.operation)):
            name = buffer_name(write.root)
            raise InputError(f"every nest that writes {name} must be computed at the same loop")


def _loops_to(host: IterationSpace, loop: Loop) -> list[Loop]:
    """The loops that have one value throughout an iteration of `loop`."""
    inside = [each for each in host.statements if loop in each.loops]
    prefix = host.order[: host.order.index(loop) + 1]
    return [x for x in prefix if not x.is_selector and all(x in each.loops for each in inside)]


def _outer_to(host: IterationSpace, loop: Loop, schedule: ir.Operation) -> Callable[[Atom], bool]:
    outer = {*host.around, *_loops_to(host, loop)}
    return lambda atom: (
        not defined_within(atom, schedule) if isinstance(atom, ir.Value) else atom in outer
    )


def _uses(host: IterationSpace, loop: Loop, buffers: Sequence[ir.Value]) -> list[_Use]:
    beneath: list[tuple[Statement, IterationSpace, IterationSpace | None]]
    beneath = [(each, host, None) for each in host.statements if loop in each.loops]
    for inner in host.order[host.order.index(loop) :]:
        if all(loop in each.loops for each in host.statements if inner in each.loops):
            for guest in inner.guests:
                top = guest if inner is loop else None
                beneath += [
                    (x, space, top) for space in _with_guests(guest) for x in space.statements
                ]
    found = []
    for statement, space, top in beneath:
        assert statement.nest
        point = dict(zip(statement.nest.body.arguments, statement.indices, strict=True))
        ranges = (condition for each in statement.loops for condition in each.conditions())
        known = Facts([*space.context, *statement.conditions, *ranges])
        facts: dict[ir.Block, Facts] = {}
        for access in (x for x in outside_accesses(statement.nest) if x.root in buffers):
            if (block := access.operation.block) not in facts:
                facts[block] = known.assuming(x.substitute(point) for x in access.facts.conditions)
            found.append(_Use(access, point, facts[block], top))
    return found


def _with_guests(space: IterationSpace) -> Iterator[IterationSpace]:
    yield space
    for guest in (guest for loop in space.order for guest in loop.guests):
        yield from _with_guests(guest)


def _hull(needed: Iterable[tuple[_Use, int, int]], is_outer: Callable[[Atom], bool]) -> Side | None:
    """Around the subscripts on some axes, less some offsets, if outer loops move them together."""
    reached = {
        (at.substitute(use.point), use.facts, tuple(x.substitute(use.point) for x in given)): None
        for use, axis, offset in needed
        for at, given in cases(use.access.subscripts[axis] - offset)
    }
    starts = (
        at.substitute({x: 0 for x in at.variables() if not is_outer(x)}) for at, *_ in reached
    )
    found = []
    for base in dict.fromkeys(start - start.constant for start in starts):
        if any(isinstance(atom, Loop) for atom in base.variables()):
            lows, highs = zip(
                *(f.assuming(c).range(at - base) for at, f, c in reached), strict=True
            )
            low, high = min(lows), max(highs)
            if low > high:  # None of them is ever reached.
                low = high = 0
            if math.isfinite(high - low):
                found.append(Side(base + int(low), int(high - low) + 1))
    return min(found, key=lambda side: side.extent, default=None)
