"""While a graph is converted, a buffer poses as a tensor until its users are converted too."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es.values import dtype_of
from milliner.dialects.kit import PACK
from milliner.dialects.navigate import defining_op
from milliner.lowering.kernels.addressing import size_of


def flat_type(tensor: ir.Value) -> ir.Type:
    return ir.MemRefType.get([size_of(tensor)], dtype_of(tensor).in_memory)


def as_tensor(buffer: ir.Value, tensor: ir.Type) -> ir.Value:
    return emit.value(PACK, tensor, buffer)


def buffer_of(tensor: ir.Value) -> ir.Value | None:
    cast = defining_op(tensor, PACK)
    return cast.operands[0] if cast and isinstance(tensor.type, ir.RankedTensorType) else None
