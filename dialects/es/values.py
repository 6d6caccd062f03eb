"""What rules ask about tensor values, and how they make constant ones."""

from mlir import ir

from milliner.dialects.constants import constant_attribute
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.types import Array, dtype_of, is_unshaped, rank_of, shape_of, tensor_type
from milliner.dialects.kit import view
from milliner.dialects.navigate import defining_op, producer
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import product

__all__ = [
    "behind_views",
    "constant",
    "constant_value",
    "dtype_of",
    "is_narrow_constant",
    "known_value",
    "rank_of",
    "shape_of",
    "tensor_op",
    "tensor_type",
]

_MAX_EVALUATED = 2**27  # A few bytes of graph can describe a tensor that no memory holds.
_CODES_PER_BYTE = 4


def constant(array: Array) -> ir.Value:
    """Build an `es.constant`. It keeps `array`, which nobody may write to afterwards."""
    dtype = ScalarType.from_numpy(array.dtype)
    return ops.Constant(constant_attribute(array), tensor_type(array.shape, dtype)).y


def constant_value(value: ir.Value | None) -> Array | None:
    """The elements of `value`, read-only, if an `es.constant` makes it."""
    found = producer(value, ops.Constant)
    return found.evaluate() if found else None


def retyped(value: ir.Value, shape: shapes.Shape) -> ir.Value:
    """`value` under other formulas for the same sizes: a slice of all of it."""
    rank = len(shape)
    return value if shape_of(value) == shape else ops.Slice(value, [0] * rank, shape, [1] * rank).y


def tensor_op(value: ir.Value) -> ops.TensorOp | None:
    """The `es` op that makes `value`, if one does."""
    operation = defining_op(value)
    found = None if operation is None else view(operation)
    return found if isinstance(found, ops.TensorOp) else None


def is_narrow_constant(value: ir.Value) -> bool:
    """Whether `value` is a view of constants that are unpacked, widened or dequantised."""
    op = behind_views(value)
    return isinstance(op, ops.Dequantize | ops.Unpack | ops.Widen) and all(
        isinstance(behind_views(each), ops.Constant) or is_narrow_constant(each)
        for each in op.inputs()
    )


def behind_views(value: ir.Value) -> ops.TensorOp | None:
    while isinstance(op := tensor_op(value), ops.View):
        value = op.x
    return op


def is_open(op: ops.TensorOp) -> bool:
    """Whether its result depends on an open size, other than through its operands."""
    return not shapes.is_fixed([*shape_of(op.y), *op.attribute_sizes()])


def _is_vast(value: ir.Value) -> bool:
    """What is stored is not, however it is viewed or unpacked."""
    if (size := product(shape_of(value))) <= _MAX_EVALUATED:
        return False
    stored = behind_views(value)
    while isinstance(stored, ops.Unpack | ops.Widen):
        stored = behind_views(stored.x)
    if not isinstance(stored, ops.Constant):
        return True
    return size > _CODES_PER_BYTE * product(shape_of(stored.y))


def known_value(value: ir.Value, known: dict[ir.Value, Array | None]) -> Array | None:
    """Evaluate `value` if it depends on constants alone, through no vast tensor.

    `known` remembers earlier answers.
    """
    pending = [value]
    while pending:
        if (current := pending.pop()) in known:
            continue
        op = tensor_op(current)
        if (
            isinstance(op, ops.Custom | ops.RandomState)
            or is_unshaped(current.type)
            or (op and is_open(op))
        ):
            op = None
        inputs = list(op.inputs()) if op else []
        is_vast = inputs and _is_vast(current)
        if op is None or is_vast or any(known.get(each, True) is None for each in inputs):
            known[current] = None
        elif missing := [each for each in inputs if each not in known]:
            pending += [current, *missing]
        else:
            arrays = {each: array for each in inputs if (array := known[each]) is not None}
            known[current] = op.run(arrays.__getitem__)
    return known[value]
