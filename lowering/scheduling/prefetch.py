"""Fetches for a kernel what hardware would not foresee: its next weights, and its next results."""

import math

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, dense_strides, dot
from milliner.dialects.nest import ops
from milliner.lowering.scheduling.model.access_model import Stream
from milliner.lowering.scheduling.model.register_tiles import CACHE_LINE, panel_width
from milliner.lowering.scheduling.steps import Setting, split
from milliner.lowering.scheduling.tiling import Cut, Tiling


def lies_in_panels(stream: Stream, tiling: Tiling) -> bool:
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


def fetching(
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
    digits = [down % in_block, first % in_chunk[0], *rest[: len(steps) - 1]]
    step = dot(digits, dense_strides([in_block, *in_chunk]))
    offset = (first // in_chunk[0] + 1) * size + step * share
    with emit.inside(made.body):
        for line in range(0, share, CACHE_LINE // stream.dtype.bytes):
            address = stream.subscripts[0].substitute(start) + offset + line
            emit.prefetch(stream.buffer, address.emit())
    rows, columns, *loops = made.loops
    return made, Cut(loops[len(steps) :], split(rows, in_block), [columns], loops[: len(steps)], [])


def fetch_results(tiling: Tiling, setting: Setting) -> None:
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
