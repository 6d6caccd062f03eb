"""Nests that run in turn on one line while it is in cache, as the passes of a softmax do.

Vectors lie along the line, or across neighbouring lines where those lie side by side.
"""

import math
from collections.abc import Iterator

from milliner.lowering.scheduling.model.access_model import NestModel
from milliner.lowering.scheduling.steps import (
    Level,
    Scheduled,
    Setting,
    fuse,
    loop_of,
    order,
    split,
    vectorize,
)
from milliner.lowering.scheduling.strategy import Group, Strategy

_INTERLEAVED = 4  # Vectors across the lines, enough to hide the latency of a sum.


def _applies(group: Group) -> Iterator[tuple[Group, int | None]]:
    """The group, and the loop across the lines if the vectors had best lie along one."""
    if len(group.steps) > 1 and not group.candidates:
        loops = (n for n in range(group.shared) if group.steps[0].extents[n] > 1)
        yield min(((group, across) for across in (None, *loops)), key=_cost)


def _vector(step: NestModel, shared: int, across: int | None) -> int | None:
    last = len(step.extents) - 1
    if across is not None or last < shared:
        return across
    return last if last in step.freedom.free or step.can_sum_lanes(last) else None


def _cost(match: tuple[Group, int | None]) -> float:
    group, across = match
    return sum(
        math.prod(x.extents) * x.cycles(_vector(x, group.shared, across)) for x in group.steps
    )


def _emit(match: tuple[Group, int | None], setting: Setting) -> None:
    (group, across), cycles = match, _cost(match)
    steps, shared, first = group.steps, group.shared, group.steps[0]
    width = 1 if across is None else _INTERLEAVED * first.lanes(across)

    def arrange(step: NestModel) -> tuple[Scheduled, int, int]:
        strip, lane = split(loop_of(step, across), width)
        trips = [-(-first.extents[n] // (width if n == across else 1)) for n in range(shared)]
        levels = [Level(strip if n == across else loop_of(step, n), t) for n, t in enumerate(trips)]
        loops, tasks = setting.cut_tasks(levels, cycles / math.prod(trips))
        position = _vector(step, shared, across)
        vectorize(step, position, lane or loop_of(step, position))
        return order(step, *loops, *step.loops[shared:], lane), len(loops), tasks

    parts, (depth, *_), (tasks, *_) = zip(*map(arrange, steps), strict=True)
    setting.share(fuse(parts, depth).loops[:tasks], cycles)


LINE_BY_LINE = Strategy("line-by-line", _applies, _cost, _emit)
