"""The Winograd kernel: transform patches, multiply at each position of a tile, transform back."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce

from milliner.dialects import emit
from milliner.dialects.es import ops
from milliner.dialects.es.ops.winograd import transforms
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.control import emit_condition
from milliner.dialects.nest.index import Index, unflatten
from milliner.dialects.nest.number import Number
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.matmul import ENOUGH_TASKS, Matrices, chunk_depth, fetcher
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.products import Tiling
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.kernels.tiles import Product, choose_tile, panel_width

Grid = Sequence[Sequence[Number]]


def winograd(kernel: Kernel, op: ops.WinogradConv) -> None:
    side, _, channels, filters = shape_of(op.u)
    dtype, machine = working_type(dtype_of(op.y)), kernel.machine
    grid, positions = (shape_of(op.x)[0], *op.tiles), side * side
    product = Product(math.prod(grid), filters, [channels])
    before, _, after = transforms(op.tile)
    width, lanes = panel_width(machine, dtype), machine.lanes(dtype.bytes)
    tile = choose_tile([product], machine, dtype, columns=width)
    cached = machine.l2_bytes // 2 // (positions * channels * dtype.bytes)
    block_rows = nests.evenly(product.rows, max(cached, 4 * tile.rows), tile.rows)
    tiling = Tiling(positions, block_rows, tile, dtype, batch_inside=True)
    patches = Scratch.of([positions, product.rows, channels], dtype)
    products = Scratch.of([positions, product.rows, filters], dtype)

    def corner(index: Index) -> tuple[Index, Index, Index]:
        image, down, across = unflatten(index, grid)
        return image, down * op.tile, across * op.tile

    def spread(index: Index, channel: Index) -> None:
        image, top, left = corner(index)
        patch = [
            [kernel.read(op.x, [image, channel, top + y, left + x]) for x in range(side)]
            for y in range(side)
        ]
        for y, row in enumerate(_both_ways(before, patch)):
            for x, value in enumerate(row):
                patches[Index(y * side + x), index, channel] = value

    def keep(position: Index, index: Index, channel: Index, total: Number) -> None:
        products[position, index, channel] = total

    def collect(index: Index, channel: Index) -> None:
        image, *start = corner(index)
        sums = [
            [products[Index(y * side + x), index, channel] for x in range(side)]
            for y in range(side)
        ]
        for y, row in enumerate(_both_ways(after, sums)):
            for x, value in enumerate(row):
                pixel = start[0] + y, start[1] + x
                axes = zip((y, x), pixel, op.size, strict=True)
                edges = [end - 1 - at for offset, at, end in axes if 0 < end % op.tile <= offset]
                with emit.when(emit_condition(edges)) if edges else nullcontext():
                    kernel.write([image, channel, *pixel], value)

    spreading = nests.nest([product.rows, channels], spread)
    u = Matrices(op.u, lambda position, k, j: [*unflatten(position, (side, side)), k, j])
    multiplying, _ = tiling.by_panels(
        product,
        lambda *at: patches[at],
        lambda *at: kernel.read(op.u, u.locate(*at)),
        keep,
        chunk_depth(tile, machine, dtype),
        fetcher(kernel, u),
    )
    collecting = nests.nest([product.rows, filters], collect)
    for made in spreading, collecting:
        block, row = nests.split(made.loops[0], block_rows)
        panel, vector, lane = nests.split(made.loops[1], tile.columns, lanes)
        plan.Order([block, panel, row, vector, lane])
        plan.Vectorize(lane)
        plan.Independent(lane)  # Plainly so, and slow to prove for each pair of a tile's stores.
        if made is spreading:
            spread_tasks = block, panel

    finishing = nests.fuse([multiplying, collecting], 2)
    work = positions * tile.cycles(product)
    if product.rows >= ENOUGH_TASKS // 2 * block_rows:  # Then the patches never leave the cache.
        nests.share(nests.fuse([spreading, finishing], 1).loops, work)
    else:
        nests.share(spread_tasks, work)
        nests.share(finishing.loops, work)


def _both_ways(matrix: Array, grid: Grid) -> Grid:
    """`matrix @ grid @ matrix.T`."""
    columns = zip(*(_apply(matrix, row) for row in grid), strict=True)
    return list(zip(*(_apply(matrix, column) for column in columns), strict=True))


def _apply(matrix: Array, values: Sequence[Number]) -> list[Number]:
    def add(total: Number, term: tuple[float, Number]) -> Number:
        factor, value = term
        return total - value if factor == -1 else total + (value if factor == 1 else value * factor)

    results = []
    for row in matrix.tolist():
        terms = sorted(
            (pair for pair in zip(row, values, strict=True) if pair[0]),
            key=lambda pair: pair[0] != 1,
        )
        (factor, first), *rest = terms
        results.append(reduce(add, rest, first if factor == 1 else first * factor))
    return results
