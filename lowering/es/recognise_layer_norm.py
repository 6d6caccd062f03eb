"""Layer normalisation, which exporters spell out in nine ops or more."""

import math

from mlir import ir
from mlir.ir import Value

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.values import rank_of, shape_of
from milliner.dialects.navigate import producer, users
from milliner.lowering.es.dce import rewrite_graphs
from milliner.lowering.es.matching import either_order, private, scalar
from milliner.lowering.es.polynomial import expand
from milliner.lowering.passes import module_pass
from milliner.lowering.rewrite import rule


@rule(ops.Div, ops.Mul)
def normalisation(op: ops.Div | ops.Mul) -> Value | None:
    """`(x - mean) / sqrt(variance + epsilon)`, over the last axes."""
    for centred, factor in either_order(op):
        sub = producer(centred, ops.Sub)
        mean = private(sub.b, ops.ReduceMean) if sub else None
        if not sub or not mean or mean.x != sub.a or mean.x.type != op.y.type:
            continue
        radicand = _under_root(factor) if isinstance(op, ops.Div) else _under_inverse_root(factor)
        total = None if radicand is None else private(radicand, ops.Add)
        axis = _first_axis(mean)
        if not total or axis is None or len(set(users(centred))) != 2:
            continue
        for spread, offset in either_order(total):
            variance, epsilon = private(spread, ops.ReduceMean), scalar(offset)
            if (
                variance
                and _first_axis(variance) == axis
                and expand(variance.x) == {(centred, centred): 1}
                and epsilon is not None
                and 0 <= epsilon < math.inf
            ):
                return ops.LayerNorm(mean.x, axis=axis, epsilon=epsilon).y
    return None


def _first_axis(mean: ops.ReduceMean) -> int | None:
    """Counted from the end, if the mean keeps its axes and they are the last ones."""
    rank, count = rank_of(mean.x), len(mean.axes)
    trailing = shapes.axes(mean.axes, rank) == tuple(range(rank - count, rank))
    return -count if count and trailing and mean.keepdims else None


def _under_root(value: Value) -> Value | None:
    root = private(value, ops.Sqrt)
    return root.x if root else _base(value, 0.5)


def _under_inverse_root(value: Value) -> Value | None:
    inverse = private(value, ops.Div)
    return _under_root(inverse.b) if inverse and scalar(inverse.a) == 1 else _base(value, -0.5)


def _base(value: Value, exponent: float) -> Value | None:
    power = private(value, ops.Pow)
    return power.a if power and scalar(power.b) == exponent else None


@rule(ops.Mul, ops.Add)
def scale_or_bias(op: ops.Mul | ops.Add) -> Value | None:
    """A norm takes in a scale and then a bias that are the same for each of its rows."""
    for normalised, other in either_order(op):
        norm = private(normalised, ops.LayerNorm)
        if not norm or norm.bias is not None or other == normalised:
            continue
        shape = shape_of(norm.x)
        if not shapes.broadcasts_to(shape_of(other), shapes.padded(shape[norm.axis :], len(shape))):
            continue
        if isinstance(op, ops.Add):
            return ops.LayerNorm(norm.x, norm.scale, other, norm.axis, norm.epsilon).y
        if norm.scale is None:
            return ops.LayerNorm(norm.x, other, None, norm.axis, norm.epsilon).y
    return None


@module_pass("es-recognise-layer-norm")
def recognise_layer_norm(module: ir.Operation) -> None:
    """Replace the formula for layer normalisation by es.layer_norm."""
    rewrite_graphs(module, [normalisation, scale_or_bias])
