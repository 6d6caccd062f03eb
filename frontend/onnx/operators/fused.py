"""Layers that ONNX Runtime's optimiser has fused. They are taken apart, for our own passes."""

from collections.abc import Callable

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.es import Tensor
from milliner.importing.common import filled, iota, precise, with_rank
from milliner.onnx.contrib import converts_contrib
from milliner.onnx.node import Node
from milliner.onnx.operators.activations import ACTIVATIONS
from milliner.onnx.operators.layers import gemm
from milliner.onnx.operators.windows import conv

_ACTIVATIONS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    **{name: (len(names), formula) for name, (names, formula) in ACTIVATIONS.items()},
    "": (0, lambda x: x),
    "Clip": (2, lambda x, low, high: es.Min(es.Max(x, low), high)),
    "Relu": (0, es.Relu),
    "Sigmoid": (0, es.Sigmoid),
    "Tanh": (0, es.Tanh),
}


def _activated(node: Node, x: Tensor, parameters: list[float | None]) -> Tensor:
    count, formula = _ACTIVATIONS[name := node.choice("activation", "", *_ACTIVATIONS)]
    given = [each for each in parameters if each is not None]
    if len(given) != count:
        raise UnsupportedError(f"{name or 'no activation'} must be given {count} parameters")
    return formula(precise(x), *given).astype(x.dtype)


@converts_contrib(
    "FusedConv",
    "x w bias? addend? -> y",
    activation="",
    activation_params=list[float] | None,
    auto_pad="NOTSET",
    dilations=list[int] | None,
    group=1,
    kernel_shape=list[int] | None,
    pads=list[int] | None,
    strides=list[int] | None,
)
def fused_conv(node: Node) -> Tensor:
    y, addend = conv(node), node.optional("addend")
    assert isinstance(y, Tensor)
    y = y if addend is None else y + addend
    return _activated(node, y, node.attribute("activation_params", []))


@converts_contrib(
    "FusedGemm",
    "a b c? -> y",
    activation="",
    activation_alpha=float | None,
    activation_beta=float | None,
    activation_gamma=float | None,
    alpha=1.0,
    beta=1.0,
    transA=0,
    transB=0,
)
def fused_gemm(node: Node) -> Tensor:
    y = gemm(node)
    assert isinstance(y, Tensor)
    return _activated(
        node, y, [node.attribute(f"activation_{x}") for x in ("alpha", "beta", "gamma")]
    )


@converts_contrib(
    "FusedMatMul TransposeMatMul",
    "A B -> y",
    alpha=1.0,
    transA=0,
    transB=0,
    transBatchA=0,
    transBatchB=0,
)
def fused_mat_mul(node: Node) -> Tensor:
    def operand(name: str) -> Tensor:
        x = node[name]
        if node.attribute(f"transBatch{name}"):
            x = x.transpose(*range(1, with_rank(x, 3).ndim - 1), 0, x.ndim - 1)
        is_swapped = node.attribute(f"trans{name}") and x.ndim > 1
        return x.transpose(shapes.swap_last_axes(x.ndim)) if is_swapped else x

    y, alpha = operand("A") @ operand("B"), node.attribute("alpha")
    return y if alpha == 1 else y * alpha


@converts_contrib("BiasAdd", "x bias skip -> y")
def bias_add(node: Node) -> Tensor:
    return node["x"] + node["bias"] + node["skip"]


@converts_contrib("BiasSplitGelu", "x bias -> y")
def bias_split_gelu(node: Node) -> Tensor:
    value, gate = es.Split(node["x"] + node["bias"], 2, -1)
    return value * es.Gelu(gate)


@converts_contrib(
    "EmbedLayerNormalization",
    "words segments? word_table position_table segment_table? gamma beta mask? positions? "
    "-> y lengths? sum?",
    epsilon=1e-12,
    mask_index_type=int | None,
)
def embed_layer_normalization(node: Node) -> list[Tensor]:
    node.ignore("mask_index_type")  # It says only whether the lengths are wanted.
    words, places, mask = (
        with_rank(node["words"], 2, 2),
        node.optional("positions"),
        node.optional("mask"),
    )
    if (node.optional("segments") is None) != (node.optional("segment_table") is None):
        raise InputError("segments need their table, and the table needs segments")

    def rows(table: str, ids: Tensor) -> Tensor:
        past_the_end = node.builder.constant(with_rank(node[table], 2, 2).shape[0])
        return es.Gather(node[table], es.Where(ids < 0, past_the_end, ids.astype("int64")))

    places = iota(node.builder, words.shape[1]) if places is None else places
    total = rows("word_table", words) + rows("position_table", places)
    if (segments := node.optional("segments")) is not None:
        total += rows("segment_table", segments)
    y = es.LayerNorm(total, node["gamma"], node["beta"], -1, node.attribute("epsilon"))
    is_word = filled(words, words.shape) != 0 if mask is None else with_rank(mask, 2, 2) == 1
    return [y, es.ReduceSum(is_word.astype("int32"), 1), total]
