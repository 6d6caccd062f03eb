"""A product as tasks that each run one panel of the right operand down a block of the left.

The block stays in cache, and the panels stream past it. That suits a right operand that is
already stored in panels, and steps that need each sum whole.
"""

import math

from mlir import ir

from milliner.dialects.nest import ops
from milliner.lowering.scheduling.model.access_model import Stream
from milliner.lowering.scheduling.model.tile_candidates import TileAxes
from milliner.lowering.scheduling.prefetch import fetch_results, fetching, lies_in_panels
from milliner.lowering.scheduling.steps import Loop, Scheduled, Setting, fuse, order, present, split
from milliner.lowering.scheduling.strategy import Group, Strategy
from milliner.lowering.scheduling.tiling import Cut, Tiling

_PAGE = 4096  # Hardware does not fetch ahead across strides as long as this.


def _applies(group: Group) -> list[TileAxes]:
    return [x for x in group.candidates if x.is_product and (len(x.steps) > 1 or x.along_sum)]


def _emit(axes: TileAxes, setting: Setting) -> None:
    tile = (tiling := Tiling.choose(axes, setting.choices)).tile
    product, batch = axes.product, axes.main.size(axes.batch)
    cached_rows = setting.machine.l2_bytes * 3 // 4 // max(_row_bytes(tiling), 1)
    blocks = math.ceil(setting.tasks / (batch * math.ceil(product.columns / tile.columns)))
    most = max(min(cached_rows, math.ceil(product.rows / blocks)), 4 * tile.rows)
    left = _left_to_pack(tiling, setting)
    if left:  # The packed block must leave room for what it is copied from.
        most = max(
            min(cached_rows // 2, math.ceil(batch * product.rows / setting.tasks)), 4 * tile.rows
        )
    is_transposed = _stores_transposed(tiling)
    unit = math.lcm(tile.rows, tile.lanes if is_transposed else 1)
    block_rows = setting.choices.size("block_rows", most, product.rows, unit)
    fetch_results(tiling, setting)
    loops = run_panels(tiling, setting, block_rows).loops
    for each in left:
        ops.Cache(each.buffer, loops[-1])
    setting.share(loops[:-1] if left else loops, tiling.cycles)


def _left_to_pack(tiling: Tiling, setting: Setting) -> list[Stream]:
    """What is read down its columns, as an image whose channels are planes is."""
    axes = tiling.axes
    if axes.along_sum or axes.product.columns <= tiling.tile.columns:
        return []
    has_enough_rows = (
        axes.main.size([*axes.batch, axes.row]) >= setting.tasks * 4 * tiling.tile.rows
    )
    left = [
        each
        for each in axes.left
        if each.stride(axes.summed[-1]) * each.dtype.bytes >= _PAGE and axes.can_pack(each)
    ]
    return left if left and has_enough_rows and setting.choices.flag("pack_left", True) else []


def _stores_transposed(tiling: Tiling) -> bool:
    """Whether it is the rows of a tile, and not its columns, that end up side by side."""
    axes, last = tiling.axes, tiling.axes.steps[-1]
    if last is axes.main or axes.along_sum or axes.row is None or axes.column is None:
        return False
    row, column = axes.row, axes.column
    return last.extents[row] >= last.lanes(row) == tiling.tile.lanes and all(
        each.stride(row) == 1 and each.is_strided(column) for each in last.writes
    )


def run_panels(
    tiling: Tiling, setting: Setting, block_rows: int, *, batch_inside: bool = False
) -> Scheduled:
    """Run down a block's tiles with one chunk of a panel at a time, fetching the next.

    The loops returned are those over the batch, the blocks and the panels.
    """
    axes, main = tiling.axes, tiling.axes.main
    is_reused = axes.product.rows > tiling.tile.rows and not axes.along_sum
    chunk = _chunk(tiling, setting) if is_reused else None

    def tasks(cut: Cut) -> list[Loop]:
        panels = [cut.rows[0], *cut.columns]
        return [*panels, *cut.batch] if batch_inside else [*cut.batch, *panels]

    def arranged(cut: Cut) -> list[ir.Value]:
        chunks: list[Loop] = []
        if chunk and cut.depth:
            *chunks, cut.depth[0] = present(*split(cut.depth[0], chunk))
        return present(*tasks(cut), *chunks, cut.rows[1], *cut.depth, *cut.point)

    is_transposed = _stores_transposed(tiling) and block_rows % tiling.tile.lanes == 0
    cuts = [
        tiling.cut_transposed(step, block_rows)
        if is_transposed and step is axes.steps[-1]
        else tiling.cut(step, [block_rows])
        for step in axes.steps
    ]
    parts = [order(step, *arranged(cut)) for step, cut in zip(axes.steps, cuts, strict=True)]
    at, outer = axes.steps.index(main), len(present(*tasks(cuts[0])))
    packed = [each for each in axes.right if lies_in_panels(each, tiling)]
    is_streamed = setting.takes_steps and not is_reused and _has_small_panels(tiling, packed)
    if (
        (is_reused or is_streamed)
        and packed
        and main.size([*axes.batch, axes.column]) > tiling.tile.columns
    ):
        fetcher, cut = fetching(packed[0], tiling, block_rows, chunk)
        ops.Order(loops := arranged(cut))
        parts[at] = fuse([Scheduled(fetcher.space, loops), parts[at]], len(loops) - len(cut.point))
    # With a single chunk, each tile is used as soon as it is summed, straight from registers.
    is_buffered = bool(chunk) or is_transposed
    depth = outer if is_buffered else outer + len(present(cuts[0].rows[1]))
    fused = fuse(parts, depth)
    down, *within = [*fused.loops, *parts[at].loops[depth:]][outer + bool(chunk) :]
    for sums in main.writes if is_buffered else ():
        ops.Cache(sums.buffer, within[0])
    for each in axes.right:
        is_apart = each not in packed and not axes.is_scale(each)
        is_worth_it = (is_reused and is_apart) or each in axes.to_transpose
        if is_reused and axes.is_in_words(each) and (types := axes.widening(each)):
            # Picking the terms from their words in every step would take registers from the tile.
            ops.Cache(each.buffer, down, source=types[0], element=types[1])
        elif is_worth_it and each.is_regular and setting.choices.flag("pack_right", True):
            ops.Cache(each.buffer, down)
    return Scheduled(fused.handle, fused.loops[:outer])


def _has_small_panels(tiling: Tiling, packed: list[Stream]) -> bool:
    """Whether the next tile's weights can wait in the cache. Hardware stops at each page's end."""
    tiles = math.ceil(tiling.axes.product.columns / tiling.tile.columns)
    room = tiling.axes.main.machine.l2_bytes // 2 * tiles
    return not tiling.axes.along_sum and all(x.buffer_bytes <= room for x in packed)


def _row_bytes(tiling: Tiling) -> int:
    """What each further row of a block brings into the cache."""
    axes = tiling.axes

    def elements(stream: Stream) -> int:
        depth = axes.main.size(axes.summed)
        if len(axes.summed) == 1:
            return depth
        rows = axes.visits(stream) // axes.main.size(stream.loops.intersection(axes.summed))
        # Half as many again, since the runs of such a row fill the sets of a cache unevenly.
        return min(depth, stream.buffer_elements // rows) * 3 // 2

    return sum(elements(each) * each.dtype.bytes for each in axes.left)


def _chunk(tiling: Tiling, setting: Setting) -> int | None:
    """So many steps of a panel, and as many being fetched, leave most of the cache to the block."""
    first, axes = tiling.steps[0], tiling.axes
    stored = [] if axes.dot else [each.dtype.bytes for each in axes.right if each.dtype.is_float]
    row = tiling.tile.columns * max(stored, default=axes.dtype.bytes)
    depth = setting.machine.l2_bytes // 8 // row
    chunk = setting.choices.size("chunk", depth * first // axes.product.depth, first)
    return chunk if chunk < first else None


GEMM_PREPACKED = Strategy("gemm-prepacked", _applies, TileAxes.cycles, _emit)
