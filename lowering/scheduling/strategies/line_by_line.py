"""Nests that run in turn on one line while it is in cache, as the passes of a softmax do.

Vectors lie along the line, or across neighbouring lines where those lie side by side.
"""

import math
from collections.abc import Sequence

from milliner.lowering.scheduling.model.access_model import Logic
from milliner.lowering.scheduling.steps import (
    Level,
    Setting,
    Space,
    fuse,
    loop_of,
    order,
    split,
    vectorize,
)

_ABREAST = 4  # Vectors across the lines, enough to hide the latency of a sum.


def by_lines(steps: Sequence[Logic], shared: int, setting: Setting) -> None:
    def vector(step: Logic, across: int | None) -> int | None:
        last = len(step.extents) - 1
        if across is not None or last < shared:
            return across
        return last if last in step.freedom.free or step.can_sum_lanes(last) else None

    def cycles(across: int | None) -> float:
        return sum(math.prod(step.extents) * step.cycles(vector(step, across)) for step in steps)

    first = steps[0]
    across = min([None, *(n for n in range(shared) if first.extents[n] > 1)], key=cycles)
    width = 1 if across is None else _ABREAST * first.lanes(across)

    def arrange(step: Logic) -> tuple[Space, int, int]:
        strip, lane = split(loop_of(step, across), width)
        trips = [-(-first.extents[n] // (width if n == across else 1)) for n in range(shared)]
        levels = [Level(strip if n == across else loop_of(step, n), t) for n, t in enumerate(trips)]
        loops, tasks = setting.cut_tasks(levels, cycles(across) / math.prod(trips))
        position = vector(step, across)
        vectorize(step, position, lane or loop_of(step, position))
        return order(step, *loops, *step.nest.loops[shared:], lane), len(loops), tasks

    parts, (depth, *_), (tasks, *_) = zip(*map(arrange, steps), strict=True)
    setting.share(fuse(parts, depth).loops[:tasks], cycles(across))
