"""The matmul kernels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from milliner.dialects.analysis.index import Index, unflatten
from milliner.dialects.es import ops
from milliner.dialects.es.conditions import may_equal
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.values import dtype_of, rank_of, shape_of
from milliner.dialects.nest.number import Number
from milliner.dialects.size import product, typical
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.anchor import Vectors, anchor, never
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.scalar_ops import working_type

_FEW = 4  # Where so few rows are usual, they are a batch, and often just one.
_TRAITS = {
    "reads_once": never,
    "needs_strides": True,
    "vectors": Vectors.LAST_AXIS,
    "multiply_adds": lambda op: size_of(op.y) * shape_of(op.a)[-1],
}


@anchor(ops.MatMul, **_TRAITS)
def matmul(kernel: Kernel, op: ops.MatMul) -> None:
    a_shape = shape_of(op.a)
    # Against a single matrix, a batch is just more rows.
    rows = a_shape[-2:-1] if rank_of(op.b) > 2 else a_shape[:-1]
    columns = shape_of(op.b)[-1:] if rank_of(op.b) > 1 else ()
    batch = shape_of(op.y)[: rank_of(op.y) - len(rows) - len(columns)]

    def term(rows: Shape, n: Index, i: Index, j: Index, k: Index) -> Number:
        left = kernel.read(op.a, [*unflatten(n, batch), *unflatten(i, rows), k])
        return left * kernel.read(op.b, [*unflatten(n, batch), k, *unflatten(j, columns)])

    def finish(rows: Shape, n: Index, i: Index, j: Index, total: Number) -> None:
        kernel.write([*unflatten(n, batch), *unflatten(i, rows), *unflatten(j, columns)], total)

    for case in _cases(kernel, rows):
        shape = [product(each) for each in (batch, case, columns)]
        given: tuple[Any, ...] = (case,)
        if kernel.takes_steps and not batch:  # Then a few rows cannot be taken one at a time.
            shape, given = shape[1:], (case, Index())
        logic = partial(term, *given), partial(finish, *given)
        nests.summed(shape, a_shape[-1:], working_type(dtype_of(op.a)), *logic)


@anchor(ops.BlockMatMul, **_TRAITS)
def block_matmul(kernel: Kernel, op: ops.BlockMatMul) -> None:
    """What is the same throughout a block is stated for each term. The vectoriser takes it out."""
    *rows, columns = shape_of(op.y)
    dtype = dtype_of(op.y)

    def term(rows: Shape, i: Index, j: Index, k: Index) -> Number:
        row, block = unflatten(i, rows), k // op.block
        whole = kernel.read(op.a, [*row, k]) * kernel.read(op.b, [k, j])
        offset = kernel.read(op.a_means, [*row, block])
        if op.b_zeros is not None:
            offset *= kernel.read(op.b_zeros, [block, j]).cast(dtype)
        scale = kernel.read(op.a_scales, [*row, block]) * kernel.read(op.b_scales, [block, j])
        return (whole.cast(dtype) - offset) * scale

    def finish(rows: Shape, i: Index, j: Index, total: Number) -> None:
        kernel.write([*unflatten(i, rows), j], total)

    for case in _cases(kernel, tuple(rows)):
        shape, depth = [product(case), columns], [shape_of(op.b_scales)[0], op.block]
        nests.summed(shape, depth, dtype, partial(term, case), partial(finish, case))


def _cases(kernel: Kernel, rows: Shape) -> Iterator[Shape]:
    """A single row uses each weight once, so it takes another schedule than many do."""
    may_be_one = all(may_equal(size, 1) for size in rows)
    is_often_one = kernel.takes_steps or typical(product(rows)) <= _FEW
    for count in nests.cases(product(rows), is_often_one and may_be_one):
        yield (1,) * len(rows) if count == 1 else rows
