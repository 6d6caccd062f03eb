"""While a graph is converted, a buffer poses as a tensor until its users are converted too."""

import math

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.constants import constant_array
from milliner.dialects.es import ops
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of, tensor_op
from milliner.dialects.kit import PACK
from milliner.dialects.navigate import defining_op, producer
from milliner.dialects.nest import ops as nest
from milliner.dialects.scalar_type import ScalarType


def flat_type(tensor: ir.Type) -> ir.Type:
    element = ScalarType.from_mlir(tensor.element_type).in_memory
    return ir.MemRefType.get([math.prod(tensor.shape)], element)


def as_tensor(buffer: ir.Value, tensor: ir.Type) -> ir.Value:
    return emit.value(PACK, tensor, buffer)


def buffer_of(tensor: ir.Value) -> ir.Value | None:
    cast = defining_op(tensor, PACK)
    return cast.operands[0] if cast and isinstance(tensor.type, ir.RankedTensorType) else None


def constant_under(tensor: ir.Value) -> Array | None:
    """The elements, in any order, of the constant buffer that `tensor` is a view of."""
    while isinstance(op := tensor_op(tensor), ops.View):
        tensor = op.x
    if (constant := producer(buffer_of(tensor), nest.Constant)) is None:
        return None
    return constant_array(constant.value, constant.type.shape, dtype_of(tensor))
