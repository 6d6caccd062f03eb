"""A graph's inputs, constants and outputs become buffers."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.size import Size, symbols_in
from milliner.dialects.attributes import encode
from milliner.dialects.constants import constant_attribute
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.values import shape_of
from milliner.dialects.interface import Form, Parameter, interface_from_types
from milliner.dialects.navigate import body, descendants, operations, producer
from milliner.dialects.nest import ops as nest
from milliner.dialects.nest.open_sizes import shaped
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.rules import IN_PLACE, Replacement, erase, rule
from milliner.lowering.kernels import open_sizes
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.bufferize import as_tensor, buffer_of, flat_type


@rule("func.func")
def arguments_to_buffers(function: ir.Operation) -> Replacement:
    """Tensor arguments become buffers, with the open sizes before them and the results after."""
    signature = function.attributes["function_type"].value
    types = [*signature.inputs, *signature.results]
    if not any(isinstance(each, ir.RankedTensorType | ir.UnrankedTensorType) for each in types):
        return None
    if not all(isinstance(each, ir.RankedTensorType) for each in types):
        raise InputError("a graph takes and returns only tensors of known rank")
    interface, block = interface_from_types(function), body(function)
    tensors = list(block.arguments)
    if interface.is_open or descendants(function, ops.Measure.NAME):
        open_sizes.expect_limits_within(block)
    added = [block.add_argument(_type_of(x), function.location) for x in interface.arguments]
    with ir.InsertionPoint.at_block_begin(block):
        for symbol, value in zip(interface.sizes, added, strict=False):
            nest.Bind(value, Size.of(symbol))
        for symbol in interface.sizes:
            open_sizes.expect_bounds(symbol, ir.Location.unknown())
        for tensor, buffer in zip(tensors, added[len(interface.sizes) :], strict=False):
            open_sizes.expect_limits(tensor, ir.Location.unknown())
            if list(tensor.uses):
                tensor.replace_all_uses_with(as_tensor(_flat(buffer, tensor), tensor.type))
    for _ in tensors:
        block.erase_argument(0)
    function.attributes["function_type"] = encode(ir.FunctionType.get([*block.arguments.types], []))
    return IN_PLACE


def _type_of(argument: Parameter) -> ir.Type:
    """An array with open sizes comes as its first element, since they are yet to be tested."""
    if argument.by_value:
        return argument.dtype.in_register
    if argument.form is Form.allocated:
        return ir.Type.parse("!llvm.ptr")
    is_fixed = all(isinstance(size, int) for size in argument.shape)
    return ir.MemRefType.get(argument.shape if is_fixed else [], argument.dtype.in_memory)


def _flat(buffer: ir.Value, tensor: ir.Value) -> ir.Value:
    return shaped(buffer, [size_of(tensor)])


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
    arguments = list(terminator.block.arguments)
    binds = filter(None, map(nest.Bind.match, operations(terminator.block)))
    given = {bind.symbol.name for bind in binds if bind.value in arguments}
    lengths = [
        [size for size in shape_of(tensor) if {x.name for x in symbols_in(size)} - given]
        for tensor in terminator.operands
    ]
    outputs = iter(arguments[-len(temps) - sum(map(len, lengths)) :])
    for tensor, temp, late in zip(terminator.operands, filter(None, temps), lengths, strict=True):
        with ir.InsertionPoint(temp.operation):
            if late:
                count = nest.OpenSize(size_of(tensor)).value
                buffer = nest.Allocate(next(outputs), count, temp.type).buffer
            else:
                buffer = _flat(next(outputs), tensor)
        temp.buffer.replace_all_uses_with(buffer)
        erase(temp.operation)
        for size in late:
            emit.operation("memref.store", [nest.OpenSize(size).value, next(outputs)])
    emit.operation("func.return")
    return []
