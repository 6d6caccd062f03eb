"""ONNX Runtime's Attention and MultiHeadAttention."""

import math

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.size import Dim
from milliner.es import Tensor
from milliner.importing.common import cut, iota, shaped, with_rank
from milliner.onnx.contrib import converts_contrib
from milliner.onnx.node import Node
from milliner.onnx.operators.transformers import in_heads


@converts_contrib(
    "Attention",
    "x weights bias? mask? past? attention_bias? -> y present?",
    do_rotary=0,
    mask_filter_value=-10000.0,
    num_heads=int,
    past_present_share_buffer=0,
    qkv_hidden_sizes=list[int] | None,
    scale=0.0,
    unidirectional=0,
)
def attention(node: Node) -> list[Tensor]:
    whole = with_rank(node["x"], 3, 3) @ with_rank(node["weights"], 2, 2)
    whole = whole if node.optional("bias") is None else whole + node["bias"]
    parts = es.Split(whole, 3, 2, node.attribute("qkv_hidden_sizes", ()))
    q, k, v = (_heads(node, x) for x in parts)
    if (past := node.optional("past")) is not None:
        k, v = (es.Concat([old, new], 2) for old, new in zip(_pair(past), (k, v), strict=True))
    y = _attended(node, q, k, v)
    return [y, es.Concat([k[None], v[None]], 0)] if node.output_count > 1 else [y]


@converts_contrib(
    "MultiHeadAttention",
    "query key? value? bias? mask? attention_bias? past_key? past_value? "
    "-> y present_key? present_value?",
    mask_filter_value=-10000.0,
    num_heads=int,
    scale=0.0,
    unidirectional=0,
)
def multi_head_attention(node: Node) -> list[Tensor]:
    if node.optional("key") is None or node.optional("value") is None:
        raise UnsupportedError("packed queries, keys and values are not supported")
    parts, widths = [], list[Dim]()
    for x in with_rank(node["query"], 3, 3), node["key"], node["value"]:
        if with_rank(x, 3, 4).ndim == 3:  # Otherwise it is from a cache, and has its bias.
            width, bias = x.shape[2], node.optional("bias")
            x = _heads(
                node, x if bias is None else x + cut(with_rank(bias, 1, 1), 0, sum(widths), width)
            )
            widths.append(width)
        parts.append(x)
    q, k, v = parts
    if node.optional("past_key") is not None or node.optional("past_value") is not None:
        k, v = es.Concat([node["past_key"], k], 2), es.Concat([node["past_value"], v], 2)
    return [_attended(node, q, k, v), k, v]


def _pair(x: Tensor) -> list[Tensor]:
    if with_rank(x, 5, 5).shape[0] != 2:
        raise InputError("'past' must hold the keys and then the values")
    return [x[0], x[1]]


def _heads(node: Node, x: Tensor) -> Tensor:
    return in_heads(x, node.attribute("num_heads"), "an input").transpose(0, 2, 1, 3)


def _attended(node: Node, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """From [batch, heads, tokens, depth] to [batch, tokens, heads * depth]."""
    (batch, heads, tokens, depth), keys = q.shape, k.shape[2]
    bias, filtered = node.optional("attention_bias"), node.attribute("mask_filter_value")
    if (mask := node.optional("mask")) is not None:
        hidden = es.Where(_shown(mask, batch, keys), 0, node.builder.constant(filtered, q.dtype))
        bias = hidden if bias is None else bias + hidden
    if node.choice("unidirectional", 0, 1):
        past = node.optional("past" if node.op_type == "Attention" else "past_key")
        places = iota(node.builder, tokens)[:, None] + (0 if past is None else past.shape[-2])
        bias = node.builder.constant(0, q.dtype) if bias is None else bias
        bias = es.Where(iota(node.builder, keys) <= places, bias, -math.inf)
    y = es.Attention(q, k, v, bias, scale=node.attribute("scale") or 1 / math.sqrt(int(depth) or 1))
    return y.transpose(0, 2, 1, 3).reshape(batch, tokens, heads * v.shape[3])


def _shown(mask: Tensor, batch: Dim, keys: Dim) -> Tensor:
    """A mask has a flag for each key, or each row's end, and then perhaps each row's start."""
    if with_rank(mask, 1, 4).ndim == 4:
        raise UnsupportedError("a mask of 4 axes is not supported")
    if mask.ndim > 1:
        mask = shaped(mask, (batch, *mask.shape[1:-1], keys), "the mask must cover each key")
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    count = 2 if mask.shape[0] == 2 * batch else 1
    mask = shaped(mask, (count * batch,), "the mask must have one or two numbers for each row")
    limits, column = mask.astype("int64").reshape(count, batch, 1, 1, 1), iota(mask.builder, keys)
    return (column < limits[0]) & (column >= limits[1]) if count == 2 else column < limits[0]
