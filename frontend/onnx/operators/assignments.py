"""`x[:, k] = v`, which exporters write as a scatter over a grid of indices, needs no scatter."""

import numpy as np
from mlir import ir

from milliner import es
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of, tensor_op
from milliner.dialects.size import product
from milliner.es import Tensor
from milliner.importing.common import positions


def as_assignment(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor | None:
    """`ScatterND` as a `Where`, if `indices` take all of each axis or one known place of it."""
    with x.emitter.building():
        grid, rank = tensor_op(indices.ir_value), indices.ndim - 1
        if not isinstance(grid, ops.Concat) or grid.axis not in (-1, rank):
            return None
        columns = [_column(x, each) for each in grid.xs]
    sizes = indices.shape[:-1]
    if not len(columns) == rank == indices.shape[-1] <= x.ndim:
        return None
    if updates.shape != sizes + x.shape[rank:]:
        return None
    chosen = x.builder.constant(True)
    for axis, (column, size, full) in enumerate(zip(columns, sizes, x.shape, strict=False)):
        match column:
            case ("place", place) if size == 1 and isinstance(full, int) and -full <= place < full:
                chosen &= positions(x, axis) == place % full
            case ("axis", along) if along == axis and size == full:
                pass
            case _:
                return None
    return es.Where(chosen, updates, x)


def _column(like: Tensor, value: ir.Value) -> tuple[str, int] | None:
    """The one place that `value` holds, or the axis along which it counts from 0."""
    op, shape = tensor_op(value), shape_of(value)
    known = like.emitter.known_value(value) if product(shape) == 1 or len(shape) == 1 else None
    if known is not None and known.size == 1:
        return "place", int(known.item())
    if isinstance(op, ops.Iota) or (known is not None and (known == np.arange(known.size)).all()):
        return "axis", 0
    if isinstance(op, ops.Cast) and dtype_of(op.x) is op.to:
        return _column(like, op.x)
    if not isinstance(op, ops.Expand | ops.Reshape):
        return None
    if (inner := _column(like, op.x)) is None or inner[0] == "place":
        return inner
    before, axis = shape_of(op.x), inner[1]
    if isinstance(op, ops.Expand):
        moved = axis + len(shape) - len(before)
        return ("axis", moved) if shape[moved] == before[axis] else None
    old, new = ([at for at, size in enumerate(each) if size != 1] for each in (before, shape))
    is_same = [before[at] for at in old] == [shape[at] for at in new]
    return ("axis", new[old.index(axis)]) if is_same and axis in old else None
