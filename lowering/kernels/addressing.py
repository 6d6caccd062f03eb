"""Which element of an operand an element of an op's result comes from."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects.analysis.index import Index, dense_strides, dot, unflatten
from milliner.dialects.es import ops
from milliner.dialects.es.values import shape_of, tensor_op
from milliner.dialects.size import Dim, minimum, product, typical

Point = Sequence[Index]


def size_of(value: ir.Value) -> Dim:
    return product(shape_of(value))


def typical_size(value: ir.Value) -> int:
    """The number of elements to weigh costs by."""
    return typical(size_of(value))


def address(point: Point, shape: Sequence[Dim]) -> Index:
    """The position of an element in a dense array."""
    return dot(broadcast(point, shape), dense_strides(shape))


def broadcast(point: Point, shape: Sequence[Dim]) -> list[Index]:
    """The element of an operand of `shape` that is broadcast to `point`."""
    own = point[len(point) - len(shape) :]
    return [Index() if size == 1 else index for index, size in zip(own, shape, strict=True)]


def reshaped(point: Point, shape: Sequence[Dim], new_shape: Sequence[Dim]) -> list[Index]:
    """Flattens only the runs of axes that change, since the quotients might not cancel later."""
    if 0 in shape:
        return [Index()] * len(new_shape)
    moved: list[Index] = []
    start, before = 0, [product(new_shape[:n]) for n in range(len(new_shape) + 1)]
    for stop in range(1, len(shape) + 1):
        count = product(shape[:stop])
        ends = [n for n, each in enumerate(before) if each == count]
        if stop == len(shape) and not ends:  # The totals are other formulas for the same number.
            ends = [len(new_shape)]
        if ends and ends[0] > len(moved):
            flat = address(point[start:stop], shape[start:stop])
            moved += unflatten(flat, new_shape[len(moved) : ends[0]])
            start = stop
    return moved + [Index()] * (len(new_shape) - len(moved))


def source_point(op: ops.TensorOp, operand: ir.Value, point: Point) -> list[Index]:
    """Where a view, a pad or an elementwise op reads `operand`, for the element at `point`."""
    match op:
        case ops.Reshape():
            return reshaped(point, shape_of(op.y), shape_of(operand))
        case ops.Transpose():
            return [point[op.perm.index(axis)] for axis in range(len(point))]
        case ops.Unpack():
            return list(point[:-1])
        case ops.Pad():
            return [index - before for index, before in zip(point, op.before, strict=True)]
        case ops.Slice():
            axes = zip(point, op.starts, op.steps, strict=True)
            return [index * step + start for index, start, step in axes]
        case ops.Expand():  # An open axis may turn out to be 1.
            shape = shape_of(operand)
            sizes = zip(
                broadcast(point, shape), shape, op.shape[len(point) - len(shape) :], strict=True
            )
            return [at if old == new else at * minimum(old - 1, 1) for at, old, new in sizes]
    return broadcast(point, shape_of(operand))


def result_point(op: ops.TensorOp, operand: ir.Value, point: Point) -> list[Index]:
    """The reverse of `source_point`, for an op that uses each element of `operand` once."""
    if isinstance(op, ops.Pad):
        return [index + before for index, before in zip(point, op.before, strict=True)]
    if isinstance(op, ops.Transpose):
        return [point[axis] for axis in op.perm]
    return reshaped(point, shape_of(operand), shape_of(op.y))


def through_views(
    value: ir.Value, point: Point, until: ir.Value | None = None
) -> tuple[ir.Value, Index]:
    """The tensor that `value` is a view of, and the position there of the element at `point`."""
    while not (until and value == until) and isinstance(view := tensor_op(value), ops.View):
        value, point = view.x, source_point(view, view.x, point)
    return value, address(point, shape_of(value))


def any_point(shape: Sequence[Dim]) -> tuple[list[Index], list[Index]]:
    """A variable for each axis, and the conditions that keep them in range."""
    point = [Index.variable(axis) for axis in range(len(shape))]
    return point, [c for at, size in zip(point, shape, strict=True) for c in (at, size - 1 - at)]
