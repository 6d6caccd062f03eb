"""Changes of element type."""

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.onnx.model import element_type
from milliner.onnx.narrow import NarrowType, bits_of, from_low_bits, storage_of, type_of
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.minifloats import decoded, encoded, power_of_two


@converts("Cast", "CastLike", narrow=True)
def cast(node: Node) -> Tensor:
    saturates = bool(node.attribute("saturate", 1))
    rounding = node.choice("round_mode", "up", "nearest", "down")
    like = node.optional(1)
    kind = element_type(node.attribute("to")) if like is None else type_of(like)
    if kind == type_of(node[0]):
        return node[0]
    x = decoded(node[0])
    if not isinstance(kind, NarrowType):
        return x.astype(kind)
    if not kind.is_float:
        # ONNX leaves a float out of range undefined. It wraps, as an integer does.
        return from_low_bits(x.astype(ScalarType.int32), kind)
    if kind.name == "float8e8m0":
        return power_of_two(x, kind, saturates, rounding)
    return encoded(x, kind, saturates, node.version)


@converts("BitCast", narrow=True)
def bit_cast(node: Node) -> Tensor:
    x, own, kind = node[0], type_of(node[0]), element_type(node.attribute("to"))
    if bits_of(own) != bits_of(kind):
        raise InputError(f"cannot read the bits of {own.name} as {kind.name}: the widths differ")
    if ScalarType.bool not in (own, kind):
        x = es.Bitcast(x, storage_of(kind))
    return from_low_bits(x, kind)
