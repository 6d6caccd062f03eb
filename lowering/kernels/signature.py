"""A graph's inputs, constants and outputs become buffers."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.constants import constant_attribute
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.navigate import (
    body,
    producer,
)
from milliner.dialects.nest import ops as nest
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.rules import IN_PLACE, Replacement, erase, rule
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.bufferize import as_tensor, buffer_of, flat_type


@rule("func.func")
def arguments_to_buffers(function: ir.Operation) -> Replacement:
    """Tensor arguments become buffers, and an argument is added for each result."""
    signature = function.attributes["function_type"].value
    types = [*signature.inputs, *signature.results]
    if not any(isinstance(each, ir.RankedTensorType | ir.UnrankedTensorType) for each in types):
        return None
    if not all(isinstance(each, ir.RankedTensorType) and each.has_static_shape for each in types):
        raise InputError("a graph takes and returns only tensors of fixed shape")
    block = body(function)
    for result in signature.results:
        block.add_argument(result, function.location)
    with ir.InsertionPoint.at_block_begin(block):
        for argument in block.arguments:
            tensor = argument.type
            uses = [(use.owner, use.operand_number) for use in argument.uses]
            size = size_of(argument)
            argument.set_type(ir.MemRefType.get(shape_of(argument), dtype_of(argument).in_memory))
            if uses:
                stand_in = as_tensor(emit.reinterpret(argument, [size]), tensor)
                for user, number in uses:
                    user.operands[number] = stand_in
    function.attributes["function_type"] = encode(ir.FunctionType.get([*block.arguments.types], []))
    return IN_PLACE


@rule(ops.Constant)
def constant_to_buffer(op: ops.Constant) -> Replacement:
    """A constant that is not a kernel's literal becomes read-only data."""
    if op.operation.parent.name == GROUP:
        return None
    flat = flat_type(op.y.type)
    if isinstance(op.value, ir.StringAttr):  # A digest names bytes, whatever their type.
        return as_tensor(nest.Constant(op.value, flat).buffer, op.type)
    elements = op.evaluate().reshape(-1).view(ScalarType.from_mlir(flat.element_type).numpy)
    return as_tensor(nest.Constant(constant_attribute(elements), flat).buffer, op.type)


@rule("func.return")
def write_outputs_in_place(terminator: ir.Operation) -> Replacement:
    """The kernel that makes a result writes it straight into the caller's buffer."""
    temps = [producer(buffer_of(value), nest.Temp) for value in terminator.operands]
    if not temps or None in temps:
        return None
    outputs = list(terminator.block.arguments)[-len(temps) :]
    for temp, output in zip(filter(None, temps), outputs, strict=True):
        with ir.InsertionPoint(temp.operation):
            temp.buffer.replace_all_uses_with(emit.reinterpret(output, temp.type.shape))
        erase(temp.operation)
    emit.operation("func.return")
    return []
