"""Shorthand for writing a schedule's steps. None stands for a loop that a nest does not have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mlir import ir

from milliner.dialects.machine import Machine
from milliner.dialects.navigate import producer
from milliner.dialects.nest import ops
from milliner.lowering.scheduling.choices import Choices
from milliner.lowering.scheduling.model.access_model import NestModel, Stream

Loop: TypeAlias = ir.Value | None

_ENOUGH_TASKS = 16
_LAST_CACHE = 2**24  # Bytes, as a rule.
_SLOW_TO_PROVE = 8  # Stores, each pair of which would take a proof.


class Scheduled(NamedTuple):
    """Nests that are scheduled, with the loops that they all share, outermost first."""

    handle: ir.Value
    loops: list[ir.Value]


class Level(NamedTuple):
    loop: ir.Value
    trips: int
    unit: int = 1  # Iterations that go together, as the lanes of a vector do.


@dataclass
class Setting:
    """What a strategy knows beside the nests."""

    machine: Machine
    choices: Choices
    threads: int | None  # The most that will run, if that is known.
    is_pool_awake: bool = False
    is_open: bool = False  # A kernel of open sizes, whose call decides what is worth the threads.
    takes_steps: bool = False  # Of a decoder, whose weights come from memory at each call.

    @property
    def tasks(self) -> int:
        """So many pieces of work keep the threads busy."""
        return 1 if self.threads == 1 else max(_ENOUGH_TASKS, self.threads or 0)

    def is_worth_threads(self, cycles: float) -> bool:
        least = self.machine.costs.task if self.is_pool_awake else self.machine.costs.wake_pool
        return self.threads != 1 and self.choices.flag("parallel", self.is_open or cycles >= least)

    def share(self, loops: Sequence[Loop], cycles: float) -> None:
        """Give `loops` to the threads, if there is enough work in all."""
        if present(*loops) and self.is_worth_threads(cycles):
            ops.Parallel(present(*loops), dynamic=True)
            for loop in present(*loops) if self.is_open else ():  # No solver could prove it.
                ops.Independent(loop)

    def fetch_ahead(self, nest: NestModel, position: int | None, loop: Loop) -> None:
        """Along a vector loop that streams through memory. A graph's kernels do their own."""
        if nest.asserted or position is None or loop is None:
            return
        streams = [each for each in nest.streams if each.stride(position) in (1, 2)]
        is_far = (
            x.buffer_bytes > self.machine.near_bytes(is_aligned=not _is_callers(x)) for x in streams
        )
        if any(is_far) and self.choices.flag("prefetch", self._gains_from_prefetch(streams)):
            ops.FetchAhead(loop)

    def _gains_from_prefetch(self, streams: Sequence[Stream]) -> bool:
        machine, only_reads = self.machine, not any(each.writes for each in streams)
        # Hardware keeps up with reads alone, for as long as the last cache holds them.
        far = sum(
            x.buffer_bytes > (_LAST_CACHE if only_reads else 2 * machine.l2_bytes) for x in streams
        )
        if not machine.stalls_on_split_lines:
            return far > 0
        if far:  # Two such streams of reads already take all of the core's fill buffers.
            return far == 1 or not only_reads
        return any(_is_callers(x) and x.buffer_bytes > machine.l1_bytes for x in streams)

    def cut_tasks(self, levels: Sequence[Level], cycles: float) -> tuple[list[ir.Value], int]:
        """Cut the first loop whose body is less than a task. `cycles` is the innermost's body.

        Returns the loops, and how many of the first go to threads.
        """
        loops, task = [level.loop for level in levels], self.machine.costs.task
        if not self.is_worth_threads(cycles * math.prod(level.trips for level in levels)):
            return loops, 0
        for place, (loop, trips, unit) in enumerate(levels):
            body = cycles * math.prod(level.trips for level in levels[place + 1 :])
            if body < task or unit > 1:
                step = self.choices.size("task", math.ceil(task / max(body, 1)), trips)
                loops[place : place + 1] = present(*split(loop, step * unit))
                return loops, place + 1
        return loops, len(loops)


def present(*loops: Loop) -> list[ir.Value]:
    return [loop for loop in loops if loop is not None]


def loop_of(nest: NestModel, position: int | None) -> Loop:
    return None if position is None else nest.loops[position]


def split(loop: Loop, *sizes: int) -> list[Loop]:
    """Cut a loop into tiles of each size in turn, largest first."""
    loops = [loop]
    for size in sizes:
        cut = None if loop is None else ops.Split(loops.pop(), size)
        loops += [cut.outer, cut.inner] if cut else [None]
    return loops


def order(nest: NestModel, *loops: Loop) -> Scheduled:
    """Put the loops in order, within the pinned ones."""
    if every := present(*(nest.loops[each] for each in nest.freedom.pinned), *loops):
        ops.Order(every)
    return Scheduled(nest.nest.space, present(*loops))


def fuse(parts: Sequence[Scheduled], depth: int) -> Scheduled:
    if len(parts) == 1:
        return Scheduled(parts[0].handle, parts[0].loops[:depth])
    made = ops.Fuse([part.handle for part in parts], depth)
    return Scheduled(made.space, list(made.loops))


def unroll(*loops: Loop) -> None:
    for loop in present(*loops):
        ops.Unroll(loop)


def vectorize(nest: NestModel, position: int | None, loop: Loop) -> None:
    """Put vectors along `loop`, which is part of the nest's loop at `position`."""
    if position is not None and loop is not None and nest.varying(position).fits_lanes:
        ops.Vectorize(loop)
        if position < nest.asserted:
            vouch_for(nest, loop)


def vouch_for(nest: NestModel, *loops: ir.Value) -> None:
    """Mark free loops as such, where later passes could not prove it, or not quickly."""
    is_hard = len(nest.writes) > _SLOW_TO_PROVE or not all(s.is_affine for s in nest.writes)
    for loop in loops if is_hard and nest.asserted else ():
        ops.Independent(loop)


def _is_callers(stream: Stream) -> bool:
    """Then it may have any alignment."""
    return producer(stream.buffer, ops.Temp) is None
