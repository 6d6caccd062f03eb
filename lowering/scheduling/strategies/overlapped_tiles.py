"""Producers within the tiles of the last nest, as in a pipeline of filters on an image.

A tile is a strip of rows, and a producer slides down it if it can. Neighbouring tiles both compute
what lies at their edges, and so need nothing from each other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.kit import view
from milliner.dialects.navigate import body, operations, producer
from milliner.dialects.nest import ops
from milliner.dialects.nest.spaces import Spaces
from milliner.dialects.nest.windows import Placement, windows_in
from milliner.lowering.scheduling.model.access_model import NOMINAL, NestModel
from milliner.lowering.scheduling.steps import (
    Loop,
    Setting,
    loop_of,
    order,
    present,
    split,
    unroll,
    vectorize,
)
from milliner.lowering.scheduling.strategies.sweep import in_order, vector_loop

_TRIAL_ROWS, _TRIAL_COLUMNS = 64, 512
_WIDEST = 2**14
_FEWEST_ROWS = 32  # In a strip that has neighbours, or too much is computed twice.
_SHORT_SUM = 32  # So many terms are written out.


class Place(IntEnum):
    """Where a producer runs."""

    WHOLE = 0
    SLIDING = 1
    EACH_ROW = 2
    EACH_TILE = 3


class _Cut(NamedTuple):
    tasks: list[ir.Value]  # The last of these picks a tile.
    rows: Loop
    column: Loop


@dataclass(frozen=True)
class Overlap:
    """`guests` are the nests just before `host`, from the last back."""

    host: NestModel
    row: int | None
    guests: tuple[tuple[NestModel, Place], ...] = ()
    saved: float = 0  # Cycles, over leaving the guests whole.
    ring_bytes: float = 0  # What they keep for each column of a tile,
    tile_bytes: float = 0  # and for each of its elements.

    @staticmethod
    def of(steps: Sequence[NestModel], setting: Setting) -> Overlap | None:
        *before, host = steps
        if host.freedom.pinned or not host.freedom.free:
            return None
        vector = vector_loop(host)
        loops = (n for n in reversed(in_order(host, vector)) if n in host.freedom.free)
        rows: Sequence[int | None] = [n for n in loops if n != vector and host.extents[n] > 1][:2]
        ways = [Overlap(host, row)._with_guests(before, setting) for row in rows or [None]]
        best = max(ways, key=lambda way: way.saved)
        if best.guests and len(ways) > 1:  # The knobs are those of the way that is taken.
            best = Overlap(host, best.row)._with_guests(before, setting)
        return best if best.guests else None

    @property
    def column(self) -> int | None:
        vector = vector_loop(self.host)
        return vector if vector in self.host.freedom.free else None

    @property
    def cycles(self) -> float:
        return sum(map(_cycles, [self.host, *(guest for guest, _ in self.guests)]))

    def emit(self, setting: Setting) -> None:
        host, choices, machine = self.host, setting.choices, setting.machine
        height, width = host.size([self.row]), host.size([self.column])
        lanes = host.lanes(self.column)
        step = choices.one_of("tile_rows", 1, (2, 3, 4)) if self.row is not None else 1
        most = machine.l2_bytes / 4 / max(self.ring_bytes + self.tile_bytes * _FEWEST_ROWS, 1)
        if self.row is None:
            most = machine.l1_bytes / 2 / max(self.tile_bytes, 1)
        most = max(most, 4 * lanes)
        if self.column is not None and not host.is_fixed[self.column]:
            width = int(min(most, _WIDEST))  # A row of any length that fits is then not cut.
        columns = choices.size("tile_columns", most, width, lanes)
        is_in_order = (
            columns >= width or self.row is None
        )  # Else what lies ahead is another tile's.
        tiles = math.ceil(width / columns) * host.size(self._batch())
        is_shared = setting.is_worth_threads(self.cycles)
        most = max(height * tiles / setting.tasks, _FEWEST_ROWS) if is_shared else height
        if self.tile_bytes:
            most = min(most, max(machine.l2_bytes / 2 / self.tile_bytes / columns, _FEWEST_ROWS))
        cut = self._cut(choices.size("block_rows", most, height, step), step, columns)
        for guest, place in self.guests:
            loop = cut.tasks[-1] if place is Place.EACH_TILE else cut.rows
            ops.ComputeAt(guest.nest.space, loop, slides=place is Place.SLIDING)
            vector = vector_loop(guest)
            loops = {n: guest.loops[n] for n in in_order(guest, vector)}
            order(guest, *_innermost(guest, loops))
            if is_in_order:
                setting.fetch_ahead(guest, vector, loop_of(guest, vector))
        if is_in_order:
            setting.fetch_ahead(host, self.column, cut.column)
        setting.share(cut.tasks, self.cycles)

    def _batch(self) -> list[int]:
        """The free loops outside the rows along which the host's reads never overlap."""
        host = self.host
        loops = in_order(host, vector_loop(host))
        outer = loops[: loops.index(self.row)] if self.row is not None else []
        temps = [x for x in host.reads if producer(x.buffer, ops.Temp)]

        def keeps_apart(loop: int) -> bool:
            places = {(x.buffer, at) for x in temps for at in x.subscripts if at.coefficient(loop)}
            moves_all = all(loop in each.loops for each in temps)
            return moves_all and len(places) == len({each.buffer for each in temps})

        return [n for n in outer if n in host.freedom.free and n != self.column and keeps_apart(n)]

    def _cut(self, rows: int, step: int, columns: int) -> _Cut:
        host, batch = self.host, self._batch()
        strips, down, *within = split(loop_of(host, self.row), rows, *[step] * (step > 1))
        across, column = split(loop_of(host, self.column), columns)
        parts = {self.row: next(iter(within), None), self.column: column}
        loops = {n: parts.get(n, host.loops[n]) for n in in_order(host, vector_loop(host))}
        rest = {n: loop for n, loop in loops.items() if loop is not None and n not in batch}
        tasks = present(*(host.loops[n] for n in batch), strips, across)
        order(host, *tasks, down, *_innermost(host, rest))
        return _Cut(tasks, down, column)

    def _with_guests(self, before: Sequence[NestModel], setting: Setting) -> Overlap:
        """Takes the nests before the host in turn, for as long as each gains by it."""
        if self.row is None and self.column is None:
            return self
        best = found = self
        with _on_trial(self.host.nest.operation.parent) as trial:
            cut = self._cut(_TRIAL_ROWS, 1, _TRIAL_COLUMNS)
            spaces = trial()
            for number, guest in enumerate(reversed(before), 1):
                ways = {x: way for x in Place if (way := _placement(spaces, guest, cut, x))}
                costs = {x: self._cost(guest, way, spaces, cut) for x, way in ways.items()}
                costs[Place.WHOLE] = _cycles(guest) + _traffic(guest)
                cheapest = min(costs, key=lambda place: (costs[place], place is Place.SLIDING))
                name = f"producer{number}"
                place = Place(setting.choices.one_of(name, int(cheapest), map(int, costs)))
                if place is Place.WHOLE:
                    break
                ways[place].commit()
                saved = found.saved + costs[Place.WHOLE] - costs[place]
                found = replace(found, guests=(*found.guests, (guest, place)), saved=saved)
                best = found._with_windows(spaces, cut) or best
        return best

    def _with_windows(self, spaces: Spaces, cut: _Cut) -> Overlap | None:
        """None while some temporary has a writer that is not a guest."""
        height, width = self._trial_tile()
        kept = []
        for loop in cut.rows, cut.tasks[-1]:
            try:
                windows = [] if loop is None else list(windows_in(*spaces.find(loop)))
            except InputError:
                return None
            sizes = (
                math.prod(x.constant if x.is_constant else NOMINAL for x in each.shape)
                * each.buffer.type.element_type.width
                for each in windows
            )
            kept.append(sum(sizes) / 8 / width)
        return replace(self, ring_bytes=kept[0], tile_bytes=kept[1] / height)

    def _trial_tile(self) -> tuple[int, int]:
        height, width = self.host.size([self.row]), self.host.size([self.column])
        return min(height, _TRIAL_ROWS), min(width, _TRIAL_COLUMNS)

    def _cost(self, guest: NestModel, way: Placement, spaces: Spaces, cut: _Cut) -> float:
        """In cycles, with all that is computed more than once."""
        host, (height, width) = self.host, self._trial_tile()
        runs = host.size([*self._batch(), self.row, self.column]) / height / width
        if cut.rows is not None and way.loop is spaces.find(cut.rows)[1]:
            runs *= height + way.lead
        sides = zip(way.sides, guest.extents, strict=True)
        extents = [min(side.extent, whole) if side else whole for side, whole in sides]
        if (vector := vector_loop(guest)) is not None:
            extents[vector] = max(extents[vector], min(guest.lanes(vector), guest.extents[vector]))
        is_far = way.loop is spaces.find(cut.tasks[-1])[1] and cut.rows is not None
        moving = _traffic(guest, is_cached=True) if is_far else 0
        return runs * math.prod(extents) * guest.cycles(vector) + moving


def _placement(spaces: Spaces, guest: NestModel, cut: _Cut, place: Place) -> Placement | None:
    loop = cut.tasks[-1] if place is Place.EACH_TILE else cut.rows
    if loop is None or place is Place.WHOLE:
        return None
    try:
        space = spaces.spaces[guest.nest.space]
        return Placement.of(space, *spaces.find(loop), slides=place is Place.SLIDING)
    except InputError:
        return None


def _innermost(nest: NestModel, loops: dict[int, ir.Value]) -> list[ir.Value]:
    """Puts vectors along one of `loops`, and writes a short sum out within them."""
    vector, bound = vector_loop(nest), nest.freedom.bound
    is_short = all(nest.is_fixed[n] for n in bound) and nest.size(bound) <= _SHORT_SUM
    vectorize(nest, vector, loops.get(vector) if vector is not None else None)
    if not is_short or vector in bound:
        return list(loops.values())
    terms = [loop for n, loop in loops.items() if n in bound]
    unroll(*terms)
    return [loop for n, loop in loops.items() if n not in bound] + terms


def _cycles(nest: NestModel) -> float:
    return math.prod(nest.extents) * nest.cycles(vector_loop(nest))


def _traffic(nest: NestModel, *, is_cached: bool = False) -> float:
    """The cycles that its results take to go out of the nearest cache and come back."""
    size, machine = sum(x.buffer_bytes for x in nest.writes), nest.machine
    if size > machine.l2_bytes / 2 and not is_cached:
        return 2 * size * machine.costs.memory_byte
    return 2 * size * machine.costs.l2_vector / max(machine.vector_bytes, 16)


@contextmanager
def _on_trial(schedule: ir.Operation) -> Iterator[Callable[[], Spaces]]:
    """The steps that a block builds are erased after it. It gets a way to see what they do."""
    block = body(schedule)
    before = operations(block)

    def added() -> list[ir.Operation]:
        return [each for each in operations(block) if each not in before]

    def interpret() -> Spaces:
        spaces = Spaces()
        for step in map(view, [*(x for x in before if x.name == ops.Nest.NAME), *added()]):
            assert isinstance(step, ops.Step)
            spaces.apply(step)
        return spaces

    yield interpret
    for operation in reversed(added()):
        operation.erase()
