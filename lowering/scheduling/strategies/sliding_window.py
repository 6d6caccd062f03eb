"""Sums whose tiles share little, as those of a sliding window: visit them in memory's order."""

import math

from milliner.dialects.nest import ops
from milliner.lowering.scheduling.model.access_model import Logic
from milliner.lowering.scheduling.steps import Level, Setting, Space, fuse, order
from milliner.lowering.scheduling.tiling import Tiling


def in_memory_order(tiling: Tiling, setting: Setting) -> None:
    roles, main = tiling.roles, tiling.roles.main
    spans = {roles.row: tiling.tile.rows, roles.column: tiling.tile.columns}
    trips = {loop: -(-main.extents[loop] // spans.get(loop, 1)) for loop in main.freedom.free}

    def reach(loop: int) -> float:
        """How far the operands are from one tile to the next."""
        moves = (abs(each.stride(loop, spans.get(loop, 1))) for each in roles.operands)
        return math.inf if trips[loop] == 1 else sum(moves)

    outer = sorted(trips, key=reach, reverse=True)

    def arrange(step: Logic) -> tuple[Space, int, int]:
        cut = tiling.cut(step)
        handles = dict(zip(roles.batch, cut.batch, strict=True))
        tiles = zip((roles.row, roles.column), (*cut.rows, *cut.columns), strict=True)
        handles |= {position: loop for position, loop in tiles if position is not None}
        levels = [Level(handles[loop], trips[loop]) for loop in outer]
        loops, shared = setting.cut_tasks(levels, tiling.cycles / math.prod(trips.values()))
        space = order(step, *loops, *cut.depth, *cut.point)
        for each in roles.held:
            ops.Cache(each.buffer, cut.depth[0])
        return space, len(loops), shared

    parts, (depth, *_), (shared, *_) = zip(*map(arrange, roles.steps), strict=True)
    setting.share(fuse(parts, depth).loops[:shared], tiling.cycles)
