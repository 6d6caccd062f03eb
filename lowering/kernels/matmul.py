"""The matmul kernel. A task is one panel of `b` against a block of `a` that stays in cache."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, rank_of, shape_of
from milliner.dialects.machine import Machine
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.facts import Facts
from milliner.dialects.nest.index import Index, unflatten
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point, broadcast, size_of, through_views
from milliner.lowering.kernels.channels import is_blocked
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.products import Fetch, Tiling
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.kernels.tiles import CACHE_LINE, Product, Tile, choose_tile, panel_width

ENOUGH_TASKS = 16

Locator = Callable[[Index, Index, Index], Point]  # From a batch, a row and a column.


@dataclass
class Matrices:
    """A tensor seen as a batch of matrices."""

    value: ir.Value
    locate: Locator

    def address(self, *at: Index) -> Index:
        return through_views(self.value, broadcast(self.locate(*at), shape_of(self.value)))[1]


def matmul(kernel: Kernel, op: ops.MatMul) -> None:
    a_shape = shape_of(op.a)
    # Against a single matrix, a batch is just more rows.
    rows = a_shape[-2:-1] if rank_of(op.b) > 2 else a_shape[:-1]
    columns = shape_of(op.b)[-1:] if rank_of(op.b) > 1 else ()
    batch = shape_of(op.y)[: rank_of(op.y) - len(rows) - len(columns)]
    multiply(
        kernel,
        math.prod(batch),
        Product(math.prod(rows), math.prod(columns), a_shape[-1:]),
        Matrices(op.a, lambda n, i, k: [*unflatten(n, batch), *unflatten(i, rows), k]),
        Matrices(op.b, lambda n, k, j: [*unflatten(n, batch), k, *unflatten(j, columns)]),
        lambda n, i, j: [*unflatten(n, batch), *unflatten(i, rows), *unflatten(j, columns)],
        row_elements=a_shape[-1],
    )


def multiply(
    kernel: Kernel,
    batch: int,
    product: Product,
    a: Matrices,
    b: Matrices,
    in_result: Locator,
    row_elements: int,
) -> None:
    """Write the nests for `a @ b`. Each further row of `a` brings `row_elements` into the cache."""
    dtype = working_type(dtype_of(a.value))
    tile = choose_tile([product], kernel.machine, dtype)
    cached_rows = kernel.machine.l2_bytes * 3 // 4 // max(row_elements * dtype.bytes, 1)
    blocks = math.ceil(ENOUGH_TASKS / (batch * math.ceil(product.columns / tile.columns)))
    most = max(min(cached_rows, math.ceil(product.rows / blocks)), 4 * tile.rows)
    tiling = Tiling(batch, nests.evenly(product.rows, most, tile.rows), tile, dtype)

    def finish(n: Index, i: Index, j: Index, total: Number) -> None:
        kernel.write(in_result(n, i, j), total)
        if is_scattered:  # Hardware does not foresee the next tile's rows.
            assert kernel.anchor
            below = in_result(n, i + tile.rows, j + tile.columns - 1)
            kernel.prefetch(kernel.result, kernel.follow(kernel.anchor.y, below))

    is_large = size_of(kernel.result) * dtype.bytes > kernel.machine.l2_bytes // 2
    is_scattered = is_large and product.columns > tile.columns and not is_blocked(kernel.result)
    is_reused = product.rows > tile.rows
    in_panels = _is_in_panels(b, product, panel_width(kernel.machine, dtype))
    fused, down = tiling.by_panels(
        product,
        lambda *at: kernel.read(a.value, a.locate(*at)),
        lambda *at: kernel.read(b.value, b.locate(*at)),
        finish,
        chunk_depth(tile, kernel.machine, dtype) if is_reused else product.depth,
        fetcher(kernel, b)
        if is_reused and in_panels and batch * product.columns > tile.columns
        else None,
    )
    if is_reused and not in_panels and (buffer := kernel.buffer_under(b.value)):
        plan.Cache(buffer, down)
    nests.share(fused.loops[:3], batch * tile.cycles(product))


def _is_in_panels(b: Matrices, product: Product, width: int) -> bool:
    """Whether the first `width` columns lie together, row after row, as packed weights do."""
    k, j = map(Index.variable, "kj")
    width = min(width, product.columns)
    address = Facts([k, product.depth - 1 - k, j, width - 1 - j]).simplify(b.address(Index(), k, j))
    return (address - k * width - j * (width > 1)).is_constant


def chunk_depth(tile: Tile, machine: Machine, dtype: ScalarType) -> int:
    """So many rows of a panel, and as many being fetched, leave most of the cache to `a`."""
    return machine.l2_bytes // 8 // (tile.columns * dtype.bytes)


def fetcher(kernel: Kernel, b: Matrices) -> Fetch | None:
    """Weights come from memory. To fetch past their end is harmless, and often gets the next."""
    buffer = kernel.buffer_under(b.value)

    def fetch(n: Index, j: Index, offset: Index, count: int) -> None:
        for line in range(0, count, CACHE_LINE // dtype_of(b.value).bytes):
            emit.prefetch(buffer, (b.address(n, Index(), j) + offset + line).emit())

    return fetch if buffer else None
