"""Products with other nests between and around them, fused so that what they hand on stays near."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from milliner.dialects.nest import ops
from milliner.lowering.scheduling.model.access_model import NestModel
from milliner.lowering.scheduling.model.register_tiles import Tile, tile_width, tiles_for
from milliner.lowering.scheduling.model.tile_candidates import TileAxes
from milliner.lowering.scheduling.steps import (
    Scheduled,
    Setting,
    fuse,
    order,
    split,
    vectorize,
    vouch_for,
)
from milliner.lowering.scheduling.strategies.gemm_prepacked import run_panels
from milliner.lowering.scheduling.strategy import Group, Strategy
from milliner.lowering.scheduling.tiling import Tiling

_ROWS_WORTH_PACKING = 64


Stages = list[NestModel | TileAxes]


def _as_product(group: Group, row: int) -> TileAxes | None:
    """Its nests as a product over the loop `row` and the next; for one nest, any later one."""

    def suits(axes: TileAxes) -> bool:
        if len(axes.steps) > 1:
            return axes.column == row + 1
        is_free = axes.column is not None and not axes.main.freedom.pinned
        return is_free and axes.batch == list(range(row))

    ways = [
        each for each in group.candidates if each.is_product and each.row == row and suits(each)
    ]
    across = next((each for each in ways if not each.along_sum), None)
    along = next((each for each in ways if each.along_sum), None)
    return along if across and along and _suits_dot_products(across) else across


def _suits_dot_products(axes: TileAxes) -> bool:
    """Whether its right operand lies along the sums, and one tile of rows is all that reads it."""
    last, tallest = axes.summed[-1], max(tile.rows for tile in axes.tiles)
    is_along = bool(axes.right) and all(each.stride(last) == 1 for each in axes.right)
    is_deep = axes.main.extents[last] >= axes.main.lanes(last)
    return is_along and is_deep and axes.product.rows <= tallest


def _tallest(axes: TileAxes) -> list[Tile]:
    """A tile with all the rows reads the right operand once."""
    tiles = [tile for tile in axes.tiles if tile.rows == axes.product.rows]
    return [min(tiles, key=lambda tile: tile.columns)] if axes.along_sum else tiles


def _cost(stages: Sequence[NestModel | TileAxes]) -> float:
    return sum(
        x.cycles() if isinstance(x, TileAxes) else math.prod(x.extents) * x.cycles(len(x.loops) - 1)
        for x in stages
    )


def _sharing_rows(group: Group) -> Iterator[Stages]:
    """The parts, if each is a nest, or a product whose rows are the last loop shared."""
    stages = [
        part if isinstance(part, NestModel) else _as_product(part, group.shared - 1)
        for part in group.parts
        if isinstance(part, NestModel) or part.shared == group.shared + 1
    ]
    if not group.steps and len(found := [each for each in stages if each]) == len(group.parts):
        yield found


def _row_by_row(stages: Stages, setting: Setting) -> None:
    """Take a tile's rows, from the last loop shared, through all the stages, as in attention."""
    products = [each for each in stages if isinstance(each, TileAxes)]
    first, machine, shared = products[0], setting.machine, len(products[0].batch) + 1
    tiles = tiles_for([each.product for each in products], machine, first.dtype)
    is_single = any(each.along_sum for each in products)
    tilings = {
        id(each): Tiling.choose(each, setting.choices, _tallest(each) if is_single else tiles)
        for each in products
    }
    rows, height = first.product.rows, tilings[id(first)].tile.rows
    blocks = math.ceil(setting.tasks / first.main.size(first.batch))
    most = max(math.ceil(rows / blocks), _ROWS_WORTH_PACKING)
    block_rows = setting.choices.size("block_rows", most, rows, height)

    def arrange(stage: NestModel | TileAxes) -> Scheduled:
        if isinstance(stage, TileAxes):
            cuts = {step: tilings[id(stage)].cut(step, [block_rows]) for step in stage.steps}
            parts = [
                order(step, *cut.batch, *cut.rows, *cut.columns, *cut.depth, *cut.point)
                for step, cut in cuts.items()
            ]
            sums = [*cuts[stage.main].depth, *cuts[stage.main].point]
            for each in stage.held:
                ops.Cache(each.buffer, sums[0])
            return fuse(parts, shared + 2)
        loops, last = stage.loops, len(stage.extents) - 1
        if last >= shared and (last in stage.freedom.free or stage.can_sum_lanes(last)):
            vectorize(stage, last, loops[last])
        cut = split(loops[shared - 1], block_rows, height)
        return order(stage, *loops[: shared - 1], *cut, *loops[shared:])

    fused = fuse([*map(arrange, stages)], shared + 1)
    made = {s.buffer for each in stages for step in _steps(each) for s in step.writes}
    right = (s.buffer for each in products for s in each.right if s.is_regular)
    for buffer in dict.fromkeys(right) if rows > height else ():
        if buffer not in made:
            ops.Cache(buffer, fused.loops[-1])
    setting.share(fused.loops[:-1], sum(each.cycles for each in tilings.values()))


def _sweeps_around(group: Group) -> Iterator[tuple[NestModel, TileAxes, NestModel]]:
    """The parts, if one sweep makes the rows of a batch of products and another uses up its
    panels, as in Winograd's convolution. Each has just the loops over the rows and along them.
    """
    match group:
        case Group([NestModel() as before, Group([Group() as middle, NestModel() as after], 2)], 1):
            is_flat = all(len(x.extents) == len(x.freedom.free) == 2 for x in (before, after))
            if is_flat and (axes := _as_product(middle, 0)):
                yield before, axes, after


def _between_sweeps(stages: tuple[NestModel, TileAxes, NestModel], setting: Setting) -> None:
    before, axes, after = stages
    machine, product, batch = setting.machine, axes.product, axes.main.size(axes.batch)
    width = tile_width(machine, axes.dtype)
    narrow = [tile for tile in axes.tiles if tile.columns <= width]
    tiling = Tiling.choose(axes, setting.choices, narrow)
    cached = machine.l2_bytes // 2 // (batch * product.depth * axes.dtype.bytes)
    most = max(cached, 4 * tiling.tile.rows)
    block_rows = setting.choices.size("block_rows", most, product.rows, tiling.tile.rows)

    def arrange(sweep: NestModel, columns: int) -> Scheduled:
        block, row = split(sweep.loops[0], block_rows)
        panel, vector, lane = split(sweep.loops[1], columns, tiling.tile.lanes)
        made = order(sweep, block, panel, row, vector, lane)
        vectorize(sweep, 1, lane)
        return made

    making, using = arrange(before, width), arrange(after, tiling.tile.columns)
    multiplying = run_panels(tiling, setting, block_rows, batch_inside=True)
    finishing = fuse([multiplying, using], 2)
    has_enough_blocks = product.rows >= setting.tasks // 2 * block_rows
    if setting.choices.flag("fuse", has_enough_blocks):  # Then the rows never leave the cache.
        (block,) = fuse([making, finishing], 1).loops
        setting.share([block], tiling.cycles)
        making.loops[0] = finishing.loops[0] = block
    else:
        setting.share(making.loops[:2], tiling.cycles)
        setting.share(finishing.loops, tiling.cycles)
    vouch_for(before, *making.loops)
    vouch_for(after, *finishing.loops, *using.loops[2:])


def _steps(stage: NestModel | TileAxes) -> Sequence[NestModel]:
    return stage.steps if isinstance(stage, TileAxes) else [stage]


ROW_BY_ROW = Strategy("row-by-row", _sharing_rows, _cost, _row_by_row)
BETWEEN_SWEEPS = Strategy("between-sweeps", _sweeps_around, _cost, _between_sweeps)
