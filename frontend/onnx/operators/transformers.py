"""ONNX Runtime's operators for the layers of a transformer, other than attention."""

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.size import Dim, product
from milliner.es import Tensor
from milliner.importing.common import cut, iota, shaped, with_rank
from milliner.onnx.contrib import converts_contrib
from milliner.onnx.node import Node

_STATISTICS = "mean? inv_std_var? sum?"


@converts_contrib(
    "SimplifiedLayerNormalization",
    "x scale -> y",
    domain="",
    axis=-1,
    epsilon=1e-5,
    stash_type=1,
)
def simplified_layer_normalization(node: Node) -> Tensor:
    node.ignore("stash_type")
    return es.RmsNorm(node["x"], node["scale"], node.attribute("axis"), node.attribute("epsilon"))


@converts_contrib(
    "SkipLayerNormalization", f"x skip gamma beta? bias? -> y {_STATISTICS}", epsilon=1e-12
)
@converts_contrib(
    "SkipSimplifiedLayerNormalization", f"x skip gamma bias? -> y {_STATISTICS}", epsilon=1e-12
)
def skip_layer_normalization(node: Node) -> list[Tensor]:
    total, epsilon = (
        _biased(node, with_rank(node["x"], 2, 3) + node["skip"]),
        node.attribute("epsilon"),
    )
    wide = total.astype("float32")
    if node.op_type == "SkipLayerNormalization":
        y = es.LayerNorm(total, node["gamma"], node.optional("beta"), -1, epsilon)
        mean = es.ReduceMean(wide, -1, keepdims=True)
    else:
        y = es.RmsNorm(total, node["gamma"], -1, epsilon)
        mean = es.Expand(node.builder.constant(0, "float32"), (*total.shape[:-1], 1))
    variance = es.ReduceMean((centred := wide - mean) * centred, -1, keepdims=True)
    return [y, mean, 1 / es.Sqrt(variance + epsilon), total]


@converts_contrib("Gelu", "x -> y")
def gelu(node: Node) -> Tensor:
    return es.Gelu(node["x"])


@converts_contrib("BiasGelu", "x bias -> y")
def bias_gelu(node: Node) -> Tensor:
    return es.Gelu(node["x"] + node["bias"])


@converts_contrib("FastGelu", "x bias? -> y")
def fast_gelu(node: Node) -> Tensor:
    return es.Gelu(_biased(node, node["x"]), approximate=True)


@converts_contrib("QuickGelu", "x -> y", alpha=1.702)
def quick_gelu(node: Node) -> Tensor:
    return node["x"] * es.Sigmoid(node["x"] * node.attribute("alpha"))


def _biased(node: Node, x: Tensor) -> Tensor:
    return x if (bias := node.optional("bias")) is None else x + bias


@converts_contrib(
    "RotaryEmbedding",
    "x position_ids cos_cache sin_cache -> y",
    interleaved=0,
    is_packed_batching=0,
    num_heads=0,
    rotary_embedding_dim=0,
    scale=1.0,
)
def rotary_embedding(node: Node) -> Tensor:
    x, places = with_rank(node["x"], 3, 4), with_rank(node["position_ids"], 0, 2)
    turned = 2 * with_rank(node["cos_cache"], 2, 2).shape[1]
    if node.attribute("rotary_embedding_dim") not in (0, turned):
        raise UnsupportedError("'cos_cache' must have a column for each pair that is turned")
    if x.ndim == 4:
        node.ignore("num_heads")
        heads = x.transpose(0, 2, 1, 3)
    else:
        heads = in_heads(x, node.attribute("num_heads") or x.shape[2] // (turned or 1), "'x'")
    if places.ndim < 2 and product(places.shape) == 1:  # That of the first token.
        places = places.reshape(1, 1) + iota(node.builder, heads.shape[1])
    else:
        places = shaped(places, heads.shape[:2], "'position_ids' must have one for each token")
    y = rotated(node, heads, places, node.choice("interleaved", 0, 1))
    return y.transpose(0, 2, 1, 3) if x.ndim == 4 else y.reshape(x.shape)


def in_heads(x: Tensor, count: Dim, subject: str) -> Tensor:
    """[batch, tokens, count * depth] as [batch, tokens, count, depth]."""
    width = with_rank(x, 3, 3).shape[2]
    if count < 1 or width % count != 0:
        raise InputError(f"the {width} columns of {subject} do not make {count} heads")
    return x.reshape(*x.shape[:2], count, width // count)


def rotated(node: Node, x: Tensor, places: Tensor, interleaved: bool) -> Tensor:
    """Turn pairs in each head of [batch, tokens, heads, depth], by the angles of its place."""
    *outer, depth = x.shape
    rows, half = with_rank(node["cos_cache"], 2, 2).shape
    if 2 * half > depth:
        raise InputError(f"'cos_cache' turns {2 * half} elements, but a head has {depth}")
    tables = node["cos_cache"], shaped(node["sin_cache"], (rows, half), "its caches must be alike")
    places = places.astype("int64")
    places = es.Where(places < 0, node.builder.constant(rows), places)  # So that the call fails.
    axis, pairs, one = (-1, (half, 2), (half, 1)) if interleaved else (-2, (2, half), (1, half))
    cos, sin = (es.Gather(table, places).reshape(*places.shape, 1, *one) for table in tables)
    signs = node.builder.constant(np.array([-1, 1]).reshape(2, *[1] * ~axis), x.dtype)
    front = cut(x, 3, 0, 2 * half).reshape(*outer, *pairs)
    partners = front[..., ::-1] if interleaved else front[..., ::-1, :]
    y = (front * cos + partners * (sin * signs)).reshape(*outer, 2 * half)
    return y if 2 * half == depth else es.Concat([y, cut(x, 3, 2 * half, depth - 2 * half)], 3)
