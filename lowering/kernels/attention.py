"""The attention kernel. A few rows of scores at a time are formed, weighted and used."""

import math
from collections.abc import Callable

from milliner.dialects import emit
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.control import emit_loop
from milliner.dialects.nest.index import Index, unflatten
from milliner.dialects.nest.number import Number
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.lines import greater
from milliner.lowering.kernels.matmul import ENOUGH_TASKS
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.products import Tiling
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.kernels.tiles import Product, choose_tile
from milliner.lowering.loops.expand_math import decay

_ROWS_WORTH_PACKING = 64


def attention(kernel: Kernel, op: ops.Attention) -> None:
    *batch, queries, depth = shape_of(op.q)
    keys, width = shape_of(op.v)[-2:]
    heads, dtype = math.prod(batch), working_type(dtype_of(op.y))
    scoring, mixing = Product(queries, keys, [depth]), Product(queries, width, [keys])
    tile = choose_tile([scoring, mixing], kernel.machine, dtype)
    most = max(math.ceil(queries / math.ceil(ENOUGH_TASKS / heads)), _ROWS_WORTH_PACKING)
    tiling = Tiling(heads, nests.evenly(queries, most, tile.rows), tile, dtype)

    scores = Scratch.of([heads, queries, keys], dtype)
    peak, total = Scratch.of([heads, queries], dtype), Scratch.of([heads, queries], dtype)

    def at(n: Index, row: Index, column: Index) -> list[Index]:
        return [*unflatten(n, batch), row, column]

    def score(n: Index, i: Index, j: Index, product: Number) -> None:
        scaled = product * op.scale
        if op.shown is not None:
            scaled = kernel.read(op.shown, at(n, i, j)).select(scaled, 0)
        scores[n, i, j] = scaled if op.mask is None else scaled + kernel.read(op.mask, at(n, i, j))

    def start(n: Index, i: Index) -> None:
        peak[n, i], total[n, i] = -math.inf, 0

    def find_peak(n: Index, i: Index, j: Index) -> None:
        peak[n, i] = greater(peak[n, i], scores[n, i, j])

    def exponentiate(n: Index, i: Index, j: Index) -> None:
        scores[n, i, j] = weight = decay(scores[n, i, j] - peak[n, i])
        total[n, i] += weight

    def invert(n: Index, i: Index) -> None:
        total[n, i] = 1 / total[n, i] if keys else 0
        if op.zero_nan_rows:
            with emit.when(total[n, i].compare("!=", total[n, i]).value):
                total[n, i] = 0
                with emit_loop([Index(0)], [Index(keys)]) as j:
                    scores[n, i, j] = 0

    def on_rows(logic: Callable[..., None], *along: int) -> plan.Nest:
        made = nests.nest([heads, queries, *along], logic)
        tiling.rows_of(made)
        for loop in made.loops[2:]:
            plan.Vectorize(loop)
        return made

    steps: list[plan.Nest | plan.Fuse] = [
        tiling.by_rows(
            scoring,
            lambda n, i, d: kernel.read(op.q, at(n, i, d)),
            lambda n, d, j: kernel.read(op.k, at(n, j, d)),
            score,
        ),
        on_rows(start),
        on_rows(find_peak, keys),
        on_rows(exponentiate, keys),
        on_rows(invert),
        tiling.by_rows(
            mixing,
            lambda n, i, j: scores[n, i, j],
            lambda n, j, d: kernel.read(op.v, at(n, j, d)),
            lambda n, i, d, mixed: kernel.write(at(n, i, d), mixed * total[n, i]),
        ),
    ]
    fused = nests.fuse(steps, 3)
    for buffer in dict.fromkeys(map(kernel.buffer_under, (op.k, op.v))):
        if buffer is not None and queries > tile.rows:
            plan.Cache(buffer, fused.loops[2])
    nests.share(fused.loops[:2], heads * (tile.cycles(scoring) + tile.cycles(mixing)))
