"""Products with other nests between and around them, fused so that what they hand on stays near."""

from __future__ import annotations

import math
from collections.abc import Sequence

from milliner.dialects.nest import ops
from milliner.lowering.scheduling.model.access_model import Logic
from milliner.lowering.scheduling.model.register_tiles import panel_width, tiles_for
from milliner.lowering.scheduling.model.tile_candidates import Roles
from milliner.lowering.scheduling.steps import (
    Setting,
    Space,
    fuse,
    order,
    split,
    vectorize,
    vouch_for,
)
from milliner.lowering.scheduling.strategies.gemm_prepacked import run_panels
from milliner.lowering.scheduling.tiling import Tiling

_ROWS_WORTH_PACKING = 64


def row_by_row(stages: Sequence[Logic | Roles], shared: int, setting: Setting) -> None:
    """Take a tile's rows, from the last loop shared, through all the stages, as in attention."""
    products = [each for each in stages if isinstance(each, Roles)]
    first, machine = products[0], setting.machine
    tiles = tiles_for([each.product for each in products], machine, first.dtype)
    tilings = {id(each): Tiling.choose(each, setting.choices, tiles) for each in products}
    rows, height = first.product.rows, tilings[id(first)].tile.rows
    blocks = math.ceil(setting.tasks / first.main.size(first.batch))
    most = max(math.ceil(rows / blocks), _ROWS_WORTH_PACKING)
    block_rows = setting.choices.size("block_rows", most, rows, height)

    def arrange(stage: Logic | Roles) -> Space:
        if isinstance(stage, Roles):
            cuts = {step: tilings[id(stage)].cut(step, [block_rows]) for step in stage.steps}
            parts = [
                order(step, *cut.batch, *cut.rows, *cut.columns, *cut.depth, *cut.point)
                for step, cut in cuts.items()
            ]
            return fuse(parts, shared + 2)
        loops, last = stage.nest.loops, len(stage.extents) - 1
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


def between_sweeps(before: Logic, roles: Roles, after: Logic, setting: Setting) -> None:
    """One sweep makes the rows of a batch of products and another uses up its panels, as in
    Winograd's convolution. Each has just the loops over the rows and along them.
    """
    machine, product, batch = setting.machine, roles.product, roles.main.size(roles.batch)
    width = panel_width(machine, roles.dtype)
    narrow = [tile for tile in roles.tiles if tile.columns <= width]
    tiling = Tiling.choose(roles, setting.choices, narrow)
    cached = machine.l2_bytes // 2 // (batch * product.depth * roles.dtype.bytes)
    most = max(cached, 4 * tiling.tile.rows)
    block_rows = setting.choices.size("block_rows", most, product.rows, tiling.tile.rows)

    def arrange(sweep: Logic, columns: int) -> Space:
        block, row = split(sweep.nest.loops[0], block_rows)
        panel, vector, lane = split(sweep.nest.loops[1], columns, tiling.tile.lanes)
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


def _steps(stage: Logic | Roles) -> Sequence[Logic]:
    return stage.steps if isinstance(stage, Roles) else [stage]
