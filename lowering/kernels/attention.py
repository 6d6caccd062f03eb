"""The attention kernel. Each row of scores is formed, weighted and used on its own."""

import math

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, as_index, unflatten
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_loop
from milliner.dialects.size import Size, product
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.anchor import Vectors, anchor, never
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.reductions import greater
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.loops.expand_math import decay


@anchor(
    ops.Attention,
    reads_once=never,
    needs_strides=True,
    vectors=Vectors.LAST_AXIS,
    multiply_adds=lambda op: (size_of(op.q) + size_of(op.y)) * shape_of(op.k)[-2],
)
def attention(kernel: Kernel, op: ops.Attention) -> None:
    *batch, queries, depth = shape_of(op.q)
    keys, width = shape_of(op.v)[-2:]
    heads, dtype = product(batch), working_type(dtype_of(op.y))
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
        if isinstance(keys, Size):
            total[n, i] = nests.number(keys).compare(">", 0).select(1 / total[n, i], 0)
        else:
            total[n, i] = 1 / total[n, i] if keys else 0
        if op.zero_nan_rows:
            with emit.when(total[n, i].compare("!=", total[n, i]).value):
                total[n, i] = 0
                with emit_loop([Index(0)], [as_index(keys)]) as j:
                    scores[n, i, j] = 0

    def meet(n: Index, i: Index, j: Index, d: Index) -> Number:
        return kernel.read(op.q, at(n, i, d)) * kernel.read(op.k, at(n, j, d))

    def weigh(n: Index, i: Index, d: Index, j: Index) -> Number:
        return scores[n, i, j] * kernel.read(op.v, at(n, j, d))

    def finish(n: Index, i: Index, d: Index, mixed: Number) -> None:
        kernel.write(at(n, i, d), mixed * total[n, i])

    rows = heads, queries
    nests.auto(
        nests.summed([*rows, keys], [depth], dtype, meet, score),
        nests.nest(rows, start),
        nests.nest([*rows, keys], find_peak),
        nests.nest([*rows, keys], exponentiate),
        nests.nest(rows, invert),
        nests.summed([*rows, width], [keys], dtype, weigh, finish),
        shared=len(rows),
    )
