"""Lets a look-up read the packed weights of a product that has the same table, as tied embeddings
do, so that the table is stored once.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.narrow_weights import compact
from milliner.dialects.es.numerics import is_float
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import (
    behind_views,
    constant,
    is_narrow_constant,
    known_value,
    rank_of,
    shape_of,
    tensor_op,
)
from milliner.dialects.navigate import descendants, enclosing
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, rule
from milliner.lowering.kernels.addressing import size_of


@rule(ops.Gather)
def share_table(op: ops.Gather) -> Replacement:
    """Codes may differ by what a zero point makes up for."""
    if not _is_stored(op.x):
        return None
    source = behind_views(op.x)
    narrow = source if isinstance(source, ops.Dequantize) else None
    table = narrow.x if narrow else op.x
    for weights in _weights_like(table, op.operation):
        ours, theirs = known_value(table, {}), known_value(weights, {})
        if ours is None or theirs is None:
            return None
        for order in (1, 0), (0, 1):
            turned = theirs.transpose(order).reshape(ours.shape)
            if ours.dtype == turned.dtype and np.array_equal(ours, turned):
                zero_point = narrow and narrow.zero_point
            elif narrow and (zeros := _zero_points(narrow, ours, turned)) is not None:
                with ir.InsertionPoint(narrow.operation):
                    zero_point = constant(zeros)
            else:
                continue
            with ir.InsertionPoint((narrow or op).operation):
                shared = ops.Reshape(ops.Transpose(_copied(weights), order).y, ours.shape).y
                if not narrow:
                    return replace(op, x=shared).y
                narrow.y.replace_all_uses_with(replace(narrow, x=shared, zero_point=zero_point).y)
            return IN_PLACE
    return None


def _is_stored(value: ir.Value) -> bool:
    return isinstance(behind_views(value), ops.Constant) or is_narrow_constant(value)


def _weights_like(table: ir.Value, user: ir.Operation) -> Iterator[ir.Value]:
    """The stored matrices of as many elements that the graph multiplies by."""
    function = enclosing(user, "func.func")
    assert function
    for product in descendants(function, ops.MatMul.NAME, ops.BlockMatMul.NAME):
        source = behind_views(weights := product.operands[1])
        weights = source.x if isinstance(source, ops.Widen | ops.Dequantize) else weights
        is_packed = _is_stored(weights) and isinstance(tensor_op(weights), ops.View)
        if is_packed and rank_of(weights) == 2 and size_of(weights) == size_of(table):
            yield weights


def _zero_points(op: ops.Dequantize, ours: Array, theirs: Array) -> Array | None:
    """Those with which `theirs` stand for the same numbers, if they are no more than the scales."""
    zeros = np.zeros((), int) if op.zero_point is None else known_value(op.zero_point, {})
    if zeros is None or any(map(is_float, (zeros, ours, theirs))):
        return None
    shifts = compact(np.subtract(theirs, ours, dtype=np.int32))
    if not shapes.broadcasts_to(shifts.shape, shapes.resized(shape_of(op.x), ours.ndim - 1, 1)):
        return None
    moved = zeros + shifts
    return moved.astype(theirs.dtype) if (moved.astype(theirs.dtype) == moved).all() else None


def _copied(value: ir.Value) -> ir.Value:
    """A view of a constant, built again here. The copies of a constant share its bytes."""
    source = value.owner.operation
    return emit.clone(source, {each: _copied(each) for each in source.operands}).result


rule_pass(
    "es-share-tables",
    "Store once a table that is both gathered from and multiplied by.",
    share_table,
    once=True,
)
