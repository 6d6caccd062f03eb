"""ONNX Runtime's operators on 8-bit codes that stand for a float operator."""

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.importing.common import channels_first, channels_last
from milliner.onnx.contrib import converts_contrib
from milliner.onnx.node import Node
from milliner.onnx.operators.activations import ACTIVATIONS
from milliner.onnx.operators.layers import along_rows
from milliner.onnx.operators.reductions import global_pool
from milliner.onnx.operators.scaling import dequantized, quantized, scaling_at, single
from milliner.onnx.operators.windows import pool

_UNARY = "X x_scale x_zero_point? y_scale y_zero_point? -> Y"
_BINARY = "A a_scale a_zero_point? B b_scale b_zero_point? c_scale c_zero_point? -> C"


def _floats(node: Node, position: int = 0) -> Tensor:
    """The values of an input whose scale and zero point follow it."""
    if (x := node[position]).dtype not in (ScalarType.int8, ScalarType.uint8):
        raise InputError(f"it takes int8 or uint8, not {x.dtype.name}")
    return dequantized(x, scaling_at(node, position + 1, x).changed(single))


def _codes(y: Tensor, node: Node, position: int = 3, like: int = 0) -> Tensor:
    """`y`, with the scale and zero point at `position`, in the type of the input `like`."""
    how, dtype = scaling_at(node, position).changed(single), node[like].dtype
    if how.zero_point is not None and how.zero_point.dtype is not dtype:
        own = how.zero_point.dtype.name
        raise InputError(f"the zero point must be {dtype.name} as its data is, not {own}")
    return quantized(y, how, dtype)


@converts_contrib("QLinearAdd QLinearMul", _BINARY)
def binary(node: Node) -> Tensor:
    function = es.Add if node.op_type == "QLinearAdd" else es.Mul
    return _codes(function(_floats(node, 0), _floats(node, 3)), node, 6)


@converts_contrib("QLinearSigmoid", _UNARY)
def sigmoid(node: Node) -> Tensor:
    return _codes(es.Sigmoid(_floats(node)), node)


@converts_contrib("QLinearLeakyRelu", _UNARY, alpha=0.01)
def leaky_relu(node: Node) -> Tensor:
    _, formula = ACTIVATIONS["LeakyRelu"]
    return _codes(formula(_floats(node), node.attribute("alpha")), node)


@converts_contrib("QLinearSoftmax", _UNARY, axis=-1, opset=int)
def softmax(node: Node) -> Tensor:
    y = along_rows(es.Softmax, _floats(node), node.attribute("axis"), node.attribute("opset"))
    return _codes(y, node)


@converts_contrib(
    "QLinearWhere",
    "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point -> Z",
)
def where(node: Node) -> Tensor:
    return _codes(es.Where(node[0], _floats(node, 1), _floats(node, 4)), node, 7, like=1)


@converts_contrib("QLinearConcat", "y_scale y_zero_point inputs* -> Y", axis=int)
def concat(node: Node) -> Tensor:
    if node.input_count % 3 != 2:
        raise InputError("each input needs a scale and a zero point")
    parts = [_floats(node, position) for position in range(2, node.input_count, 3)]
    return _codes(es.Concat(parts, node.attribute("axis")), node, 0, like=2)


@converts_contrib("QLinearGlobalAveragePool", _UNARY, channels_last=0)
@converts_contrib(
    "QLinearAveragePool",
    _UNARY,
    auto_pad="NOTSET",
    ceil_mode=0,
    channels_last=0,
    count_include_pad=0,
    kernel_shape=list[int],
    pads=list[int] | None,
    strides=list[int] | None,
)
def average_pool(node: Node) -> Tensor:
    if is_last := node.attribute("channels_last"):
        node[0] = channels_first(node[0])
    codes, node[0] = node[0], _floats(node)
    means = global_pool(node) if "Global" in node.op_type else pool(node)
    assert isinstance(means, Tensor)
    node[0] = codes
    y = _codes(means, node)
    return channels_last(y) if is_last else y
