"""The matmul kernel. A task is one panel of `b` against a block of `a` that stays in cache."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, rank_of, shape_of
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.facts import Facts
from milliner.dialects.nest.index import Index, unflatten
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point, broadcast, through_views
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.products import Tiling
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.kernels.tiles import Product, choose_tile, panel_width

ENOUGH_TASKS = 16
_CACHE_LINE = 64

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
    cached_rows = kernel.machine.l2_bytes // 2 // max(row_elements * dtype.bytes, 1)
    blocks = math.ceil(ENOUGH_TASKS / (batch * math.ceil(product.columns / tile.columns)))
    most = max(min(cached_rows, math.ceil(product.rows / blocks)), 4 * tile.rows)
    tiling = Tiling(
        batch, nests.evenly(product.rows, most, tile.rows), tile, dtype, columns_outside=True
    )

    buffer = kernel.buffer_under(b.value) if product.rows > tile.rows else None
    in_panels = _is_in_panels(b, product, panel_width(kernel.machine, dtype))
    streams = buffer is not None and in_panels and batch * product.columns > tile.columns
    fused = tiling.multiply(
        product,
        lambda *at: kernel.read(a.value, a.locate(*at)),
        lambda *at: kernel.read(b.value, b.locate(*at)),
        lambda n, i, j, total: kernel.write(in_result(n, i, j), total),
        before=[_fetch_next_panel(buffer, b, product, tiling)] if streams else [],
    )
    if buffer is not None and not in_panels:
        plan.Cache(buffer, fused.loops[3])
    nests.share(fused.loops[:3], batch * tile.cycles(product))


def _is_in_panels(b: Matrices, product: Product, width: int) -> bool:
    """Whether the first `width` columns lie together, row after row, as packed weights do."""
    k, j = map(Index.variable, "kj")
    width = min(width, product.columns)
    address = Facts([k, product.depth - 1 - k, j, width - 1 - j]).simplify(b.address(Index(), k, j))
    return (address - k * width - j * (width > 1)).is_constant


def _fetch_next_panel(buffer: ir.Value, b: Matrices, product: Product, tiling: Tiling) -> plan.Nest:
    """Weights come from memory. Each tile fetches a part of the panel that the next task needs."""
    tile = tiling.tile
    line = _CACHE_LINE // dtype_of(b.value).bytes
    panel, tiles = product.depth * tile.columns, tiling.block_rows // tile.rows

    def fetch(n: Index, _block: Index, across: Index, down: Index, step: Index) -> None:
        ahead = b.address(n, Index(), across * tile.columns) + panel + (down * lines + step) * line
        at = Number(ahead.emit(), ScalarType.index).binary("min", buffer.type.shape[0] - 1)
        second_level = ir.IntegerAttr.get(ScalarType.int32.in_register, 2)
        hints = {"isWrite": False, "isDataCache": True, "localityHint": second_level}
        emit.operation("memref.prefetch", [buffer, at.value], [], 0, **hints)

    lines = math.ceil(panel / line / tiles)
    blocks = math.ceil(product.rows / tiling.block_rows)
    return nests.nest(
        [tiling.batch, blocks, math.ceil(product.columns / tile.columns), tiles, lines], fetch
    )
