"""A graph's inputs, constants and outputs become buffers, and its open sizes become arguments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.constants import constant_attribute
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.types import shape_in
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.interface import Form, Interface, Parameter, Usage
from milliner.dialects.navigate import body, producer, symbol_name
from milliner.dialects.nest import ops as nest
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, Symbol, symbols_in, to_text
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.rules import IN_PLACE, Replacement, erase, rule
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.bufferize import (
    as_tensor,
    buffer_of,
    buffer_type,
    flat_type,
    flattened,
)
from milliner.lowering.kernels.bufferize_state import end_step


@rule("func.func")
def arguments_to_buffers(function: ir.Operation) -> Replacement:
    """Tensor arguments become buffers, and arguments are added for the sizes and the results."""
    signature = function.attributes["function_type"].value
    types = [*signature.inputs, *signature.results]
    if not any(isinstance(each, ir.RankedTensorType | ir.UnrankedTensorType) for each in types):
        return None
    if not all(
        isinstance(x, ir.RankedTensorType) and (x.has_static_shape or x.encoding) for x in types
    ):
        raise InputError("a graph takes and returns only tensors of fixed or named sizes")
    interface = Interface.of(function)
    if interface and interface.carried:
        raise InputError("its state has no place yet: run es-place-state first")
    state = interface and interface.state
    results = signature.results[: len(signature.results) - (state.result_count if state else 0)]
    types = [*signature.inputs, *results]
    block, given = body(function), symbols_in(*(n for x in signature.inputs for n in shape_in(x)))
    for _ in given:
        block.add_argument(ir.IndexType.get(), function.location)
    for tensor in signature.inputs:
        old = block.arguments[0]
        new = block.add_argument(buffer_type(shape_of(old), dtype_of(old)), function.location)
        if any(True for _ in old.uses):
            with ir.InsertionPoint.at_block_begin(block):
                old.replace_all_uses_with(as_tensor(flattened(new, size_of(old)), tensor))
        block.erase_argument(0)
    for tensor in results:
        for each in _output_types(tensor, given):
            block.add_argument(each, function.location)
    function.attributes["function_type"] = encode(ir.FunctionType.get([*block.arguments.types], []))
    if state or not all(each.has_static_shape for each in types):
        if interface is None:
            raise InputError(f"'{symbol_name(function)}' has open sizes, and so needs an interface")
        shapes = [shape_in(each) for each in types]
        parameters = _with_sizes(interface.parameters, shapes, given)
        replace(interface, parameters=tuple(parameters), conditions=()).attach(function)
    return IN_PLACE


def _measured_axes(shape: Sequence[Dim], given: Sequence[Symbol]) -> list[int]:
    """The axes whose sizes the data decides. The library allocates an output that has any."""
    return [axis for axis, size in enumerate(shape) if not {*symbols_in(size)} <= {*given}]


def _output_types(tensor: ir.Type, given: Sequence[Symbol]) -> list[ir.Type]:
    if measured := _measured_axes(shape := shape_in(tensor), given):
        return [buffer_type([], ScalarType.index)] * (1 + len(measured))
    return [buffer_type(shape, ScalarType.from_mlir(tensor.element_type))]


def _with_sizes(
    arrays: Sequence[Parameter], shapes: Sequence[Sequence[Dim]], given: Sequence[Symbol]
) -> Iterator[Parameter]:
    taken = {each.name for each in arrays}

    def dimension(name: str, size: Dim, usage: Usage) -> Parameter:
        while name in taken:
            name += "_"
        taken.add(name)
        is_input = usage is Usage.input
        return Parameter(
            name, ScalarType.index, usage, Form.dimension, read_only=is_input, size=to_text(size)
        )

    yield from (dimension(symbol.name, Size.of(symbol), Usage.input) for symbol in given)
    for array, shape in zip(arrays, shapes, strict=True):
        measured = _measured_axes(shape, given)
        spelled = tuple(to_text(size) if isinstance(size, Size) else size for size in shape)
        yield replace(array, shape=spelled, form=Form.allocated if measured else array.form)
        yield from (dimension(f"{array.name}_{n}", shape[n], Usage.output) for n in measured)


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


@rule(ops.Measure)
def load_size(op: ops.Measure) -> Replacement:
    """A size that the data decides is read from its buffer."""
    if (buffer := buffer_of(op.x)) is None:
        return None
    loaded = Number.load(buffer, [emit.index_constant(0)], dtype_of(op.x))
    nest.BindSize(loaded.cast(ScalarType.int64).value, op.size)
    return []


@rule(ops.Require)
def keep_requirement(op: ops.Require) -> Replacement:
    """A condition on sizes says the same of buffers."""
    nest.RequireSize(op.size, op.message)
    return []


@rule("func.return")
def write_outputs_in_place(terminator: ir.Operation) -> Replacement:
    """The kernel that makes a result writes it straight into the caller's buffer, if it has one."""
    results, interface = list(terminator.operands), Interface.of(terminator.parent)
    if not results or not all(map(buffer_of, results)):
        return None
    state = interface.state if interface else None
    count = len(results) - (state.result_count if state else 0)
    results, following = results[:count], results[count:]
    temps = [producer(buffer_of(value), nest.Temp) for value in results]
    if None in temps:
        return None
    given = interface.given_sizes if interface else []
    count = sum(len(_output_types(each.type, given)) for each in results)
    outputs = iter(list(terminator.block.arguments)[-count:])
    for temp, result in zip(filter(None, temps), results, strict=True):
        shape, output = shape_of(result), next(outputs)
        if measured := _measured_axes(shape, given):
            nest.HandOver(temp.buffer, output)
            for axis in measured:
                emit.operation("memref.store", [nest.OpenSize(shape[axis]).value, next(outputs)])
            continue
        with ir.InsertionPoint(temp.operation):
            temp.buffer.replace_all_uses_with(flattened(output, size_of(result)))
        erase(temp.operation)
    if state:
        end_step(terminator.parent, state, following)
    emit.operation("func.return")
    return []
