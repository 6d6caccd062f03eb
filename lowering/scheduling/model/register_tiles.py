"""Register tiles for sums, derived from the machine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from milliner.dialects.machine import Costs, Machine
from milliner.dialects.scalar_type import ScalarType

_MAX_ROWS = 8  # Each may be a stream of its own, and a set of the first cache has eight lines.
_MAX_VECTORS = 8
_MAX_INSTRUCTIONS = 64  # In one step of a tile. More would gain nothing, and be slow to compile.


class Counts(NamedTuple):
    """How much of something a step takes for each row, each vector of a row, and each of both."""

    row: float = 0
    column: float = 0
    both: float = 0

    def total(self, rows: int, vectors: int) -> float:
        return self.row * rows + self.column * vectors + self.both * rows * vectors


@dataclass(frozen=True)
class Product:
    """`rows x columns` sums. By default, those of `rows x depth` times `depth x columns`."""

    rows: int
    columns: int
    summed: Sequence[int]  # The loops that make up the depth.
    instructions: Counts = Counts(both=1)  # noqa: RUF009 - Immutable.
    loads: Counts = Counts(row=1, column=1)  # noqa: RUF009
    streamed: Counts = Counts(column=1)  # noqa: RUF009 - The loads that miss the first cache.
    sums: int = 1  # At each point.
    block: int = 0  # So many steps are summed apart and then scaled, if any are.

    @property
    def depth(self) -> int:
        return math.prod(self.summed)

    def cycles(self, machine: Machine, dtype: ScalarType) -> float:
        """With the best tile, and a right operand that comes from memory."""
        streaming = self.depth * self.columns * dtype.bytes * machine.costs.memory_byte
        return max(tiles_for([self], machine, dtype)[0].cycles(self, machine.costs), streaming)


@dataclass(frozen=True)
class Tile:
    """The block of a product's result that stays in registers while its sums are formed."""

    rows: int
    columns: int
    lanes: int

    @property
    def vectors(self) -> int:
        return self.columns // self.lanes

    def cycles(self, product: Product, costs: Costs) -> float:
        """An estimate of the time for the whole product, partial tiles included."""

        def step(rows: int, columns: int) -> float:
            vectors = math.ceil(columns / self.lanes)
            loads = product.loads.total(rows, vectors)
            issuing = max(product.instructions.total(rows, vectors), loads) / costs.ports
            waiting = product.streamed.total(rows, vectors) * costs.l2_vector
            return max(issuing, waiting, costs.latency) + loads / 16

        return product.depth * sum(
            down * across * step(rows, columns)
            for rows, down in _pieces(product.rows, self.rows)
            for columns, across in _pieces(product.columns, self.columns)
        )


def tile_width(machine: Machine, dtype: ScalarType, *, is_scaled: bool = False) -> int:
    """The columns of the usual tile.

    Sums that are scaled by blocks keep a block of each column in registers, so have one vector.
    """
    vectors = 1 if is_scaled else 4 if machine.vector_registers >= 32 else 2
    return machine.lanes(dtype.bytes) * vectors


def panel_width(machine: Machine, dtype: ScalarType, *, is_scaled: bool = False) -> int:
    """How many columns of a packed matrix lie together.

    It does not depend on a product's size, so that all shapes of a model share their weights. Where
    machines share them, it is the narrowest tile that holds the widest vector.
    """
    narrowest = min(tile_width(each, dtype, is_scaled=is_scaled) for each in machine.readers)
    return max(narrowest, *(each.lanes(dtype.bytes) for each in machine.readers))


def tiles_for(
    products: Sequence[Product], machine: Machine, dtype: ScalarType, lanes: int = 0
) -> list[Tile]:
    """The tiles that fit the registers, with the one that does all of `products` soonest first."""
    lanes, first = lanes or machine.lanes(dtype.bytes), products[0]
    is_fused = (machine.has_fma or not dtype.is_float) and first.instructions.both <= 1
    spare = 1 if is_fused else 2  # A broadcast, and perhaps something on its way to a sum.

    def fits(rows: int, vectors: int) -> bool:
        kept = (vectors if rows > 1 else 1) * min(math.ceil(first.loads.column), 2)
        kept = first.block + 2 if first.block else kept
        return rows * vectors == 1 or (
            rows * vectors * first.sums + kept + spare <= max(machine.vector_registers, 8)
            and first.instructions.total(rows, vectors) <= _MAX_INSTRUCTIONS
        )

    candidates = [
        Tile(rows, vectors * lanes, lanes)
        for vectors in range(
            1, (1 if first.block else min(_MAX_VECTORS, _widest(products, lanes))) + 1
        )
        for rows in range(1, min(_MAX_ROWS, max(each.rows for each in products)) + 1)
        if fits(rows, vectors)
    ]
    # A vector must never straddle two panels.
    usual, panel = (
        f(machine, dtype, is_scaled=bool(first.block)) for f in (tile_width, panel_width)
    )
    widest = max(each.columns for each in products)

    def is_whole(columns: int) -> bool:
        return columns % usual == 0 and (columns % panel == 0 or panel % columns == 0)

    whole = [t for t in candidates if lanes == 1 or is_whole(t.columns) or t.columns >= widest]
    return sorted(
        whole or candidates, key=lambda tile: sum(tile.cycles(x, machine.costs) for x in products)
    )


def _widest(products: Sequence[Product], lanes: int) -> int:
    return math.ceil(max(each.columns for each in products) / lanes)


def _pieces(length: int, tile: int) -> list[tuple[int, int]]:
    """The sizes that `length` is cut into, and how many there are of each."""
    return [(size, count) for size, count in ((tile, length // tile), (length % tile, 1)) if size]
