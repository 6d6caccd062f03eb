"""The matmul kernel. A task is one panel of `b` against a block of `a` that stays in cache."""

import math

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
from milliner.lowering.kernels.addressing import size_of, through_views
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.products import Tiling
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.kernels.tiles import Product, choose_tile, panel_width

ENOUGH_TASKS = 16
_CACHE_LINE = 64


def matmul(kernel: Kernel, op: ops.MatMul) -> None:
    a_shape, dtype = shape_of(op.a), working_type(dtype_of(op.y))
    # Against a single matrix, a batch is just more rows.
    rows = a_shape[-2:-1] if rank_of(op.b) > 2 else a_shape[:-1]
    columns = shape_of(op.b)[-1:] if rank_of(op.b) > 1 else ()
    batch = shape_of(op.y)[: rank_of(op.y) - len(rows) - len(columns)]
    product = Product(math.prod(rows), math.prod(columns), a_shape[-1])

    def in_b(n: Index, k: Index, j: Index) -> list[Index]:
        return [*unflatten(n, batch), k, *unflatten(j, columns)]

    def left(n: Index, i: Index, k: Index) -> Number:
        return kernel.read(op.a, [*unflatten(n, batch), *unflatten(i, rows), k])

    def finish(n: Index, i: Index, j: Index, total: Number) -> None:
        kernel.write([*unflatten(n, batch), *unflatten(i, rows), *unflatten(j, columns)], total)

    tiling = _tiling(kernel, product, math.prod(batch), dtype)
    panel = panel_width(kernel.machine, dtype)
    source, first_panel = through_views(
        op.b, in_b(Index(), *map(Index.variable, "kj"))[-rank_of(op.b) :]
    )
    in_panels = _is_panel(first_panel, product, panel)
    buffer = kernel.inputs.get(source)
    reused = product.rows > tiling.tile.rows
    before = []
    if buffer is not None and in_panels and reused and not batch and product.columns > panel:
        before.append(_fetch_next_panel(buffer, source, product, tiling))
    fused = tiling.multiply(product, left, lambda *at: kernel.read(op.b, in_b(*at)), finish, before)
    if buffer is not None and reused and not in_panels:
        plan.Cache(buffer, fused.loops[3])
    nests.share(fused.loops[:3], tiling.batch * tiling.tile.cycles(product))


def _tiling(kernel: Kernel, product: Product, batch: int, dtype: ScalarType) -> Tiling:
    tile = choose_tile([product], kernel.machine, dtype)
    cached_rows = kernel.machine.l2_bytes // 2 // max(product.depth * dtype.bytes, 1)
    blocks = math.ceil(ENOUGH_TASKS / (batch * math.ceil(product.columns / tile.columns)))
    most = max(min(cached_rows, math.ceil(product.rows / blocks)), 4 * tile.rows)
    return Tiling(
        batch, nests.evenly(product.rows, most, tile.rows), tile, dtype, columns_outside=True
    )


def _is_panel(address: Index, product: Product, width: int) -> bool:
    """Whether the first `width` columns lie together, row after row, as packed weights do."""
    k, j = map(Index.variable, "kj")
    width = min(width, product.columns)
    address = Facts([k, product.depth - 1 - k, j, width - 1 - j]).simplify(address)
    return (address - k * width - j * (width > 1)).is_constant


def _fetch_next_panel(
    buffer: ir.Value, source: ir.Value, product: Product, tiling: Tiling
) -> plan.Nest:
    """Weights come from memory. Each tile fetches a part of the panel that the next task needs."""
    tile = tiling.tile
    line = _CACHE_LINE // dtype_of(source).bytes
    panel, tiles = product.depth * tile.columns, tiling.block_rows // tile.rows
    lines = math.ceil(panel / line / tiles)

    def fetch(_n: Index, _block: Index, across: Index, down: Index, step: Index) -> None:
        ahead = (across + 1) * panel + (down * lines + step) * line
        at = Number(ahead.emit(), ScalarType.index).binary("min", size_of(source) - 1)
        locality = ir.IntegerAttr.get(ScalarType.int32.in_register, 2)
        emit.operation(
            "memref.prefetch",
            [buffer, at.value],
            isWrite=False,
            localityHint=locality,
            isDataCache=True,
        )

    blocks, panels = (
        math.ceil(product.rows / tiling.block_rows),
        math.ceil(product.columns / tile.columns),
    )
    return nests.nest([1, blocks, panels, tiles, lines], fetch)
