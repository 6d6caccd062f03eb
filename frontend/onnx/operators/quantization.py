"""Between floats and the codes that stand for them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.conditions import may_equal
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.onnx.contrib import converts_contrib
from milliner.onnx.model import dtype_from_onnx, element_type
from milliner.onnx.narrow import ElementType, NarrowType, type_of
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.scaling import (
    Scaling,
    check_finite,
    dequantized,
    in_blocks,
    is_single,
    quantized,
    scaling_at,
    single,
    spread,
)

_CONTRIB = "x scale zero_point? -> y"


@converts("QuantizeLinear", narrow=True)
@converts_contrib("QuantizeLinear", _CONTRIB, narrow=True, axis=1)
def quantize_linear(node: Node) -> Tensor:
    x, (scale, zero_point) = node[0], scaling_at(node, 1)
    if isinstance(own := type_of(x), NarrowType) or not (own.is_float or own is ScalarType.int32):
        raise InputError(f"it takes floats or int32, not {own.name}")
    kind = ScalarType.uint8 if zero_point is None else type_of(zero_point)
    if code := node.attribute("output_dtype"):
        if zero_point is not None and element_type(code) != kind:
            wanted = element_type(code).name
            raise InputError(f"the zero point must be {wanted} as the output is, not {kind.name}")
        kind = element_type(code)
    if not _is_code(kind):
        raise InputError(f"the zero point and the output cannot be {kind.name}")
    if zero_point is not None:
        check_finite(zero_point)
    working = scale.dtype if scale.dtype.is_float else ScalarType.float64
    if code := node.attribute("precision"):
        working = dtype_from_onnx(code)
    saturates = bool(node.attribute("saturate", 1))
    convert = partial(quantized, kind=kind, saturates=saturates, opset=node.version)
    return _applied(node, convert, x.astype(working), Scaling(scale.astype(working), zero_point))


@converts("DequantizeLinear", narrow=True)
@converts_contrib("DequantizeLinear", _CONTRIB, narrow=True, axis=1)
def dequantize_linear(node: Node) -> Tensor:
    x = node[0]
    if not (_is_code(type_of(x)) or x.dtype is ScalarType.int32):
        raise InputError(f"it cannot take {type_of(x).name}")
    scale, zero_point = scaling_at(node, 1, x)
    wanted = dtype_from_onnx(code) if (code := node.attribute("output_dtype")) else scale.dtype
    if not wanted.is_float:
        raise InputError(f"its output must be a float, not {wanted.name}")
    # A 16-bit float need not hold a scale of another type.
    working = wanted if wanted is scale.dtype else ScalarType.float32
    return _applied(node, dequantized, x, Scaling(scale.astype(working), zero_point)).astype(wanted)


def _is_code(kind: ElementType) -> bool:
    if isinstance(kind, NarrowType):
        return kind.name != "float8e8m0"
    return "int" in kind.name and kind.bytes <= 2


def _applied(
    node: Node, convert: Callable[[Tensor, Scaling], Tensor], x: Tensor, how: Scaling
) -> Tensor:
    """With one scale, one for each index of an axis, or one for each block along it."""
    (scale, zero_point), axis, block = how, node.attribute("axis"), node.attribute("block_size", 0)
    if block < 0:
        raise InputError(f"'block_size' cannot be {block}")
    has_no_axis = axis is None or not (block or -x.ndim <= axis < x.ndim)
    if (is_single(scale) and (scale.ndim <= 1 or not block)) or (
        has_no_axis and all(may_equal(size, 1) for size in scale.shape)
    ):
        return convert(x, how.changed(single))
    if axis is None:
        raise InputError(f"before opset 13 the scale is one number, not {list(scale.shape)}")
    axis = shapes.axis(axis, x.ndim)
    if block:
        return in_blocks(convert, x, how, axis, block)
    if scale.ndim != 1:
        raise InputError(f"a scale of shape {list(scale.shape)} needs a 'block_size'")
    if zero_point is not None and not (
        zero_point.ndim == 1 and may_equal(zero_point.shape[0], scale.shape[0])
    ):
        raise InputError(
            f"the zero point must have the scale's shape, {list(scale.shape)}, "
            f"not {list(zero_point.shape)}"
        )
    return convert(x, how.changed(partial(spread, shape=x.shape, axis=axis)))


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node) -> list[Tensor]:
    return dynamically_quantized(node[0])


def dynamically_quantized(x: Tensor) -> list[Tensor]:
    """The uint8 codes, scale and zero point for the range of `x`, which is made to hold 0."""
    if x.dtype is not ScalarType.float32:
        raise InputError(f"it takes float32, not {x.dtype.name}")
    axes = range(x.ndim)
    low, high = es.Min(es.ReduceMin(x, axes), 0), es.Max(es.ReduceMax(x, axes), 0)
    step = (high - low) / 255
    scale = es.Where(step == 0, 1, step)
    zero_point = es.Quantize(-low, scale, np.uint8(0))
    return [es.Quantize(x, scale, zero_point), scale, zero_point]
