"""Fetches for a kernel what hardware would not foresee: its next weights, and its next results."""

import math
from itertools import product

from mlir import ir

from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index, as_map, dense_strides, dot
from milliner.dialects.machine import CACHE_LINE
from milliner.dialects.nest import ops
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.scheduling.model.access_model import Stream
from milliner.lowering.scheduling.steps import Setting, split
from milliner.lowering.scheduling.tiling import Cut, Tiling

_MOST_FIELDS = 4  # In a byte.


def lies_in_panels(stream: Stream, tiling: Tiling) -> bool:
    """Whether the first columns lie together, term after term, as packed weights do."""
    axes = tiling.axes
    assert axes.column is not None
    if len(stream.subscripts) > 1 or not stream.is_affine or not axes.is_in_vectors(stream):
        return False
    row = _row_of_panel(stream, tiling)
    strides = (each * row for each in dense_strides(axes.product.summed))
    return (
        all(axes.main.is_fixed[loop] for loop in [axes.column, *axes.summed])
        and 0 < row <= axes.panel * axes.terms
        and all(
            stream.stride(k) == step or axes.main.extents[k] == 1
            for k, step in zip(axes.summed[:-1], strides, strict=False)
        )
    )


def _row_of_panel(stream: Stream, tiling: Tiling) -> float:
    """How far one instruction of a sum moves it, on average: several may share the same bytes."""
    axes = tiling.axes
    if (count := axes.product.summed[-1]) == 1:
        return axes.panel * axes.terms
    count = min(count, _MOST_FIELDS)
    return stream.stride(axes.summed[-1], count * axes.terms) / count


def fetching(
    stream: Stream, tiling: Tiling, block_rows: int, chunk: int | None
) -> tuple[ops.Nest, Cut]:
    """An empty nest with the loops of the sums. Each step fetches its share of the next chunk.

    To fetch past the end of the weights is harmless, and often gets the next ones.
    """
    axes, tile, steps = tiling.axes, tiling.tile, tiling.steps
    in_block, in_chunk = block_rows // tile.rows, [chunk or steps[0], *steps[1:]]
    assert axes.column is not None
    panels, apart = math.ceil(tile.columns / axes.panel), stream.stride(axes.column, axes.panel)
    size = int(math.prod(in_chunk) * tiling.unrolled * _row_of_panel(stream, tiling))
    if 2 * size > apart:  # Whole panels follow one another, so they are as one.
        size, panels = size * panels, 1
    share, line = math.ceil(size / in_block / math.prod(in_chunk)), CACHE_LINE // stream.dtype.bytes
    spans = {axes.row: tile.rows, axes.column: tile.columns}
    tiles = [axes.main.extent(loop).ceil_divide(span) for loop, span in spans.items()]
    with ir.InsertionPoint(axes.main.nest.operation.parent):
        lengths = [*tiles, *map(Index, steps), *map(axes.main.extent, axes.batch)]
        extents = [each.emit() for each in lengths]
        if is_open := not tiles[0].is_constant:  # Fewer rows must each fetch more.
            sharers = Number(extents[0], ScalarType.index).binary("min", in_block).binary("max", 1)
            lines = math.ceil(size / line / math.prod(in_chunk))
            extents.append(((sharers + (lines - 1)) / sharers).value)
    made = ops.Nest(extents)
    down, across, first, *rest = map(Index.variable, range(len(lengths)))
    start: dict[int | None, Index | int] = dict.fromkeys(axes.summed, 0)
    start |= dict(zip(axes.batch, rest[len(steps) - 1 :], strict=True))
    start[axes.column] = across * tile.columns
    digits = [down % in_block, first % in_chunk[0], *rest[: len(steps) - 1]]
    step = dot(digits, dense_strides([in_block, *in_chunk]))
    if is_open:
        offsets = [(step.times(Index.variable(extents[-1])) + Index.variable(len(lengths))) * line]
    else:
        offsets = [step * share + at for at in range(0, share, line)]
    here, ahead = stream.subscripts[0].substitute(start), (first // in_chunk[0] + 1) * size
    if panels > 1:  # After the last chunk of each of these panels come those of the next tile.
        ahead += (here % int(apart) + ahead) // int(apart) * int(apart * (panels - 1))
    for panel, offset in product(range(panels), offsets):
        prefetch(made, stream.buffer, [here + ahead + offset + int(panel * apart)])
    rows, columns, *loops = made.loops[: len(lengths)]
    depth, batch, within = loops[: len(steps)], loops[len(steps) :], made.loops[len(lengths) :]
    return made, Cut(batch, split(rows, in_block), [columns], depth, list(within))


def fetch_results(tiling: Tiling, setting: Setting) -> None:
    """Hardware does not foresee the rows of the next tile in a large result."""
    axes, tile, last = tiling.axes, tiling.tile, tiling.axes.steps[-1]
    if last is axes.main or axes.row is None or axes.column is None or axes.along_sum:
        return
    ahead = {axes.row: tile.rows, axes.column: tile.columns - 1}
    below = {loop: Index.variable(loop) + distance for loop, distance in ahead.items()}
    for each in last.writes:
        is_large = each.buffer_bytes > setting.machine.l2_bytes // 2
        if is_large and each.is_regular and each.stride(axes.row) > tile.columns:
            prefetch(last.nest, each.buffer, [at.substitute(below) for at in each.subscripts])


def prefetch(nest: ops.Nest, buffer: ir.Value, subscripts: list[Index]) -> None:
    """The subscripts have a loop's position for its counter."""
    values = [atom for atom in Facts(subscripts).variables() if not isinstance(atom, int)]
    ops.Prefetch(nest.space, buffer, as_map(subscripts, range(len(nest.loops)), values), values)
