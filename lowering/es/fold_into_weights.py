"""Batch norm, scales and padding go into the convolution or matrix product beside them.

Only where the weights keep their precision: 16-bit floats would be rounded a second time.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from milliner.dialects.es import shapes
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.patterns import Captures, constant, one_of, pattern
from milliner.lowering.framework.rules import rule
from milliner.lowering.framework.scope import Node, constant_of, es, has_one_user, producer

_MAX_FACTOR = 2**10  # A larger one could make a term overflow where its sum does not.
_MAX_CANCELLATION = 64


@dataclass(frozen=True, eq=False)
class _Layer:
    """A product or convolution that has one user, and constant weights of its own."""

    op: Node
    x: Tensor
    weights: Array

    @staticmethod
    def of(op: Node | None) -> "_Layer | None":
        if op is None or not op.y.dtype.is_float or op.y.dtype.bytes < 4:
            return None
        x, w = (op.x, op.w) if op.function is es.Conv else (op.a, op.b)
        weights = constant_of(w) if w.ndim > 1 and has_one_user(w) else None
        return None if weights is None or not weights.size else _Layer(op, x, weights)

    @staticmethod
    def behind(y: Tensor) -> "_Layer | None":
        return _Layer.of(producer(y, es.MatMul, es.Conv)) if has_one_user(y) else None

    @property
    def is_conv(self) -> bool:
        return self.op.function is es.Conv

    def per_channel(self, array: Array, of: Tensor) -> Array | None:
        """A constant as one number for each channel of the layer's input or result, if it is."""
        axis = 1 if self.is_conv else of.ndim - 1
        shape = shapes.resized((1,) * of.ndim, axis, of.shape[axis])
        if not shapes.is_fixed(shape) or not shapes.broadcasts_to(array.shape, shape):
            return None
        return np.broadcast_to(array, shapes.fixed(shape)).reshape(-1)

    def along(self, numbers: Array, conv_axis: int, matmul_axis: int) -> Array:
        """A number for each channel, shaped to broadcast against the weights."""
        rank = self.weights.ndim
        axis = conv_axis if self.is_conv else rank + matmul_axis
        return numbers.reshape(shapes.fixed(shapes.resized((1,) * rank, axis, len(numbers))))

    def rebuilt(self, x: Tensor, weights: Array) -> Tensor | None:
        """The layer with other weights, unless scaling took one out of the normal range."""
        sizes, least = np.abs(weights), np.finfo(weights.dtype).smallest_normal
        if not sizes.max() < np.inf or ((sizes < least) & (self.weights != 0)).any():
            return None
        op = self.op
        with op.y.ir_value.location:  # It keeps its name, not that of what is folded in.
            if self.is_conv:
                return es.Conv(x, weights, op.strides, op.dilations, op.pads, op.group)
            return es.MatMul(x, weights)


def _shifted(x: Any, plus: Any, minus: Any) -> Tensor:
    return one_of(x + constant(plus), x - constant(minus))


def _shift(plus: Array | None, minus: Array | None) -> Array | None:
    return plus if minus is None else -minus


def _scaled(x: Any, c: Captures) -> Tensor:
    return one_of(x * constant(c.times), x / constant(c.over))


def _apply_scale(array: Array, factors: Array, c: Captures) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(array * factors if c.over is None else array / factors)


def _factors(layer: _Layer, of: Tensor, c: Captures) -> Array | None:
    factors = layer.per_channel(c.times if c.over is None else c.over, of)
    if factors is None or not factors.all():
        return None
    gains = np.abs(_apply_scale(np.ones_like(factors), factors, c))
    return factors if ((gains > 0) & (gains <= _MAX_FACTOR)).all() else None


def _layer(c: Captures) -> Any:
    return c.product.where(_Layer.behind)


@pattern(
    lambda c: _scaled(one_of(_layer(c), _shifted(_layer(c), c.plus, c.minus)), c), grouped=True
)
def scale_after_layer(c: Captures) -> Tensor | None:
    """`(x @ w + b) * s` is `x @ (w * s) + b * s`, if `s` has one number for each channel."""
    layer, bias = _Layer.behind(c.product), _shift(c.plus, c.minus)
    if not layer or (factors := _factors(layer, c.product, c)) is None:
        return None
    if bias is not None:
        if layer.per_channel(bias, c.product) is None:
            return None
        bias = _apply_scale(bias, c.times if c.over is None else c.over, c)
        if not np.isfinite(bias).all():
            return None
    y = layer.rebuilt(layer.x, _apply_scale(layer.weights, layer.along(factors, 0, -1), c))
    return y if y is None or bias is None else y + y.builder.constant(bias)


@pattern(
    lambda c: one_of(
        _scaled(c.x, c) @ c.w, es.Conv(_scaled(c.x, c), c.w, c.strides, c.dilations, c.pads)
    ),
    grouped=True,
)
def scale_before_layer(c: Captures, y: Tensor) -> Tensor | None:
    """`(x * s) @ w` is `x @ (s^T * w)`, if `s` has one number for each channel."""
    layer = _Layer.of(producer(y, es.MatMul, es.Conv))
    if not layer or c.x.shape != layer.x.shape or (factors := _factors(layer, c.x, c)) is None:
        return None
    return layer.rebuilt(c.x, _apply_scale(layer.weights, layer.along(factors, 1, -2), c))


@pattern(
    lambda c: _shifted(_shifted(_layer(c), c.plus, c.minus), c.then_plus, c.then_minus),
    grouped=True,
)
def merge_biases(c: Captures) -> Tensor | None:
    """Two biases are one, unless the first is large and the second cancels it."""
    layer = _Layer.behind(c.product)
    first, second = _shift(c.plus, c.minus), _shift(c.then_plus, c.then_minus)
    assert layer and first is not None and second is not None
    if any(layer.per_channel(bias, c.product) is None for bias in (first, second)):
        return None
    with np.errstate(all="ignore"):
        total = np.asarray(first + second)
        typical = np.abs(layer.weights).sum() / layer.weights.shape[0 if layer.is_conv else -1]
        kept = np.isfinite(total) & (abs(first) <= _MAX_CANCELLATION * (abs(total) + typical))
    return es.Add(c.product, c.product.builder.constant(total)) if kept.all() else None


@rule(es.Conv)
def pad_into_convolution(op: Node) -> Tensor | None:
    """Zeros around an image are the convolution's own padding."""
    pad = producer(op.x, es.Pad)
    if not pad or pad.value != 0 or not shapes.is_fixed((*pad.before, *pad.after)):
        return None
    if any((*pad.before[:2], *pad.after[:2])):
        return None
    pads = np.add(op.pads, (*pad.before[2:], *pad.after[2:]))
    return es.Conv(pad.x, op.w, op.strides, op.dilations, pads, op.group)


rule_pass(
    "es-fold-into-weights",
    "Fold batch norm, scales and padding into convolutions and matrix products.",
    *(scale_after_layer, scale_before_layer, merge_biases, pad_into_convolution),
)
