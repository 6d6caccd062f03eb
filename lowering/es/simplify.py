"""Identities that hold bit for bit, at NaN, the infinities and both zeros too."""

import math

import numpy as np
from mlir import ir
from mlir.ir import Value

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.values import constant, constant_value, dtype_of, rank_of, shape_of
from milliner.dialects.navigate import producer
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.es.dce import rewrite_graphs
from milliner.lowering.es.matching import either_order, scalar
from milliner.lowering.passes import module_pass
from milliner.lowering.rewrite import rule


@rule(ops.Reshape, ops.Expand, ops.Cast)
def same_type(op: ops.Reshape | ops.Expand | ops.Cast) -> Value | None:
    """These change nothing if they do not change the type."""
    return op.x if op.x.type == op.y.type else None


@rule(ops.Transpose)
def identity_transpose(op: ops.Transpose) -> Value | None:
    return op.x if list(op.perm) == sorted(op.perm) else None


@rule(ops.Slice)
def whole_slice(op: ops.Slice) -> Value | None:
    return op.x if op.ranges() == [range(size) for size in shape_of(op.x)] else None


@rule(ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin, ops.ReduceProd)
def no_axes(op: ops.Reduction) -> Value | None:
    return None if op.axes else op.x


@rule(ops.Concat)
def needless_parts(op: ops.Concat) -> Value | None:
    """Empty parts add nothing, and one part needs no joining."""
    parts = [x for x in op.xs if shape_of(x)[op.axis]] or [op.xs[0]]
    if len(parts) == 1:
        return parts[0]
    return ops.Concat(parts, op.axis).y if len(parts) < len(op.xs) else None


@rule(ops.Reshape, ops.Expand)
def merge_shape_changes(op: ops.Reshape | ops.Expand) -> Value | None:
    """Of two reshapes in a row, or two expansions, only the last matters."""
    inner = producer(op.x, type(op))
    return type(op)(inner.x, op.shape).y if inner else None


@rule(ops.Transpose)
def merge_transposes(op: ops.Transpose) -> Value | None:
    """Two permutations in a row are one."""
    inner = producer(op.x, ops.Transpose)
    return ops.Transpose(inner.x, [inner.perm[axis] for axis in op.perm]).y if inner else None


@rule(ops.Slice)
def merge_slices(op: ops.Slice) -> Value | None:
    if not (inner := producer(op.x, ops.Slice)):
        return None
    ranges = [
        first[second.start :: second.step][: len(second)]
        for first, second in zip(inner.ranges(), op.ranges(), strict=True)
    ]
    return ops.Slice(inner.x, *shapes.window_of(ranges)).y


@rule(ops.Gather)
def gather_one(op: ops.Gather) -> Value | None:
    """One known index, if it is in range, takes a slice."""
    shape, indices = shape_of(op.x), constant_value(op.indices)
    size = shape[op.axis]
    if indices is None or indices.size != 1 or not -size <= (index := indices.item()) < size:
        return None
    ranges = [range(full) for full in shape]
    ranges[op.axis] = range(index % size, index % size + 1)
    return ops.Reshape(ops.Slice(op.x, *shapes.window_of(ranges)).y, shape_of(op.y)).y


@rule(ops.Cast)
def cast_round_trip(op: ops.Cast) -> Value | None:
    """A cast to a type that holds every value, and back."""
    inner = producer(op.x, ops.Cast)
    return inner.x if inner and dtype_of(inner.x) is op.to and _holds(inner.to, op.to) else None


def _holds(wide: ScalarType, narrow: ScalarType) -> bool:
    if narrow is ScalarType.bool:
        return True
    return wide.bytes > narrow.bytes and wide.is_float >= narrow.is_float


@rule(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow)
def neutral_operand(op: ops.Binary) -> Value | None:
    """`x * 1` and its like. For floats `x + 0` is not among them, as it turns -0 into 0."""
    neutral = {ops.Add: -0.0, ops.Sub: 0.0}.get(type(op), 1.0)
    for x, other in either_order(op):
        if x.type == op.y.type and (number := scalar(other)) == neutral:
            same_sign = math.copysign(1, number) == math.copysign(1, neutral)
            if same_sign or not dtype_of(x).is_float:
                return x
    return None


@rule(ops.Pow)
def square(op: ops.Pow) -> Value | None:
    return ops.Mul(op.a, op.a).y if scalar(op.b) == 2 and op.a.type == op.y.type else None


@rule(ops.Pow)
def square_root(op: ops.Pow) -> Value | None:
    """`pow(x, 0.5)` is `sqrt(x)`, except that it gives 0 for -0 and inf for -inf."""
    if scalar(op.b) != 0.5 or rank_of(op.a) != rank_of(op.y):
        return None
    lowest = constant(np.array(-np.inf, dtype_of(op.a).numpy))
    return ops.Abs(ops.Where(ops.Equal(op.a, lowest).y, op.a, ops.Sqrt(op.a).y).y).y


@module_pass("es-simplify")
def simplify(module: ir.Operation) -> None:
    """Merge chains of views, and drop the es ops that change nothing."""
    no_ops = same_type, identity_transpose, whole_slice, no_axes, needless_parts
    views = merge_shape_changes, merge_transposes, merge_slices, gather_one
    rewrite_graphs(module, [*no_ops, *views, cast_round_trip, neutral_operand, square, square_root])
