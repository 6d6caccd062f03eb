"""Computing at compile time what depends on no input."""

import numpy as np
from mlir import ir

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.functions import callable_ops
from milliner.dialects.es.values import constant, constant_value, dtype_of, is_open, shape_of
from milliner.dialects.size import product
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import rule

# A result larger than this, and than its operands together, is cheaper to compute than to store.
SMALL_ELEMENTS = 1024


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
    if product(shape_of(op.y)) > max(SMALL_ELEMENTS, sum(a.size for a in arrays.values())):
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


def _widens_weights(op: ops.TensorOp) -> bool:
    if not isinstance(op, ops.Dequantize | ops.Unpack):
        return False
    is_vector = sum(size != 1 for size in shape_of(op.y)) <= 1
    return not is_vector and (isinstance(op, ops.Unpack) or dtype_of(op.x) is not dtype_of(op.y))


rule_pass(
    "es-fold-constants",
    "Evaluate the es ops whose operands are all constants.",
    no_elements,
    evaluate,
)
