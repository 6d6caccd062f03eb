"""Settles on a register tile, and cuts the loops for it. Their order is left to a strategy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.lowering.scheduling.choices import Choices
from milliner.lowering.scheduling.model.access_model import Logic
from milliner.lowering.scheduling.model.register_tiles import (
    Tile,
)
from milliner.lowering.scheduling.model.tile_candidates import FEW_ROWS, Roles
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
    roles: Roles
    tile: Tile
    unrolled: int  # So many terms of a sum make one step.

    @staticmethod
    def choose(roles: Roles, choices: Choices, tiles: Sequence[Tile] = ()) -> Tiling:
        tiles = tiles or roles.tiles
        columns = choices.one_of("tile_columns", tiles[0].columns, (t.columns for t in tiles))
        heights = [tile.rows for tile in tiles if tile.columns == columns]
        rows = choices.one_of("tile_rows", heights[0], heights)
        last, tile = roles.product.summed[-1], Tile(rows, columns, tiles[0].lanes)
        if roles.along_sum or roles.product.instructions.both > _LIGHT:
            return Tiling(roles, tile, 1)
        is_long = last >= _LONG_SUM and roles.product.rows > FEW_ROWS and len(roles.steps) == 1
        usual = _UNROLL * (1 + (is_long and all(roles.main.is_fixed)))
        options = (size for size in (1, 2, 4, 8) if size <= last)
        unrolled = choices.one_of("unroll", last if last <= _SHORT_SUM else usual, options)
        return Tiling(roles, tile, unrolled)

    @property
    def steps(self) -> list[int]:
        """The trips of each loop over the steps of a sum."""
        *outer, last = self.roles.product.summed
        return outer if self.roles.along_sum else [*outer, math.ceil(last / self.unrolled)]

    @property
    def cycles(self) -> float:
        return self.roles.main.size(self.roles.batch) * self.tile.cycles(self.roles.product)

    def cut(self, step: Logic, rows: Sequence[int] = (), columns: Sequence[int] = ()) -> Cut:
        """Cut one of the steps into blocks of these sizes, largest first, and then tiles."""
        roles = self.roles
        *down, row = split(loop_of(step, roles.row), *rows, self.tile.rows)
        *across, column = split(loop_of(step, roles.column), *columns, self.tile.columns)
        depth = [step.nest.loops[loop] for loop in roles.summed] if step is roles.main else []
        term = None
        if roles.along_sum:
            term = depth.pop() if depth else None
            vectorize(step, roles.vector if term else None, term)
            unroll(row, column)
        else:
            if depth:
                depth[-1], term = present(*split(depth[-1], self.unrolled))
            unroll(term, row)
            vectorize(step, roles.column, column)
        batch = [step.nest.loops[loop] for loop in roles.batch]
        return Cut(batch, down, across, depth, present(term, row, column))

    def cut_transposed(self, step: Logic, block_rows: int) -> Cut:
        """Cut a step that has no sums into the same panels, but with vectors down the rows."""
        roles = self.roles
        block, down, row = split(loop_of(step, roles.row), block_rows, self.tile.lanes)
        panel, across, column = split(loop_of(step, roles.column), self.tile.columns, _STREAMS)
        vectorize(step, roles.row, row)
        batch = [step.nest.loops[loop] for loop in roles.batch]
        return Cut(batch, [block, None], [panel], [], present(across, down, column, row))
