"""The scatter kernel, whose addresses depend on the data."""

from milliner.dialects.analysis.index import Index, unflatten
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.size import product
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point, address, size_of
from milliner.lowering.kernels.anchor import anchor
from milliner.lowering.kernels.kernel import Kernel, checked_index
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.pointwise import sweep
from milliner.lowering.kernels.scalar_ops import widened


@anchor(ops.Scatter, reads_once=lambda op, operand: operand != op.indices)
def scatter(kernel: Kernel, op: ops.Scatter) -> None:
    """Copy `x`, unless the kernel overwrites it, and then apply the updates in order."""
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

    if not kernel.overwrites:
        sweep(shape, copy, lambda at: [address(at, shape), *kernel.addresses(op.x, at)])
    columns = product(shape[1:])
    if size_of(op.updates) != 0:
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
