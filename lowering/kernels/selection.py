"""Kernels whose addresses depend on the data: scatter, and the search for the largest."""

import math

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.control import emit_loop
from milliner.dialects.nest.index import Index, unflatten
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point, address, size_of
from milliner.lowering.kernels.kernel import Kernel, checked_index
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.pointwise import sweep
from milliner.lowering.kernels.scalar_ops import widened, working_type


def scatter(kernel: Kernel, op: ops.Scatter, *, overwrites: bool) -> None:
    """Copy `x`, unless the kernel `overwrites` it, and then apply the updates in order."""
    shape, dtype = shape_of(op.x), dtype_of(op.x)
    is_final = kernel.result == op.y
    y = Scratch(kernel.output, dtype) if is_final else Scratch.of([size_of(op.y)], dtype)

    def copy(point: Point) -> None:
        y[[address(point, shape)]] = kernel.read(op.x, point).cast(dtype)

    def update(column: Index, number: Index) -> None:
        which, within = unflatten(number, shape_of(op.indices)), unflatten(column, shape[1:])
        place = [checked_index(kernel.read(op.indices, which), shape[0]) * columns + column]
        element = kernel.read(op.updates, [*which, *within])
        if op.reduction != "none":
            element = widened(y[place]).binary(op.reduction, element)
        y[place] = element.cast(dtype)

    if not overwrites:
        sweep(shape, copy, lambda at: [address(at, shape), *kernel.addresses(op.x, at)])
    columns = math.prod(shape[1:])
    if size_of(op.updates):
        nests.auto(nests.nest([columns, size_of(op.indices)], update), shared=1)
    if not is_final:
        sweep(
            shape,
            lambda at: kernel.write(at, y[[address(at, shape)]]),
            lambda at: [
                address(at, shape),
                *kernel.addresses(kernel.result, kernel.follow(op.y, at)),
            ],
        )


def top_k(kernel: Kernel, op: ops.ArgTopK) -> None:
    """A knockout tournament for each row. Each winner retires, and its matches are played again.

    Node `n` holds the winner of nodes `2n` and `2n + 1`; the players start at node `length`.
    """
    *outer, length = shape_of(op.x)
    rounds, dtype = (2 * length - 1).bit_length() - 1, working_type(dtype_of(op.x))
    retired = length  # A player who loses every match.

    def play(row: Index) -> None:
        point = unflatten(row, outer)
        keys, tree = _private(length + 1, dtype), _private(2 * length, ScalarType.int64)

        def match(node: Index) -> None:
            a, b = tree[[2 * node]], tree[[2 * node + 1]]
            x, y = keys[[_index(a)]], keys[[_index(b)]]
            x, y = (x, y) if op.largest else (y, x)
            wins = _above(x, y) | (_above(y, x) ^ 1) & a.compare("<", b)
            tree[[node]] = (wins & a.compare("!=", retired) | b.compare("==", retired)).select(a, b)

        keys[[Index(retired)]] = 0
        with emit_loop([Index()], [Index(length)]) as at:
            keys[[at]] = kernel.read(op.x, [*point, at])
            tree[[at + length]] = Number(at.emit(), ScalarType.index).cast(ScalarType.int64)
        with emit_loop([Index(1)], [Index(length)]) as at:
            match(length - at)
        with emit_loop([Index()], [Index(op.k)]) as rank:
            winner = tree[[Index(1)]]
            kernel.write([*point, rank], winner)
            tree[[_index(leaf := winner + length)]] = retired
            with emit_loop([Index(1)], [Index(rounds + 1)]) as height:
                node = leaf >> Number(height.emit(), ScalarType.index).cast(ScalarType.int64)
                if length > 1:  # Some leaves are a round nearer the final, and play it twice.
                    match(_index(node.binary("max", 1)))

    nests.auto(nests.nest([math.prod(outer)], play), shared=1)


def _private(size: int, dtype: ScalarType) -> Scratch:
    return Scratch(plan.Temp(ir.MemRefType.get([size], dtype.in_memory)).buffer, dtype)


def _index(number: Number) -> Index:
    return Index.variable(number.cast(ScalarType.index).value)


def _above(a: Number, b: Number) -> Number:
    above = a.compare(">", b)
    return above | a.compare("!=", a) & b.compare("==", b) if a.dtype.is_float else above
