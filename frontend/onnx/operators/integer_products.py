"""Products and convolutions of 8-bit integers, whose sums are exact in int32."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from milliner.dialects.errors import InputError
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.importing.common import channels_first, channels_last, with_rank
from milliner.onnx.contrib import converts_contrib
from milliner.onnx.narrow import NarrowType, type_of
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.quantization import dynamically_quantized
from milliner.onnx.operators.scaling import (
    Scaling,
    check_zero_point,
    checked_scale,
    dequantized,
    quantized,
    scaling_at,
    single,
    spread,
)
from milliner.onnx.operators.windows import convolved

_Fit: TypeAlias = Callable[[Tensor, str], Tensor]  # Shapes a scale or a zero point to broadcast.


def _centred(x: Tensor, zero_point: Tensor | None, fit: _Fit) -> Tensor:
    """`x - zero_point`, as int32. Zeros that pad this stand for the zero point."""
    kind = type_of(x)
    is_float8 = isinstance(kind, NarrowType) and kind.bits == 8
    if kind not in (ScalarType.int8, ScalarType.uint8) and not is_float8:
        raise InputError(f"it takes int8 or uint8, not {kind.name}")
    check_zero_point(zero_point, x)
    one = x.builder.constant(1, "float32" if is_float8 else "int32")
    return dequantized(x, Scaling(one, zero_point).changed(fit))


def _by_rows(a: Tensor) -> _Fit:
    return partial(spread, shape=(*a.shape[:-1], 1) if a.ndim > 1 else (), axis=-2)


def _by_columns(b: Tensor) -> _Fit:
    return partial(spread, shape=(*b.shape[:-2], 1, b.shape[-1]) if b.ndim > 1 else (), axis=-1)


def _product(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    return _centred(a, a_zero, _by_rows(a)) @ _centred(b, b_zero, _by_columns(b))


def _product_scale(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    rows, columns = (
        fit(checked_scale(scale), "the scale").astype(ScalarType.float32)
        for fit, scale in [(_by_rows(a), a_scale), (_by_columns(b), b_scale)]
    )
    # The product with a vector has one axis fewer.
    if b.ndim == 1 and rows.ndim:
        rows = rows[..., 0]
    if a.ndim == 1 and columns.ndim > 1:
        columns = columns[..., 0, :]
    return rows * columns


def _requantized(sums: Tensor, scale: Tensor, node: Node, position: int) -> Tensor:
    """The scales become one factor first, as in other runtimes, so that ties fall alike."""
    y_scale, zero_point = scaling_at(node, position).changed(single)
    factor = scale / y_scale.astype(ScalarType.float32)
    how = Scaling(node.builder.constant(1.0), zero_point)
    return quantized(sums.astype(ScalarType.float32) * factor, how, type_of(node[position + 1]))


def _plus(y: Tensor, bias: Tensor | None, axis: int = -1) -> Tensor:
    if bias is None:
        return y
    if type_of(bias) is not y.dtype:
        raise InputError(f"the bias must be {y.dtype.name}, not {type_of(bias).name}")
    return y + spread(bias, "the bias", y.shape, axis)


@converts("MatMulInteger")
def matmul_integer(node: Node) -> Tensor:
    return _product(node[0], node[1], node.optional(2), node.optional(3))


@converts("QLinearMatMul", narrow=True)
def qlinear_matmul(node: Node) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero = node.inputs[:6]
    sums = _product(a, b, a_zero, b_zero)
    return _requantized(sums, _product_scale(a, b, a_scale, b_scale), node, 6)


@converts_contrib(
    "QGemm",
    "A a_scale a_zero_point B b_scale b_zero_point C? y_scale? y_zero_point? -> Y",
    alpha=1.0,
    transA=0,
    transB=0,
)
def qgemm(node: Node) -> Tensor:
    a, b = (with_rank(node[name], 2, 2) for name in "AB")
    a, b = a.T if node.attribute("transA") else a, b.T if node.attribute("transB") else b
    sums = _product(a, b, node["a_zero_point"], node.optional("b_zero_point"))
    sums, a_scale = _plus(sums, node.optional("C")), checked_scale(node["a_scale"])
    if (alpha := node.attribute("alpha")) != 1:
        a_scale *= alpha
    scale = _product_scale(a, b, a_scale, node["b_scale"])
    if node.optional("y_scale") is None:
        return sums.astype(ScalarType.float32) * scale
    return _requantized(sums, scale, node, 7)


@converts_contrib(
    "MatMulIntegerToFloat", "A B a_scale b_scale a_zero_point? b_zero_point? bias? -> Y"
)
def matmul_integer_to_float(node: Node) -> Tensor:
    return _to_float(node, node["A"], node["a_scale"], node.optional("a_zero_point"))


@converts_contrib("DynamicQuantizeMatMul", "A B b_scale b_zero_point? bias? -> Y")
def dynamic_quantize_matmul(node: Node) -> Tensor:
    return _to_float(node, *dynamically_quantized(node["A"]))


def _to_float(node: Node, a: Tensor, a_scale: Tensor, a_zero: Tensor | None) -> Tensor:
    sums = _product(a, node["B"], a_zero, node.optional("b_zero_point"))
    y = sums.astype(ScalarType.float32) * _product_scale(a, node["B"], a_scale, node["b_scale"])
    return _plus(y.astype(a_scale.dtype), node.optional("bias"))


def _convolution(node: Node, w: Tensor, x_zero: Tensor | None, w_zero: Tensor | None) -> Tensor:
    by_filters = partial(spread, shape=(with_rank(w, 3).shape[0], *[1] * (w.ndim - 1)), axis=0)
    return convolved(node, _centred(node[0], x_zero, single), _centred(w, w_zero, by_filters))


@converts("ConvInteger")
def conv_integer(node: Node) -> Tensor:
    return _convolution(node, node[1], node.optional(2), node.optional(3))


@converts("QLinearConv")
@converts_contrib(
    "QLinearConv",
    "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B? -> y",
    auto_pad="NOTSET",
    channels_last=0,
    dilations=list[int] | None,
    group=1,
    kernel_shape=list[int] | None,
    pads=list[int] | None,
    strides=list[int] | None,
)
def qlinear_conv(node: Node) -> Tensor:
    if is_last := node.attribute("channels_last"):
        node[0] = channels_first(node[0])
    sums = _convolution(node, node["w"], node["x_zero_point"], node["w_zero_point"])
    channels = sums.shape[1], *[1] * (sums.ndim - 2)
    x_scale = single(checked_scale(node["x_scale"]), "the scale")
    w_scale = spread(checked_scale(node["w_scale"]), "the scale", channels, 0)
    y = _requantized(_plus(sums, node.optional("B"), 1), x_scale * w_scale, node, 6)
    return channels_last(y) if is_last else y
