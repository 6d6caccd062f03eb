"""Register tiles for matrix products, derived from the machine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from milliner.dialects.machine import Machine
from milliner.dialects.scalar_type import ScalarType

CACHE_LINE = 64

# Cores of the last decade start two multiply-adds and two loads a cycle, and wait four for a sum.
_PORTS = 2
_LATENCY = 4
_PANEL_CYCLES = 1.75  # For a vector of the right matrix, which comes from the second cache.
_MAX_ROWS = 12
_MAX_VECTORS = 8


@dataclass(frozen=True)
class Product:
    """`rows x depth` times `depth x columns`."""

    rows: int
    columns: int
    summed: Sequence[int]  # The loops that make up the depth.

    @property
    def depth(self) -> int:
        return math.prod(self.summed)


@dataclass(frozen=True)
class Tile:
    """The block of a product's result that stays in registers while its sums are formed."""

    rows: int
    columns: int
    lanes: int

    def cycles(self, product: Product) -> float:
        """An estimate of the time for the whole product, partial tiles included."""

        def step(rows: int, columns: int) -> float:
            vectors = math.ceil(columns / self.lanes)
            loads = rows + vectors
            limits = rows * vectors / _PORTS, loads / _PORTS, vectors * _PANEL_CYCLES, _LATENCY
            return max(limits) + loads / 16

        return product.depth * sum(
            down * across * step(rows, columns)
            for rows, down in _pieces(product.rows, self.rows)
            for columns, across in _pieces(product.columns, self.columns)
        )


def panel_width(machine: Machine, dtype: ScalarType) -> int:
    """How many columns of a packed matrix lie together.

    It does not depend on a product's size, so that all shapes of a model share their weights.
    """
    return machine.lanes(dtype.bytes) * (4 if machine.vector_registers >= 32 else 2)


def choose_tile(
    products: Sequence[Product], machine: Machine, dtype: ScalarType, columns: int = 0
) -> Tile:
    """The tile that fits the registers and does all of `products` soonest, of any `columns`."""
    lanes, panel = machine.lanes(dtype.bytes), panel_width(machine, dtype)
    spare = 1 if machine.has_fma and dtype.is_float else 2  # A broadcast, and perhaps a product.
    registers = max(machine.vector_registers, 8)
    candidates = [
        Tile(rows, vectors * lanes, lanes)
        for vectors in range(1, _MAX_VECTORS + 1)
        for rows in range(1, _MAX_ROWS + 1)
        if rows * vectors + (vectors if rows > 1 else 1) + spare <= registers
        and columns in (0, vectors * lanes)
        and (vectors * lanes % panel == 0 or all(vectors * lanes >= p.columns for p in products))
    ]
    return min(candidates, key=lambda tile: sum(map(tile.cycles, products)))


def _pieces(length: int, tile: int) -> list[tuple[int, int]]:
    """The sizes that `length` is cut into, and how many there are of each."""
    return [(size, count) for size, count in ((tile, length // tile), (length % tile, 1)) if size]
