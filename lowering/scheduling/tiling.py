"""Settles on a register tile, and cuts the loops for it. Their order is left to a strategy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.lowering.scheduling.choices import Choices
from milliner.lowering.scheduling.model.access_model import NestModel
from milliner.lowering.scheduling.model.register_tiles import Tile
from milliner.lowering.scheduling.model.tile_candidates import FEW_ROWS, TileAxes
from milliner.lowering.scheduling.steps import Loop, loop_of, present, split, unroll, vectorize

_UNROLL = 4
_STREAMS = 4  # Columns that are stored together. Hardware fetches ahead along so few.
_SHORT_SUM, _LONG_SUM = 7, 128  # Unrolled whole, and twice as far as usual.
_LIGHT = 4  # A body of more instructions has no need of unrolling.


@dataclass
class Cut:
    """The loops of one nest, cut for a tile."""

    batch: list[ir.Value]
    rows: list[Loop]  # Over each size of block, and last over the tiles.
    columns: list[Loop]
    depth: list[ir.Value]  # Over the steps of the sums.
    point: list[ir.Value]  # Within a step.


@dataclass(frozen=True)
class Tiling:
    axes: TileAxes
    tile: Tile
    unrolled: int  # So many instructions of a sum make one step.

    @staticmethod
    def choose(axes: TileAxes, choices: Choices, tiles: Sequence[Tile] = ()) -> Tiling:
        tiles = tiles or axes.tiles
        columns = choices.one_of("tile_columns", tiles[0].columns, (t.columns for t in tiles))
        heights = [tile.rows for tile in tiles if tile.columns == columns]
        rows = choices.one_of("tile_rows", heights[0], heights)
        last, tile = axes.product.summed[-1], Tile(rows, columns, tiles[0].lanes)
        if axes.along_sum or axes.product.instructions.both > _LIGHT:
            return Tiling(axes, tile, 1)
        if axes.block:
            return Tiling(axes, tile, axes.block)
        is_long = last >= _LONG_SUM and axes.product.rows > FEW_ROWS and len(axes.steps) == 1
        usual = _UNROLL * (1 + (is_long and all(axes.main.is_fixed)))
        if axes.dot:  # Its steps are long already, and a partial one takes much code.
            terms = axes.main.extent(axes.summed[-1])
            whole = terms.constant // axes.terms * (terms.constant % axes.terms == 0)
            sizes = [n for n in (2, 4, 8) if terms.is_constant and whole and whole % n == 0]
            return Tiling(axes, tile, choices.one_of("unroll", min(sizes, default=1), [1, *sizes]))
        options = (size for size in (1, 2, 4, 8) if size <= last)
        unrolled = choices.one_of("unroll", last if last <= _SHORT_SUM else usual, options)
        return Tiling(axes, tile, unrolled)

    @property
    def steps(self) -> list[int]:
        """The trips of each loop over the steps of a sum."""
        *outer, last = self.axes.product.summed
        return outer if self.axes.along_sum else [*outer, math.ceil(last / self.unrolled)]

    @property
    def cycles(self) -> float:
        main = self.axes.main
        return main.size(self.axes.batch) * self.tile.cycles(self.axes.product, main.machine.costs)

    def cut(self, step: NestModel, rows: Sequence[int] = (), columns: Sequence[int] = ()) -> Cut:
        """Cut one of the steps into blocks of these sizes, largest first, and then tiles."""
        axes = self.axes
        *down, row = split(loop_of(step, axes.row), *rows, self.tile.rows)
        *across, column = split(loop_of(step, axes.column), *columns, self.tile.columns)
        depth = [step.loops[loop] for loop in axes.summed] if step is axes.main else []
        term = in_lane = None
        if axes.along_sum:
            term = depth.pop() if depth else None
            vectorize(step, axes.vector if term else None, term)
            unroll(row, column)
        else:
            if depth and axes.dot:
                sizes = self.unrolled * axes.terms, (axes.block or 1) * axes.terms
                depth[-1], term, in_lane = present(*split(depth[-1], *sizes))
            elif depth:
                depth[-1], term = present(*split(depth[-1], self.unrolled))
            unroll(term, row, in_lane)
            vectorize(step, axes.column, column)
        batch = [step.loops[loop] for loop in axes.batch]
        return Cut(batch, down, across, depth, present(term, row, column, in_lane))

    def cut_transposed(self, step: NestModel, block_rows: int) -> Cut:
        """Cut a step that has no sums into the same panels, but with vectors down the rows."""
        axes = self.axes
        block, down, row = split(loop_of(step, axes.row), block_rows, self.tile.lanes)
        panel, across, column = split(loop_of(step, axes.column), self.tile.columns, _STREAMS)
        vectorize(step, axes.row, row)
        batch = [step.loops[loop] for loop in axes.batch]
        return Cut(batch, [block, None], [panel], [], present(across, down, column, row))
