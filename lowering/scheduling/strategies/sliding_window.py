"""Sums whose tiles share little, as those of a sliding window: visit them in memory's order."""

import math

from milliner.dialects.nest import ops
from milliner.lowering.scheduling.model.access_model import NestModel
from milliner.lowering.scheduling.model.tile_candidates import TileAxes
from milliner.lowering.scheduling.steps import Level, Scheduled, Setting, fuse, order
from milliner.lowering.scheduling.strategy import Group, Strategy
from milliner.lowering.scheduling.tiling import Tiling


def _applies(group: Group) -> list[TileAxes]:
    return [each for each in group.candidates if not each.is_product]


def _emit(axes: TileAxes, setting: Setting) -> None:
    tiling, main = Tiling.choose(axes, setting.choices), axes.main
    spans = {axes.row: tiling.tile.rows, axes.column: tiling.tile.columns}
    trips = {loop: -(-main.extents[loop] // spans.get(loop, 1)) for loop in main.freedom.free}

    def reach(loop: int) -> float:
        """How far the operands are from one tile to the next."""
        moves = (abs(each.stride(loop, spans.get(loop, 1))) for each in axes.operands)
        return math.inf if trips[loop] == 1 else sum(moves)

    outer = sorted(trips, key=reach, reverse=True)

    def arrange(step: NestModel) -> tuple[Scheduled, int, int]:
        cut = tiling.cut(step)
        handles = dict(zip(axes.batch, cut.batch, strict=True))
        tiles = zip((axes.row, axes.column), (*cut.rows, *cut.columns), strict=True)
        handles |= {position: loop for position, loop in tiles if position is not None}
        levels = [Level(handles[loop], trips[loop]) for loop in outer]
        loops, shared = setting.cut_tasks(levels, tiling.cycles / math.prod(trips.values()))
        space = order(step, *loops, *cut.depth, *cut.point)
        for each in axes.held:
            ops.Cache(each.buffer, cut.depth[0])
        return space, len(loops), shared

    parts, (depth, *_), (shared, *_) = zip(*map(arrange, axes.steps), strict=True)
    setting.share(fuse(parts, depth).loops[:shared], tiling.cycles)


SLIDING_WINDOW = Strategy("sliding-window", _applies, TileAxes.cycles, _emit)
