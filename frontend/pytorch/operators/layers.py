"""Dense layers, normalisations, softmax and attention."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from milliner import es
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import ops, shapes
from milliner.dialects.navigate import producer
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, product
from milliner.es import Tensor
from milliner.importing.common import common_shape, iota, precise
from milliner.importing.functions import log_softmax, moments, per_channel
from milliner.pytorch.call import Call, Operand, converts
from milliner.pytorch.operators.arithmetic import scaled
from milliner.pytorch.operators.indexing import with_axis
from milliner.pytorch.operators.reshaping import expanded

_TRAINING = "dropout is random in training: call eval() on the module first"


@converts("bmm", "dot", "matmul", "mm", "mv")
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@converts("linear")
def linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = x @ weight.T
    return y if bias is None else y + bias


@converts("addmm", "baddbmm")
def addmm(call: Call, c: Tensor, a: Tensor, b: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    y = scaled(call, (_unflattened(a) if c.ndim == 1 and a.ndim == 2 else a) @ b, alpha)
    y = y if isinstance(beta, int | float) and beta == 0 else y + scaled(call, c, beta)
    return y.reshape(call.shape)


def _unflattened(rows: Tensor) -> Tensor:
    """`torch.compile` flattens the input of a linear layer. Undone, that leaves no view behind."""
    if (op := producer(rows.ir_value, ops.Reshape)) is None:
        return rows
    whole = Tensor(rows.builder, op.x)
    return whole if whole.ndim > 2 and whole.shape[-1] == rows.shape[-1] else rows


@converts("_softmax", "_log_softmax")
def softmax(call: Call, x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    y = (es.Softmax if call.name == "_softmax" else log_softmax)(with_axis(call.tensor(x)), axis)
    return y if x.ndim else y[0]


@converts("native_dropout")
def dropout(call: Call, x: Tensor, chance: float, is_training: bool | None) -> list[Tensor]:
    if chance and is_training is not False:
        raise UnsupportedError(_TRAINING)
    return [x, es.Expand(call.builder.constant(True), x.shape)]


@converts("bernoulli.p", "bernoulli")
def bernoulli(call: Call, *arguments: Any) -> Tensor:
    raise UnsupportedError(f"random numbers are not supported, and {_TRAINING}")


def _normalised(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, axis: int, e: float
) -> Tensor:
    """The weights may be wider than `x`."""
    if any(each is not None and each.dtype is not x.dtype for each in (scale, bias)):
        x, scale, bias = precise(x), *(n if n is None else precise(n) for n in (scale, bias))
    return es.LayerNorm(x, scale, bias, axis, e)


def _statistics(call: Call, x: Tensor, axis: int, epsilon: float) -> list[Tensor]:
    """The later results of a norm."""
    if not call.wants(1) and not call.wants(2):
        return []
    mean, variance = moments(precise(x), list(range(axis, x.ndim)))
    return [mean, 1 / es.Sqrt(variance + epsilon)]


@converts("native_layer_norm")
def layer_norm(
    call: Call, x: Tensor, shape: Sequence[Dim], scale: Tensor, bias: Tensor, epsilon: float
) -> list[Tensor]:
    axis = x.ndim - len(shape)
    return [_normalised(x, scale, bias, axis, epsilon), *_statistics(call, x, axis, epsilon)]


@converts("rms_norm")
def rms_norm(
    call: Call, x: Tensor, shape: Sequence[Dim], scale: Tensor | None, epsilon: float | None
) -> Tensor:
    epsilon = float(np.finfo(precise(x).dtype.numpy).eps) if epsilon is None else epsilon
    if scale is not None and scale.dtype is not x.dtype:
        x, scale = precise(x), scale.astype(precise(x).dtype)
    return es.RmsNorm(x, scale, -len(shape), epsilon)


@converts("native_group_norm")
def group_norm(call: Call, x: Tensor, scale: Any, bias: Any, *rest: Any) -> list[Tensor]:
    *_, groups, epsilon = rest
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, product(x.shape[2:]))
    scale, bias = (n if n is None else n.reshape(*grouped.shape[1:3], 1) for n in (scale, bias))
    statistics = (each[:, :, 0, 0] for each in _statistics(call, grouped, 2, epsilon))
    return [_normalised(grouped, scale, bias, 2, epsilon).reshape(x.shape), *statistics]


@converts("_native_batch_norm_legit_no_training")
def batch_norm(call: Call, x: Tensor, *rest: Any) -> list[Tensor]:
    x, (*tensors, _, epsilon) = precise(x), rest
    scale, bias, mean, variance = (
        None if each is None else per_channel(each.astype(x.dtype), x) for each in tensors
    )
    assert mean is not None and variance is not None
    y = (x - mean) * ((1 if scale is None else scale) / es.Sqrt(variance + epsilon))
    return [y if bias is None else y + bias]


@converts("_native_batch_norm_legit.no_stats")
def instance_norm(call: Call, x: Tensor, scale: Any, bias: Any, *rest: Any) -> list[Tensor]:
    """Each channel of the whole batch is a row. An instance norm has made that batch 1."""
    rows, epsilon = x.transpose(1, 0, *range(2, x.ndim)), rest[-1]
    scale, bias = (n if n is None else per_channel(n, x)[..., None] for n in (scale, bias))
    return [_normalised(rows, scale, bias, 1, epsilon).transpose(1, 0, *range(2, x.ndim))]


@converts("scaled_dot_product_attention")
def attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    is_grouped: bool,
) -> Tensor:
    if dropout:
        raise UnsupportedError(_TRAINING)
    if is_grouped:
        k, v = (_with_heads(x, q.shape[-3]) for x in (k, v))
    outer = common_shape(q, *(x.shape[:-2] for x in (q, k, v)))
    q, k, v = (expanded(x, outer + x.shape[-2:]) for x in (q, k, v))
    if not isinstance(
        scale := 1 / math.sqrt(int(q.shape[-1])) if scale is None else scale, float | int
    ):
        q, scale = scaled(call, q, scale), 1
    if mask is not None:
        is_bool = mask.dtype is ScalarType.bool
        mask = es.Where(mask, call.tensor(0), -math.inf) if is_bool else call.tensor(mask)
        if (known := mask.known_value()) is not None and not known.any():
            mask = None
    if is_causal and (mask is not None or q.shape[-2] != k.shape[-2]):
        # Here the first query sees one key. In `es`, the last sees all.
        is_seen = iota(call.builder, k.shape[-2]) <= iota(call.builder, q.shape[-2])[:, None]
        mask = es.Where(is_seen, call.tensor(0) if mask is None else mask, -math.inf)
    if mask is None:
        return es.Attention(q, k, v, scale=scale, causal=is_causal)
    y = es.Attention(q, k, v, mask, scale=scale)
    is_blind = es.ReduceMax(mask, -1, keepdims=True) == -math.inf  # Such a row gives zeros.
    return (
        y
        if (known := is_blind.known_value()) is not None and not known.any()
        else es.Where(is_blind, 0, y)
    )


def _with_heads(x: Tensor, count: Dim) -> Tensor:
    """Each head serves several queries' heads in a row."""
    if x.shape[-3] == count:
        return x
    spaced = x[..., None, :, :]
    repeated = es.Expand(spaced, shapes.resized(spaced.shape, x.ndim - 2, count // x.shape[-3]))
    return repeated.reshape(shapes.resized(x.shape, x.ndim - 3, count))


@converts("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(call: Call, q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> list[Tensor]:
    dropout, is_causal, mask, scale = rest
    return [attention(call, q, k, v, mask, dropout, is_causal, scale, is_grouped=True)]


@converts("_native_multi_head_attention")
def multi_head_attention(call: Call, q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> list[Tensor]:
    """What `nn.MultiheadAttention` calls in inference. A mask is true where it hides."""
    width, heads, weight, bias, out_weight, out_bias, mask, _, _, mask_kind = rest
    q, k, v = (
        linear(call, x, *(each[at * width : (at + 1) * width] for each in (weight, bias)))
        .reshape(*x.shape[:2], heads, width // heads)
        .transpose(0, 2, 1, 3)
        for at, x in enumerate((q, k, v))
    )
    if mask is not None:
        mask = es.Where(mask.astype(ScalarType.bool), -math.inf, call.tensor(0))
        mask = mask[:, None, None] if mask_kind == 1 else mask  # That kind is [batch, keys].
    y = es.Attention(q, k, v, mask, scale=1 / math.sqrt(width // heads))
    return [linear(call, y.transpose(0, 2, 1, 3).reshape(call.shape), out_weight, out_bias)]


@converts("_transformer_encoder_layer_fwd")
def encoder_layer(call: Call, x: Tensor, *rest: Any) -> Tensor:
    """What `nn.TransformerEncoderLayer` calls in inference."""
    (is_gelu, norms_first, epsilon), (mask, mask_kind) = rest[6:9], rest[17:]

    def attend(x: Tensor) -> Tensor:
        return multi_head_attention(call, x, x, x, *rest[:6], mask, False, False, mask_kind)[0]

    def feed(x: Tensor) -> Tensor:
        hidden = (es.Gelu if is_gelu else es.Relu)(linear(call, x, *rest[13:15]))
        return linear(call, hidden, *rest[15:17])

    for layer, (scale, bias) in (attend, rest[9:11]), (feed, rest[11:13]):
        norm = partial(es.LayerNorm, scale=scale, bias=bias, epsilon=epsilon)
        x = x + layer(norm(x)) if norms_first else norm(x + layer(x))
    return x
