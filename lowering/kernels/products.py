"""A batch of matrix products as two nests fused on a register tile: the sums, then their use."""

from __future__ import annotations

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
_UNROLL = 4


@dataclass
class Tiling:
    """How the rows and columns of some products are cut: into blocks of rows, then tiles."""

    batch: int
    block_rows: int
    tile: Tile
    dtype: ScalarType
    columns_outside: bool  # Whether a block's tiles go column by column, or row by row.

    def multiply(
        self,
        product: Product,
        left: Matrix,
        right: Matrix,
        finish: Callable[[Index, Index, Index, Number], None],
        before: Sequence[plan.Nest] = (),
    ) -> plan.Fuse:
        """The fused loops are the batch, the block, and the two over tiles.

        Nests in `before` have those four first, and run ahead of each tile.
        """
        shape = [self.batch, product.rows, product.columns]
        sums = Scratch.of(shape, self.dtype, zeroed=True)

        def accumulate(n: Index, i: Index, j: Index, *digits: Index) -> None:
            k = dot(digits, dense_strides(product.summed))
            sums[n, i, j] += left(n, i, k) * right(n, k, j)

        summing = nests.nest([*shape, *product.summed], accumulate)
        step = next(size for size in range(_UNROLL, 0, -1) if product.summed[-1] % size == 0)
        depth = [*summing.loops[3:-1], *nests.split(summing.loops[-1], step)]
        self._tile(summing, depth)
        plan.Unroll(depth[-1])
        using = nests.nest(shape, lambda n, i, j: finish(n, i, j, sums[n, i, j]))
        self._tile(using, [])
        return nests.fuse([*before, summing, using], 4)

    def rows_of(self, made: plan.Nest) -> list[ir.Value]:
        """Cut a nest's second loop as the products' rows are: block, tile, row."""
        return nests.split(made.loops[1], self.block_rows, self.tile.rows)

    def _tile(self, made: plan.Nest, depth: Sequence[ir.Value]) -> None:
        block, down, row = self.rows_of(made)
        across, column = nests.split(made.loops[2], self.tile.columns)
        tiles = [across, down] if self.columns_outside else [down, across]
        plan.Order([made.loops[0], block, *tiles, *depth, row, column])
        plan.Unroll(row)
        plan.Vectorize(column)
