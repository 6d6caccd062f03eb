"""A batch of matrix products as two nests fused on a tile: the sums, then their use."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.index import Index, dense_strides, dot
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.tiles import Product, Tile

Matrix = Callable[[Index, Index, Index], Number]  # The element at a batch, row and column.
Finish = Callable[[Index, Index, Index, Number], None]
# Fetches some elements of the right matrix: a batch, a panel's column, an offset, and a count.
Fetch = Callable[[Index, Index, Index, int], None]

_UNROLL = 4


@dataclass
class Tiling:
    """How the rows and columns of some products are cut: into blocks of rows, then tiles."""

    batch: int
    block_rows: int
    tile: Tile
    dtype: ScalarType
    batch_inside: bool = False  # Whether `by_panels` puts the batch after block and across.

    def rows_of(self, made: plan.Nest) -> list[ir.Value]:
        """Cut a nest's second loop as the products' rows are: block, tile, row."""
        return nests.split(made.loops[1], self.block_rows, self.tile.rows)

    def by_rows(self, product: Product, left: Matrix, right: Matrix, finish: Finish) -> plan.Fuse:
        """Finish a row of tiles at a time. The fused loops: batch, block, down, across."""
        summing, using, _ = self._nests(product, left, right, finish)
        for made in summing, using:
            (batch, block, down, across), depth, point = self._tile(made, product)
            plan.Order([batch, block, down, across, *depth, *point])
        return nests.fuse([summing, using], 4)

    def by_panels(
        self,
        product: Product,
        left: Matrix,
        right: Matrix,
        finish: Finish,
        chunk_depth: int,
        fetch: Fetch | None,
    ) -> tuple[plan.Fuse, ir.Value]:
        """Run down a block's tiles with one chunk of a panel of `right`, fetching the next.

        The fused loops start with batch, block, across. The handle is the loop down the tiles.
        """
        first = _steps(product)[0]
        chunk = nests.evenly(first, chunk_depth * first // max(product.depth, 1))
        summing, using, sums = self._nests(product, left, right, finish)
        (batch, block, down, across), depth, point = self._tile(summing, product)
        # With a single chunk, each tile is used as soon as it is summed, straight from registers.
        chunks = nests.split(depth[0], chunk) if chunk < first else depth[:1]
        loops = [*self._outer(batch, block, across), *chunks[:-1], down, chunks[-1], *depth[1:]]
        plan.Order([*loops, *point])
        summed: plan.Nest | plan.Fuse = summing
        if fetch:
            summed = nests.fuse([self._fetching(product, chunk, fetch), summing], len(loops) - 1)
            loops = list(summed.loops)
        (batch, block, down, across), _, point = self._tile(using, product)
        plan.Order([*self._outer(batch, block, across), down, *point])
        if chunk >= first:
            fused = nests.fuse([summed, using], 4)
            return fused, fused.loops[3]
        fused = nests.fuse([summed, using], 3)
        plan.Cache(sums.buffer, loops[5])
        return fused, loops[4]

    def _outer(self, batch: ir.Value, block: ir.Value, across: ir.Value) -> list[ir.Value]:
        return [block, across, batch] if self.batch_inside else [batch, block, across]

    def _nests(
        self, product: Product, left: Matrix, right: Matrix, finish: Finish
    ) -> tuple[plan.Nest, plan.Nest, Scratch]:
        shape = [self.batch, product.rows, product.columns]
        sums = Scratch.of(shape, self.dtype, zeroed=True)

        def accumulate(n: Index, i: Index, j: Index, *digits: Index) -> None:
            k = dot(digits, dense_strides(product.summed))
            sums[n, i, j] += left(n, i, k) * right(n, k, j)

        summing = nests.nest([*shape, *product.summed], accumulate)
        return summing, nests.nest(shape, lambda n, i, j: finish(n, i, j, sums[n, i, j])), sums

    def _tile(self, made: plan.Nest, product: Product) -> tuple[Sequence[ir.Value], ...]:
        """The loops over tiles (batch, block, down, across), over the depth, and within a tile."""
        block, down, row = self.rows_of(made)
        across, column = nests.split(made.loops[2], self.tile.columns)
        depth = list(made.loops[3:])
        if depth:
            depth[-1:] = nests.split(depth[-1], _unrolled(product))
        for loop in [*depth[-1:], row]:
            plan.Unroll(loop)
        plan.Vectorize(column)
        return (made.loops[0], block, down, across), depth, (row, column)

    def _fetching(self, product: Product, chunk: int, fetch: Fetch) -> plan.Nest:
        """A nest with the loops of the sums, whose steps each fetch their share of a chunk."""
        steps, tile = _steps(product), self.tile
        in_block, in_chunk = self.block_rows // tile.rows, [chunk, *steps[1:]]
        size = math.prod(in_chunk) * _unrolled(product) * tile.columns
        share = math.ceil(size / in_block / math.prod(in_chunk))

        def logic(n: Index, down: Index, across: Index, first: Index, *rest: Index) -> None:
            step = dot(
                [down % in_block, first % chunk, *rest], dense_strides([in_block, *in_chunk])
            )
            fetch(n, across * tile.columns, (first // chunk + 1) * size + step * share, share)

        tiles = math.ceil(product.rows / tile.rows), math.ceil(product.columns / tile.columns)
        made = nests.nest([self.batch, *tiles, *steps], logic)
        batch, rows, across, first, *rest = made.loops
        block, down = nests.split(rows, in_block)
        *chunks, within = nests.split(first, chunk) if chunk < steps[0] else [first]
        plan.Order([*self._outer(batch, block, across), *chunks, down, within, *rest])
        return made


def _unrolled(product: Product) -> int:
    """How many terms of a sum make one step."""
    return next(size for size in range(_UNROLL, 0, -1) if product.summed[-1] % size == 0)


def _steps(product: Product) -> list[int]:
    return [*product.summed[:-1], product.summed[-1] // _unrolled(product)]
