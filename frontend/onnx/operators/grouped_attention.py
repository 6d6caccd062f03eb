"""ONNX Runtime's GroupQueryAttention: a decoder's attention, with its cache and its rotations.

Each row of a batch has its own length. Its new keys go right after its old ones, over any padding.
"""

import math

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import ops, shapes
from milliner.dialects.size import Dim
from milliner.es import Tensor
from milliner.importing.common import cut, iota, require, shaped, with_rank
from milliner.onnx.contrib import converts_contrib
from milliner.onnx.node import Node
from milliner.onnx.operators.transformers import in_heads, rotated

_REFUSED = "head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"


@converts_contrib(
    "GroupQueryAttention",
    "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache? "
    f"position_ids? attention_bias? {'? '.join(_REFUSED)}? -> output present_key? present_value?",
    causal=1,
    do_rotary=0,
    k_quant_type="NONE",
    kv_num_heads=int,
    local_window_size=-1,
    num_heads=int,
    qk_output=0,
    rotary_interleaved=0,
    scale=0.0,
    sliding_window_cache=0,
    smooth_softmax=0,
    softcap=0.0,
    v_quant_type="NONE",
)
def group_query_attention(node: Node) -> list[Tensor]:
    if given := next((name for name in _REFUSED if node.optional(name) is not None), None):
        raise UnsupportedError(f"the input '{given}' is not supported")
    node.choice("smooth_softmax", 0, -1)
    node.ignore("sliding_window_cache")  # The cache keeps what has left the window, too.
    q, k, v = _heads(node)
    batch, tokens, heads, depth = q.shape
    pasts = _pasts(node, k)
    before = pasts[0].shape[2] if pasts else 0
    total = node.sizes.size(node["total_sequence_length"], "total_sequence_length")
    misfit = "the mask, or 'total_sequence_length', must cover just the past and the new tokens"
    require(q, misfit, total - before - tokens, before + tokens - total)

    misfit = "'seqlens_k' must have a length for each row of the batch"
    lengths = with_rank(node["seqlens_k"], 0, 2).astype("int64")
    lengths = shaped(lengths.reshape(math.prod(lengths.shape)), (batch,), misfit)[:, None] + 1
    # Only a first prompt may be padded. Any other row that is too short fails the call.
    is_first = (node.builder.constant(before) == 0) & (lengths > 0)
    starts = es.Where(is_first, es.Max(lengths - tokens, 0), lengths - tokens)
    places = starts + iota(node.builder, tokens)
    interleaved = node.choice("rotary_interleaved", 0, 1)
    if node.choice("do_rotary", 0, 1):
        angles = _angles(node, places, is_first)
        q, k = (rotated(node, x, angles, interleaved) for x in (q, k))

    q, *present = (x.transpose(0, 2, 1, 3) for x in (q, k, v))
    for number, past in enumerate(pasts):
        present[number] = past.emitter.apply(
            ops.Extend, x=past, new=present[number], starts=starts.reshape(batch), axis=2
        )
    y = es.Attention(
        q,
        _repeated(present[0], heads),
        _repeated(present[1], heads),
        _mask(node, places, lengths, before + tokens),
        scale=node.attribute("scale") or 1 / math.sqrt(int(depth) or 1),
        causal=True,
        cap=max(node.attribute("softcap"), 0.0),
    )
    return [y.transpose(0, 2, 1, 3).reshape(batch, tokens, heads * depth), *present]


def _heads(node: Node) -> tuple[Tensor, Tensor, Tensor]:
    """Q, K and V, as [batch, tokens, heads, depth]."""
    heads, shared = node.attribute("num_heads"), node.attribute("kv_num_heads")
    if min(heads, shared) < 1 or heads % shared:
        raise InputError(f"num_heads={heads} must be a multiple of kv_num_heads={shared}")
    if node.optional("key") is None and node.optional("value") is None:
        whole = in_heads(node["query"], heads + 2 * shared, "a packed 'query'")
        return whole[:, :, :heads], whole[:, :, heads:-shared], whole[:, :, -shared:]
    q = in_heads(node["query"], heads, "'query'")
    shape = (*q.shape[:2], shared, q.shape[3])
    k, v = (
        shaped(in_heads(node[name], shared, repr(name)), shape, f"'{name}' must suit 'query'")
        for name in ("key", "value")
    )
    return q, k, v


def _pasts(node: Node, k: Tensor) -> list[Tensor]:
    if node.optional("past_key") is None and node.optional("past_value") is None:
        return []
    batch, _, heads, depth = k.shape
    shape = batch, heads, with_rank(node["past_key"], 4, 4).shape[2], depth
    return [
        shaped(node[name], shape, f"'{name}' must have the shape {list(shape)}")
        for name in ("past_key", "past_value")
    ]


def _angles(node: Node, places: Tensor, is_first: Tensor) -> Tensor:
    """The row of the rotary tables for each token."""
    if (given := node.optional("position_ids")) is None:
        return places
    given = shaped(given, places.shape, "'position_ids' must have one for each token")
    return es.Where(is_first, given[:1, :1].astype("int64") + places, given.astype("int64"))


def _mask(node: Node, places: Tensor, lengths: Tensor, keys: Dim) -> Tensor:
    """Padding sees what the last real token does. ONNX Runtime leaves its results open."""
    column, last = iota(node.builder, keys), es.Min(places, lengths - 1)[:, None, :, None]
    shown = column <= last
    if (window := node.attribute("local_window_size")) > 0:
        shown &= column > last - window
    elif window != -1:
        raise InputError(f"'local_window_size' cannot be {window}")
    bias = node.optional("attention_bias")
    if bias is None:
        bias = node.builder.constant(0, node["query"].dtype)
    else:
        bias = cut(with_rank(bias, 4, 4), 3, 0, keys)
    return es.Where(shown, bias, -math.inf)


def _repeated(x: Tensor, heads: Dim) -> Tensor:
    """Each key head, as often as query heads share it. It stays a view."""
    batch, shared, *rest = x.shape
    spread = es.Expand(x[:, :, None], (batch, shared, heads // shared, *rest))
    return spread.reshape(shapes.resized(x.shape, 1, heads))
