"""A product as tasks that each run one panel of the right operand down a block of the left.

The block stays in cache, and the panels stream past it. That suits a right operand that is
already stored in panels, and steps that need each sum whole.
"""

import math

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.nest import ops
from milliner.dialects.nest.index import Index, dense_strides, dot
from milliner.lowering.scheduling.logic import Stream
from milliner.lowering.scheduling.steps import Loop, Setting, Space, fuse, order, present, split
from milliner.lowering.scheduling.tiles import CACHE_LINE, panel_width
from milliner.lowering.scheduling.tiling import Cut, Tiling


def by_panels(tiling: Tiling, setting: Setting) -> None:
    roles, tile = tiling.roles, tiling.tile
    product, batch = roles.product, roles.main.size(roles.batch)
    cached_rows = setting.machine.l2_bytes * 3 // 4 // max(_row_bytes(tiling), 1)
    blocks = math.ceil(setting.tasks / (batch * math.ceil(product.columns / tile.columns)))
    most = max(min(cached_rows, math.ceil(product.rows / blocks)), 4 * tile.rows)
    block_rows = setting.choices.size("block_rows", most, product.rows, tile.rows)
    _fetch_results(tiling, setting)
    setting.share(run_panels(tiling, setting, block_rows).loops, tiling.cycles)


def run_panels(
    tiling: Tiling, setting: Setting, block_rows: int, *, batch_inside: bool = False
) -> Space:
    """Run down a block's tiles with one chunk of a panel at a time, fetching the next.

    The loops returned are those over the batch, the blocks and the panels.
    """
    roles, main = tiling.roles, tiling.roles.main
    is_reused = roles.product.rows > tiling.tile.rows and not roles.along_sum
    chunk = _chunk(tiling, setting) if is_reused else None

    def tasks(cut: Cut) -> list[Loop]:
        panels = [cut.rows[0], *cut.columns]
        return [*panels, *cut.batch] if batch_inside else [*cut.batch, *panels]

    def arranged(cut: Cut) -> list[ir.Value]:
        chunks: list[Loop] = []
        if chunk and cut.depth:
            *chunks, cut.depth[0] = present(*split(cut.depth[0], chunk))
        return present(*tasks(cut), *chunks, cut.rows[1], *cut.depth, *cut.point)

    cuts = [tiling.cut(step, [block_rows]) for step in roles.steps]
    parts = [order(step, *arranged(cut)) for step, cut in zip(roles.steps, cuts, strict=True)]
    at, outer = roles.steps.index(main), len(present(*tasks(cuts[0])))
    packed = [each for each in roles.right if _lies_in_panels(each, tiling)]
    if is_reused and packed and main.size([*roles.batch, roles.column]) > tiling.tile.columns:
        fetching, cut = _fetching(packed[0], tiling, block_rows, chunk)
        ops.Order(loops := arranged(cut))
        parts[at] = fuse([Space(fetching.space, loops), parts[at]], len(loops))
    # With a single chunk, each tile is used as soon as it is summed, straight from registers.
    depth = outer if chunk else outer + len(present(cuts[0].rows[1]))
    fused = fuse(parts, depth)
    down, *within = [*fused.loops, *parts[at].loops[depth:]][outer + bool(chunk) :]
    for sums in main.writes if chunk else ():
        ops.Cache(sums.buffer, within[0])
    for each in roles.right:
        is_worth_it = (is_reused and each not in packed) or each in roles.to_turn
        if is_worth_it and each.is_regular and setting.choices.flag("pack_right", True):
            ops.Cache(each.buffer, down)
    return Space(fused.handle, fused.loops[:outer])


def _row_bytes(tiling: Tiling) -> int:
    """What each further row of a block brings into the cache."""
    roles = tiling.roles

    def elements(stream: Stream) -> int:
        depth = roles.main.size(roles.summed)
        if len(roles.summed) == 1:
            return depth
        rows = roles.visits(stream) // roles.main.size(stream.loops.intersection(roles.summed))
        # Half as many again, since the runs of such a row fill the sets of a cache unevenly.
        return min(depth, stream.buffer_elements // rows) * 3 // 2

    return sum(elements(each) * each.dtype.bytes for each in roles.left)


def _chunk(tiling: Tiling, setting: Setting) -> int | None:
    """So many steps of a panel, and as many being fetched, leave most of the cache to the block."""
    first, roles = tiling.steps[0], tiling.roles
    depth = setting.machine.l2_bytes // 8 // (tiling.tile.columns * roles.dtype.bytes)
    chunk = setting.choices.size("chunk", depth * first // roles.product.depth, first)
    return chunk if chunk < first else None


def _lies_in_panels(stream: Stream, tiling: Tiling) -> bool:
    """Whether the first columns lie together, term after term, as packed weights do."""
    roles = tiling.roles
    assert roles.column is not None
    width = min(panel_width(roles.main.machine, roles.dtype), roles.product.columns)
    wanted = zip(roles.summed, dense_strides([*roles.product.summed, width]), strict=False)
    return (
        len(stream.subscripts) == 1
        and not stream.is_strided(roles.column)
        and all(stream.stride(k) == step or roles.main.extents[k] == 1 for k, step in wanted)
    )


def _fetching(
    stream: Stream, tiling: Tiling, block_rows: int, chunk: int | None
) -> tuple[ops.Nest, Cut]:
    """A nest with the loops of the sums, whose steps each fetch their share of the next chunk.

    To fetch past the end of the weights is harmless, and often gets the next ones.
    """
    roles, tile, steps = tiling.roles, tiling.tile, tiling.steps
    in_block, in_chunk = block_rows // tile.rows, [chunk or steps[0], *steps[1:]]
    size = math.prod(in_chunk) * tiling.unrolled * tile.columns
    share = math.ceil(size / in_block / math.prod(in_chunk))
    tiles = math.ceil(roles.product.rows / tile.rows), -(-roles.product.columns // tile.columns)
    batch = [roles.main.extents[loop] for loop in roles.batch]
    with ir.InsertionPoint(roles.main.nest.operation.parent):
        extents = [emit.index_constant(each) for each in (*tiles, *steps, *batch)]
    made = ops.Nest(extents)
    down, across, first, *rest = map(Index.variable, made.body.arguments)
    start: dict[int | None, Index | int] = dict.fromkeys(roles.summed, 0)
    start |= dict(zip(roles.batch, rest[len(steps) - 1 :], strict=True))
    start[roles.column] = across * tile.columns
    step = [down % in_block, first % in_chunk[0], *rest[: len(steps) - 1]]
    offset = (first // in_chunk[0] + 1) * size + dot(
        step, dense_strides([in_block, *in_chunk])
    ) * share
    with emit.inside(made.body):
        for line in range(0, share, CACHE_LINE // stream.dtype.bytes):
            address = stream.subscripts[0].substitute(start) + offset + line
            emit.prefetch(stream.buffer, address.emit())
    rows, columns, *loops = made.loops
    return made, Cut(loops[len(steps) :], split(rows, in_block), [columns], loops[: len(steps)], [])


def _fetch_results(tiling: Tiling, setting: Setting) -> None:
    """Hardware does not foresee the rows of the next tile in a large result."""
    roles, tile, last = tiling.roles, tiling.tile, tiling.roles.steps[-1]
    if last is roles.main or roles.row is None or roles.column is None or roles.along_sum:
        return
    ahead = {roles.row: tile.rows, roles.column: tile.columns - 1}
    counters = enumerate(map(Index.variable, last.nest.body.arguments))
    below = {loop: counter + ahead.get(loop, 0) for loop, counter in counters}
    for each in last.writes:
        is_large = each.buffer_elements * each.dtype.bytes > setting.machine.l2_bytes // 2
        if is_large and each.is_regular and each.stride(roles.row) > tile.columns:
            with emit.inside(last.nest.body):
                emit.prefetch(each.buffer, *(at.substitute(below).emit() for at in each.subscripts))
