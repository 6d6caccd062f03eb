"""While a graph is converted, a buffer poses as a tensor until its users are converted too."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import dense_strides
from milliner.dialects.constants import constant_array
from milliner.dialects.es import ops
from milliner.dialects.es.types import Array, shape_in
from milliner.dialects.es.values import dtype_of, tensor_op
from milliner.dialects.kit import PACK
from milliner.dialects.navigate import defining_op, producer
from milliner.dialects.nest import ops as nest
from milliner.dialects.nest.memrefs import memref_type
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, product


def flat_type(tensor: ir.Type) -> ir.Type:
    return buffer_type([product(shape_in(tensor))], ScalarType.from_mlir(tensor.element_type))


def buffer_type(shape: Sequence[Dim], dtype: ScalarType) -> ir.Type:
    return memref_type([size if isinstance(size, int) else None for size in shape], dtype.in_memory)


def new_buffer(tensor: ir.Type) -> ir.Value:
    count = product(shape_in(tensor))
    sizes = [nest.OpenSize(count).value] if isinstance(count, Size) else []
    return nest.Temp(flat_type(tensor), sizes).buffer


def flattened(buffer: ir.Value, count: Dim) -> ir.Value:
    return in_shape(buffer, [count])


def in_shape(buffer: ir.Value, shape: Sequence[Dim]) -> ir.Value:
    """A dense buffer's elements in another shape."""
    groups, dynamic = (shape, dense_strides(shape)), ir.ShapedType.get_dynamic_size()
    opened = [[nest.OpenSize(x).value for x in each if isinstance(x, Size)] for each in groups]
    sizes, strides = ([dynamic if isinstance(x, Size) else x for x in each] for each in groups)
    return emit.value(
        "memref.reinterpret_cast",
        ir.MemRefType.get(sizes, buffer.type.element_type),
        *(buffer, *opened[0], *opened[1]),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, *map(len, opened)]),
        static_offsets=ir.DenseI64ArrayAttr.get([0]),
        static_sizes=ir.DenseI64ArrayAttr.get(sizes),
        static_strides=ir.DenseI64ArrayAttr.get(strides),
    )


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
