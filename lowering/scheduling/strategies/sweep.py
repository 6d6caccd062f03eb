"""One pass over a nest in memory's order, with vectors along the loop where they gain most."""

import math
from itertools import permutations

from mlir import ir

from milliner.dialects.machine import CACHE_LINE
from milliner.dialects.nest import ops
from milliner.lowering.scheduling.model.access_model import NOMINAL, NestModel
from milliner.lowering.scheduling.steps import (
    Level,
    Setting,
    order,
    present,
    split,
    unroll,
    vectorize,
    vouch_for,
)
from milliner.lowering.scheduling.strategy import Strategy

SWEPT_ROWS = 3  # So many go together if they read the same elements.

_WORTH_LANES = 3  # Instructions that find a bin. With fewer, lanes would only take turns.
_UNROLLED = 8
_TERMS_PER_RESULT, _MOST_RESULTS = 256, 2**18


def _cost(nest: NestModel) -> float:
    points = nest.size([*nest.freedom.free, *nest.freedom.bound])
    return points * nest.cycles(vector_loop(nest))


def _emit(nest: NestModel, setting: Setting) -> None:
    vector, counting, choices = vector_loop(nest), None, setting.choices
    counts = vector is not None and vector in nest.freedom.bound and not nest.can_sum_lanes(vector)
    if counts and not choices.flag("count_in_lanes", nest.instructions > _WORTH_LANES):
        counting, vector = vector, None
    outer, lanes = in_order(nest, vector), nest.lanes(vector)
    levels = {loop: Level(nest.loops[loop], nest.extents[loop]) for loop in outer}

    def peel(loop: int, size: int) -> ir.Value:
        """Leave a loop to run over tiles, and give the loop within one."""
        tiles, within = present(*split(levels[loop].loop, size))
        levels[loop] = Level(tiles, math.ceil(levels[loop].trips / size))
        return within

    run = rows = lane = None
    if vector is not None and (along := _transposing_loop(nest, vector)) is not None:
        # Whole cache lines are read along one loop, and written along the other.
        line = CACHE_LINE // min(each.dtype.bytes for each in nest.streams)
        run = peel(along, choices.size("block_rows", 2 * line, nest.extents[along], line))
        lane = peel(vector, choices.one_of("tile_columns", 2 * lanes, (lanes, 4 * lanes)))
        last = [vector, along] if choices.flag("along_reads", False) else [along, vector]
        outer = [loop for loop in outer if loop not in last] + last
    elif counting is not None and counting == outer[-1]:
        rows = peel(counting, _UNROLLED)
    elif vector is not None:
        levels[vector] = Level(levels[vector].loop, math.ceil(levels[vector].trips / lanes), lanes)
        if (row := _overlapping_loop(nest, outer, vector)) is not None:
            rows = peel(row, choices.one_of("tile_rows", SWEPT_ROWS, range(1, 7)))
    loops, tasks = _cut_tasks(nest, outer, levels, setting)
    order(nest, *loops, run, rows, lane)
    unroll(rows)
    if vector is not None:
        vectorize(nest, vector, inner := lane or loops[outer.index(vector) - len(outer)])
        setting.fetch_ahead(nest, vector, None if lane else inner)
    setting.share(loops[:tasks], _cost(nest))
    vouch_for(nest, *loops[:tasks])
    position = None if tasks else _loop_to_reduce_in_parts(nest, outer, levels, setting)
    if position is not None:
        ops.Parallel([loops[outer.index(position) - len(outer)]], dynamic=True)


def _loop_to_reduce_in_parts(
    nest: NestModel, outer: list[int], levels: dict[int, Level], setting: Setting
) -> int | None:
    """A long one, if the results are few. With a run-time length, the call finds what pays."""
    if not nest.freedom.bound or not nest.only_reduces:
        return None
    results = max(each.buffer_elements for each in nest.writes)
    is_long = (n for n in outer if levels[n].trips >= setting.tasks or not nest.is_fixed[n])
    position = next(is_long, max(outer, key=lambda loop: levels[loop].trips))
    share = (1 if nest.is_fixed[position] else NOMINAL) / nest.size(outer[: outer.index(position)])
    is_few = results <= min(math.prod(nest.extents) * share / _TERMS_PER_RESULT, _MOST_RESULTS)
    return position if is_few and setting.is_worth_threads(_cost(nest) * share) else None


def vector_loop(nest: NestModel) -> int | None:
    found = nest.freedom
    bound = (n for n in found.bound if nest.can_sum_lanes(n) or nest.can_count_in_lanes(n))
    loops = [*found.free, *bound]
    return min([None, *reversed(nest.in_memory_order(loops))], key=nest.cycles)


def in_order(nest: NestModel, vector: int | None) -> list[int]:
    found = nest.freedom
    loops = nest.in_memory_order([*found.free, *found.bound])
    if found.commutes:
        return sorted(loops, key=lambda loop: loop == vector and loop in found.bound)
    bound = iter(found.bound)
    return [loop if loop in found.free else next(bound) for loop in loops]


def _transposing_loop(nest: NestModel, vector: int) -> int | None:
    """The free loop that runs along an array which the vectors cut across."""
    free = nest.freedom.free
    across = [each for each in nest.reads if each.is_regular and each.is_strided(vector)]
    along = (loop for each in across for loop in free if each.runs_along(loop))
    return next(along, None) if vector in free else None


def _overlapping_loop(nest: NestModel, outer: list[int], vector: int) -> int | None:
    """The loop around the vectors, if its next iteration reads some of the same elements."""
    if nest.freedom.bound or len(outer) < 2 or outer[-1] != vector or not nest.is_light:
        return None
    if nest.has_two_arms:  # The vector loop is cut where the branch turns, if it is all there is.
        return None
    pairs = permutations(nest.reads, 2)
    gaps = (one.address - other.address for one, other in pairs if one.buffer == other.buffer)
    steps = {each.stride(outer[-2]) for each in nest.reads}
    return outer[-2] if any(gap.is_constant and gap.constant in steps for gap in gaps) else None


def _cut_tasks(
    nest: NestModel, outer: list[int], levels: dict[int, Level], setting: Setting
) -> tuple[list[ir.Value], int]:
    """The loops, and how many go to threads. A new one never comes after the vector loop."""
    free, cycles = nest.freedom.free, _cost(nest)
    leading = next((n for n, loop in enumerate(outer) if loop not in free), len(outer))
    first, rest = ([levels[n] for n in part] for part in (outer[:leading], outer[leading:]))
    trips = math.prod(level.trips for level in first)
    loops, shared = setting.cut_tasks(first, cycles / trips)
    inner = [level.loop for level in rest]
    late = [n for n, loop in enumerate(outer[leading:]) if loop in free and rest[n].trips > 1]
    if trips == 1 and late and setting.is_worth_threads(cycles):
        # Each thread takes a strip of an inner loop through all the bound ones around it.
        loop, trips, unit = rest[late[0]]
        size = math.ceil(trips / (setting.threads or setting.tasks)) * unit
        strips, inner[late[0]] = present(*split(loop, size))
        loops, shared = [strips, *loops], 1
    return loops + inner, shared


SWEEP = Strategy("sweep", lambda group: group.steps * (len(group.parts) == 1), _cost, _emit)
