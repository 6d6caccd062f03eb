"""Keeps tensors as codes through the ops that only move or choose elements, and trims the
arithmetic that makes them.
"""

from __future__ import annotations

import numpy as np

from milliner.dialects.es import numerics, ops, shapes
from milliner.dialects.es.narrow_weights import NarrowWeights
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import is_narrow_constant
from milliner.dialects.navigate import producer as made_by
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import rule
from milliner.lowering.framework.scope import Node, constant_of, es, has_one_user, producer
from milliner.lowering.narrow.codes import VIEWS, viewed

_LEAST_SCALE, _GREATEST_SCALE = 2.0**-100, 2.0**100  # No 16-bit code times these leaves float32.
_MOST_TERMS = 4


@rule(*VIEWS)
def view_codes(op: Node) -> Tensor | None:
    """A view of a tensor with one scale is a view of its codes."""
    if not (source := _with_one_scale(op.x)) or is_narrow_constant(op.x.ir_value):
        return None
    return es.Dequantize(viewed(source.x, op), source.scale, source.zero_point)


@rule(es.Pad)
def pad_weights(op: Node) -> Tensor | None:
    """Zeros around narrow weights are zero points around their codes."""
    is_plain = op.value == 0 and shapes.is_fixed((*op.before, *op.after))
    weights = NarrowWeights.of(op.x.ir_value) if is_plain else None
    if not weights or weights.zero_point.dtype != weights.codes.dtype:
        return None
    ends = np.transpose([op.before, op.after])
    if any(np.greater(x.shape, 1)[ends.any(1)].any() for x in (weights.scale, weights.zero_point)):
        return None
    is_real = np.pad(np.ones(weights.codes.shape, bool), ends)
    codes = np.where(is_real, np.pad(weights.codes, ends), weights.zero_point)
    parts = (np.array(each) for each in (codes, weights.scale, weights.zero_point))
    return (
        es.Dequantize(*map(op.y.builder.constant, parts))
        if np.isfinite(weights.scale).all()
        else None
    )


@rule(es.MaxPool)
def pool_codes(op: Node) -> Tensor | None:
    """The greatest code stands for the greatest number. No window may lie wholly in padding."""
    pad = producer(op.x, es.Pad)
    source = _with_one_scale(pad.x if pad else op.x)
    if not source or source.x.dtype.is_float or not _is_ordinary(source.scale):
        return None
    codes = source.x
    if pad:
        frame = (*pad.before, *pad.after)
        if pad.value != -np.inf or not shapes.is_fixed(frame) or {*op.dilations} != {1}:
            return None
        if any(np.greater_equal(frame, (1, 1, *op.window) * 2)):
            return None
        codes = es.Pad(codes, pad.before, pad.after, numerics.extremes(codes.dtype)[0])
    pooled = es.MaxPool(codes, op.window, op.strides, op.dilations)
    return es.Dequantize(pooled, source.scale, source.zero_point)


@rule(es.Quantize)
def keep_codes(op: Node) -> Tensor | None:
    """To quantise with the scale that dequantised gives the same codes, within the new limits."""
    source = _with_one_scale(op.x)
    if not source or source.x.dtype is not op.y.dtype or source.x.shape != op.y.shape:
        return None
    zero = 0 if source.zero_point is None else _number(source.zero_point)
    is_same = _number(op.scale) == _number(source.scale) and _number(op.zero_point) == zero
    if not is_same or zero is None or not _is_ordinary(op.scale):
        return None
    codes, (least, greatest) = source.x, numerics.extremes(op.y.dtype)
    codes = codes if op.limits[0] == least else es.Max(codes, op.limits[0])
    return codes if op.limits[1] == greatest else es.Min(codes, op.limits[1])


@rule(es.Quantize)
def saturate_once(op: Node) -> Tensor | None:
    """A ReLU or a clip before it does nothing, if the codes end there or sooner."""
    clip = producer(op.x, es.Relu, es.Max, es.Min)
    if not clip or not _is_ordinary(op.scale) or (zero := _number(op.zero_point)) is None:
        return None
    x, bound = (clip.x, 0) if clip.function is es.Relu else (clip.a, _number(clip.b))
    if bound is None or x.shape != op.x.shape:
        return None
    code = np.rint(np.float32(bound) / np.float32(_number(op.scale))) + zero
    is_idle = code >= op.limits[1] if clip.function is es.Min else code <= op.limits[0]
    return es.Quantize(x, op.scale, op.zero_point, op.limits) if is_idle else None


@rule(es.Quantize)
def scale_once(op: Node) -> Tensor | None:
    """Sums of codes are scaled straight to the next codes, which saves a division."""
    scale = _number(op.scale)
    if not _is_ordinary(op.scale) or scale in (None, 1) or producer(op.x, es.Dequantize):
        return None
    if (x := _divided(op.x, np.float32(scale))) is None:
        return None
    return es.Quantize(x, np.ones(op.scale.shape, np.float32), op.zero_point, op.limits)


def _divided(x: Tensor, scale: np.float32, depth: int = 0) -> Tensor | None:
    """`x / scale`, if the constants in it can take the division."""
    if (array := constant_of(x)) is not None:
        with np.errstate(all="ignore"):
            quotient = np.asarray(array / scale)
        return x.builder.constant(quotient) if np.isfinite(quotient).all() else None
    if op := producer(x, es.Dequantize):
        factor = None if constant_of(op.scale) is None else _divided(op.scale, scale)
        return None if factor is None else es.Dequantize(op.x, factor, op.zero_point)
    op = producer(x, es.Add, es.Mul) if has_one_user(x) and depth < _MOST_TERMS else None
    if op is None or (op.function is es.Mul and not _are_sums(op.a)):
        return None
    a = op.a if op.function is es.Mul else _divided(op.a, scale, depth + 1)
    b = _divided(op.b, scale, depth + 1)
    return None if a is None or b is None else op.function(a, b)


def _are_sums(x: Tensor) -> bool:
    """Whether `x` is a product of codes, perhaps shifted."""
    while (step := producer(x, es.Cast, es.Add, es.Sub)) is not None:
        x = step.x if step.function is es.Cast else step.a
    found = producer(x, es.MatMul, es.Conv)
    left = found and (found.a if found.function is es.MatMul else found.x)
    return left is not None and made_by(left.ir_value, ops.Widen) is not None


def _with_one_scale(x: Tensor) -> Node | None:
    op = producer(x, es.Dequantize)
    return (
        op
        if op and all(each is None or not each.ndim for each in (op.scale, op.zero_point))
        else None
    )


def _number(x: Tensor) -> float | None:
    array: Array | None = constant_of(x)
    return array.item() if array is not None and array.size == 1 else None


def _is_ordinary(scale: Tensor) -> bool:
    number = _number(scale) if scale.dtype is ScalarType.float32 else None
    return number is not None and _LEAST_SCALE < number < _GREATEST_SCALE


rule_pass(
    "es-move-codes",
    "Keep quantised tensors as codes through views and pools, and requantise in one step.",
    *(view_codes, pad_weights, pool_codes, keep_codes, saturate_once, scale_once),
)
