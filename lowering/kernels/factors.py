"""What the operands of a product are in memory, which decides the instruction that it gets."""

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import constant_value, dtype_of, tensor_op
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import producer
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.kernels.bufferize import constant_under
from milliner.lowering.loops.dot_instructions import Factor, dot_instruction, factor_of

_SEVEN_BITS = -64, 64  # Told no more exactly, so that layers still share their kernels.


def stored_factor(value: ir.Value) -> Factor:
    """The values that it can have before it is widened."""
    value = widening.x if (widening := producer(value, ops.Widen)) else value
    while isinstance(op := tensor_op(value), ops.View):
        value = op.x
    dtype = dtype_of(value)
    if isinstance(op, ops.Unpack):
        least = 0 if dtype.is_unsigned else -(1 << op.bits - 1)
        return least, least + (1 << op.bits) - 1
    array = constant_value(value) if op else constant_under(value)
    if dtype is ScalarType.int8 and array is not None and array.size:
        is_small = _SEVEN_BITS[0] <= array.min() and array.max() <= _SEVEN_BITS[1]
        return _SEVEN_BITS if is_small else factor_of(dtype)
    return factor_of(dtype)


def terms_at_once(left: ir.Value, right: ir.Value, machine: Machine) -> int:
    """How many terms of their product one instruction adds."""
    is_summed_wide = dtype_of(left) in (ScalarType.int32, ScalarType.float32, ScalarType.bfloat16)
    factors = stored_factor(left), stored_factor(right)
    is_alike = all(isinstance(each, ScalarType) == dtype_of(left).is_float for each in factors)
    instruction = dot_instruction(machine, *factors) if is_summed_wide and is_alike else None
    return instruction.terms if instruction else 1
