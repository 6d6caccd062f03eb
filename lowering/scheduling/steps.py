"""Shorthand for writing a schedule's steps. None stands for a loop that a nest does not have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from mlir import ir

from milliner.dialects.machine import Machine
from milliner.dialects.nest import ops
from milliner.lowering.scheduling.choices import Choices
from milliner.lowering.scheduling.model.access_model import Logic

Loop: TypeAlias = ir.Value | None

WORTH_THREADS = 20_000  # Below so many cycles, waking the pool costs more than it saves.
_TASK = 8_000
_ENOUGH_TASKS = 16
_SLOW_TO_PROVE = 8  # Stores, each pair of which would take a proof.


class Space(NamedTuple):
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

    @property
    def tasks(self) -> int:
        """So many pieces of work keep the threads busy."""
        return 1 if self.threads == 1 else max(_ENOUGH_TASKS, self.threads or 0)

    def is_worth_threads(self, cycles: float) -> bool:
        least = _TASK if self.is_pool_awake else WORTH_THREADS
        return self.threads != 1 and self.choices.flag("parallel", cycles >= least)

    def share(self, loops: Sequence[Loop], cycles: float) -> None:
        """Give `loops` to the threads, if there is enough work in all."""
        if present(*loops) and self.is_worth_threads(cycles):
            ops.Parallel(present(*loops), dynamic=True)

    def cut_tasks(self, levels: Sequence[Level], cycles: float) -> tuple[list[ir.Value], int]:
        """Cut the first loop whose body is less than a task. `cycles` is the innermost's body.

        Returns the loops, and how many of the first go to threads.
        """
        loops = [level.loop for level in levels]
        if not self.is_worth_threads(cycles * math.prod(level.trips for level in levels)):
            return loops, 0
        for place, (loop, trips, unit) in enumerate(levels):
            body = cycles * math.prod(level.trips for level in levels[place + 1 :])
            if body < _TASK or unit > 1:
                step = self.choices.size("task", math.ceil(_TASK / max(body, 1)), trips)
                loops[place : place + 1] = present(*split(loop, step * unit))
                return loops, place + 1
        return loops, len(loops)


def present(*loops: Loop) -> list[ir.Value]:
    return [loop for loop in loops if loop is not None]


def loop_of(logic: Logic, position: int | None) -> Loop:
    return None if position is None else logic.nest.loops[position]


def split(loop: Loop, *sizes: int) -> list[Loop]:
    """Cut a loop into tiles of each size in turn, largest first."""
    loops = [loop]
    for size in sizes:
        cut = None if loop is None else ops.Split(loops.pop(), size)
        loops += [cut.outer, cut.inner] if cut else [None]
    return loops


def order(logic: Logic, *loops: Loop) -> Space:
    """Put the loops in order, within the pinned ones."""
    if every := present(*(logic.nest.loops[each] for each in logic.freedom.pinned), *loops):
        ops.Order(every)
    return Space(logic.nest.space, present(*loops))


def fuse(parts: Sequence[Space], depth: int) -> Space:
    if len(parts) == 1:
        return Space(parts[0].handle, parts[0].loops[:depth])
    made = ops.Fuse([part.handle for part in parts], depth)
    return Space(made.space, list(made.loops))


def unroll(*loops: Loop) -> None:
    for loop in present(*loops):
        ops.Unroll(loop)


def vectorize(logic: Logic, position: int | None, loop: Loop) -> None:
    """Put vectors along `loop`, which is part of the nest's loop at `position`."""
    if position is not None and loop is not None and logic.varying[position].fits_lanes:
        ops.Vectorize(loop)
        if position < logic.asserted:
            vouch_for(logic, loop)


def vouch_for(logic: Logic, *loops: ir.Value) -> None:
    """Mark free loops as such, where later passes could not prove it, or not quickly."""
    is_hard = len(logic.writes) > _SLOW_TO_PROVE or not all(s.is_regular for s in logic.writes)
    for loop in loops if is_hard and logic.asserted else ():
        ops.Independent(loop)
