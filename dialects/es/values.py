"""What rules ask about tensor values, and how they make constant ones."""

from mlir import ir

from milliner.dialects.constants import constant_attribute
from milliner.dialects.es import ops
from milliner.dialects.es.types import Array, dtype_of, rank_of, shape_of, tensor_type
from milliner.dialects.kit import view
from milliner.dialects.navigate import defining_op, producer
from milliner.dialects.scalar_type import ScalarType

__all__ = [
    "constant",
    "constant_value",
    "dtype_of",
    "rank_of",
    "shape_of",
    "tensor_op",
    "tensor_type",
]


def constant(array: Array) -> ir.Value:
    """Build an `es.constant`. It keeps `array`, which nobody may write to afterwards."""
    dtype = ScalarType.from_numpy(array.dtype)
    return ops.Constant(constant_attribute(array), tensor_type(array.shape, dtype)).y


def constant_value(value: ir.Value | None) -> Array | None:
    """The elements of `value`, read-only, if an `es.constant` makes it."""
    found = producer(value, ops.Constant)
    return found.evaluate() if found else None


def tensor_op(value: ir.Value) -> ops.TensorOp | None:
    """The `es` op that makes `value`, if one does."""
    operation = defining_op(value)
    found = None if operation is None else view(operation)
    return found if isinstance(found, ops.TensorOp) else None
