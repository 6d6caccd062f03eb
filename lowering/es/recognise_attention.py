"""Scaled dot-product attention."""

from typing import Any

import numpy as np

from milliner.dialects.es import shapes
from milliner.dialects.es.tensor import Tensor
from milliner.lowering.es.polynomial import scalar
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.patterns import Captures, named, number, one_of, pattern
from milliner.lowering.framework.scope import constant_of, es, has_one_user, producer

# A factor further than this from 1 may be there to keep a product from overflowing.
_MAX_FACTOR = 2**10


def _is_moderate(factor: float) -> bool:
    return 1 / _MAX_FACTOR <= factor <= _MAX_FACTOR


def _is_open(shape: shapes.Shape) -> bool:
    """An open batch size may be 1, and so is expanded to that of the mask."""
    return not shapes.is_fixed(shape[:-2])


def _formula(c: Captures) -> Any:
    scores: Any = named(c.product, c.q @ c.keys)
    times, over = number(c.times.where(_is_moderate)), number(c.over.where(_is_moderate))
    scores = one_of(scores * times, scores / over, scores)
    scores = one_of(scores, es.Expand(scores, c.stack.where(_is_open)))

    def selected(x: Any) -> Any:
        return one_of(es.Where(c.shown, x, c.fill), es.Where(c.hidden, c.fill, x))

    added = scores + c.mask
    masked = added, added + c.late, selected(one_of(added, scores)), selected(scores) + c.late
    softmax = named(c.weights, es.Softmax(one_of(scores, *masked), axis=-1))
    is_number = softmax == softmax
    guards = es.Where(is_number, softmax, 0), es.Where(~is_number, 0, softmax)
    cleared = named(c.cleared, es.Where(c.dead, 0, softmax))  # As ONNX's own `Attention` does.
    return one_of(softmax, named(c.guarded, one_of(*guards)), cleared) @ c.v


@pattern(_formula, grouped=True)
def attention(c: Captures) -> Tensor | None:
    """`softmax(q @ k^T * scale + mask) @ v`, with the scale on the scores, on q or on k."""
    stack = (c.stack or c.product.shape)[:-2]
    batches = {(x.ndim, x.shape[:-2]) for x in (c.q, c.keys)}
    if c.q.ndim < 2 or len(batches) > 1 or c.v.ndim != c.q.ndim or c.v.shape[:-2] != stack:
        return None
    if c.weights.shape != stack + c.product.shape[-2:]:
        return None
    if c.dead is not None and (c.dead.shape[-1:] != (1,) or c.cleared.shape != c.weights.shape):
        return None
    mask, shown = c.mask, c.shown if c.hidden is None else ~c.hidden
    if shown is not None:
        mask = es.Where(shown, 0 if mask is None else mask, c.fill)
    if c.late is not None:
        if _may_cancel(c.fill if c.mask is None else c.mask, c.late):
            return None
        mask = mask + c.late
    (q, q_scale), (keys, k_scale) = _without_scale(c.q), _without_scale(c.keys)
    if c.stack:
        q, keys = (es.Expand(x, stack + x.shape[-2:]) for x in (q, keys))
    k = es.Transpose(keys, shapes.swap_last_axes(keys.ndim))
    scale = (c.times or 1) / (c.over or 1) * q_scale * k_scale
    if c.dead is not None:  # Such a row takes the mean of `v`, times 0, which keeps any NaN.
        mask = None if mask is None else es.Where(c.dead, 0, mask)
        shown = ~c.dead if shown is None else shown & ~c.dead
    y = es.Attention(q, k, c.v, mask, shown, scale=scale, zero_nan_rows=c.guarded is not None)
    return y if c.dead is None else es.Where(c.dead, y * 0, y)


def _may_cancel(first: Tensor, second: Tensor) -> bool:
    """Whether constant masks would first absorb a score, and then take each other away."""
    a, b = constant_of(first), constant_of(second)
    if a is None or b is None:
        return False
    return bool(((np.minimum(a, b) < -_MAX_FACTOR) & (np.maximum(a, b) > _MAX_FACTOR)).any())


def _without_scale(scaled: Tensor) -> tuple[Tensor, float]:
    """`scaled` as another tensor of the same shape, times a number."""
    if has_one_user(scaled) and (op := producer(scaled, es.Mul, es.Div)):
        divides = op.function is es.Div
        for x, other in [(op.a, op.b)] if divides else [(op.a, op.b), (op.b, op.a)]:
            if (factor := scalar(other)) and _is_moderate(factor) and x.shape == scaled.shape:
                return x, 1 / factor if divides else factor
    return scaled, 1.0


rule_pass(
    "es-recognise-attention",
    "Replace two matrix products with a softmax between them by es.attention.",
    attention,
)
