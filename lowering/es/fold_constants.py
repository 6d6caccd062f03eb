"""Computing at compile time what depends on no input."""

from collections.abc import Collection

import numpy as np
from mlir import ir

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.functions import callable_ops
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import constant, constant_value, dtype_of, is_open, shape_of
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import product
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import rule

# A result larger than this, and than its operands together, is cheaper to compute than to store.
SMALL_ELEMENTS = 1024
SMALL_BYTES = 2**16


@rule(*callable_ops(), ops.SizeValue, ops.Iota)
def evaluate(op: ops.TensorOp) -> ir.Value | None:
    """An op on constants is a constant."""
    if is_open(op) or _widens_weights(op):
        return None
    arrays = {}
    for value in op.inputs():
        if (array := constant_value(value)) is None:
            return None
        arrays[value] = array
    if _outgrows(op.y, arrays.values()):
        return None
    try:
        return constant(op.run(arrays.__getitem__))
    except (ops.IndexOutOfRangeError, ops.BadSizeError):
        return None  # The call must return its error code.


@rule(*callable_ops())
def no_elements(op: ops.TensorOp) -> ir.Value | None:
    """An empty result needs no operands, unless their indices have to be checked."""
    shape = shape_of(op.y)
    if 0 not in shape or not shapes.is_fixed(shape) or isinstance(op, ops.Gather):
        return None
    return constant(np.empty(shapes.fixed(shape), dtype_of(op.y).numpy))


@rule(ops.Cast)
def widen_on_load(op: ops.Cast) -> ir.Value | None:
    """Weights that are cast to a wider type stay narrow, as if quantised with a scale of 1."""
    own, shape = dtype_of(op.x), shape_of(op.x)
    if constant_value(op.x) is None or _is_vector(shape) or product(shape) <= SMALL_ELEMENTS:
        return None
    is_possible = op.to.is_float or (op.to is ScalarType.int32 and not own.is_float)
    if own is ScalarType.bool or own.bytes >= min(op.to.bytes, 4) or not is_possible:
        return None
    return ops.Dequantize(op.x, constant(np.ones((), op.to.numpy))).y


def _outgrows(y: ir.Value, operands: Collection[Array]) -> bool:
    count, width = product(shape_of(y)), dtype_of(y).bytes
    # Bools are masks and not weights, so they may widen.
    stored = sum(x.size * width if x.dtype == bool else x.nbytes for x in operands)
    elements = sum(x.size for x in operands)
    return count > max(SMALL_ELEMENTS, elements) or count * width > max(SMALL_BYTES, stored)


def _is_vector(shape: shapes.Shape) -> bool:
    return sum(size != 1 for size in shape) <= 1


def _widens_weights(op: ops.TensorOp) -> bool:
    if not isinstance(op, ops.Dequantize | ops.Unpack) or _is_vector(shape_of(op.y)):
        return False
    return isinstance(op, ops.Unpack) or dtype_of(op.x) is not dtype_of(op.y)


rule_pass(
    "es-fold-constants",
    "Evaluate the es ops whose operands are all constants.",
    no_elements,
    widen_on_load,
    evaluate,
)
