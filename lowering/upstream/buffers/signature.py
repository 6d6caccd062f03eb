"""A function on buffers takes dense arrays and their sizes, and writes its results to arguments."""

from collections.abc import Iterator
from functools import reduce
from typing import TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, applied
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.interface import Form, Interface, Parameter, Status, Usage
from milliner.dialects.naming import unused_name
from milliner.dialects.navigate import body, defining_op, descendants, operations, users
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import VIEWS
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.upstream.elements import dtype_in
from milliner.lowering.upstream.functions import is_buffer, is_tensor, update_type

Axis: TypeAlias = tuple[int, int]  # The number of an argument, and of one of its `?`.
Lengths: TypeAlias = dict[tuple[ir.Value, int], ir.Value]

_READERS = ("memref.load", "memref.dim", "vector.load", "vector.transfer_read", "vector.maskedload")


def take_dense_buffers(function: ir.Operation) -> None:
    """A tensor is read from a buffer, and run-time strides are those of a dense array."""
    block = body(function)
    for argument in block.arguments:
        old = argument.type
        if (is_tensor(old) or is_buffer(old)) and old != (dense := _dense(old)):
            if is_buffer(old) and not _may_be_dense(old):
                continue
            argument.set_type(dense)
            with ir.InsertionPoint.at_block_begin(block):
                if is_tensor(old):
                    name, unit = "bufferization.to_tensor", ir.UnitAttr.get()
                    posing = emit.operation(name, [argument], [old], restrict=unit)
                else:
                    posing = emit.operation("memref.cast", [argument], [old])
            argument.replace_all_uses_except(posing.result, posing)
    update_type(function)


def write_results(function: ir.Operation) -> int:
    """Each array that it returns is copied to a new argument. Returns how many there are."""
    block = body(function)
    end = operations(block)[-1]
    arrays = [x for x in end.operands if is_tensor(x.type) or is_buffer(x.type)]
    with ir.InsertionPoint(end), end.location:
        for array in arrays:
            output = block.add_argument(_dense(array.type), end.location)
            if is_tensor(array.type):
                name = "bufferization.materialize_in_destination"
                emit.operation(name, [array, output], writable=ir.UnitAttr.get())
            else:
                emit.operation("memref.copy", [array, output])
        emit.operation("func.return", [x for x in end.operands if x not in arrays])
    end.erase()
    update_type(function)
    return len(arrays)


def equal_axes(function: ir.Operation) -> list[list[Axis]]:
    """The `?` of its arguments, in groups that the ops outside any loop or branch make equal."""
    groups = [
        [(number, axis)]
        for number, found in enumerate(body(function).arguments.types)
        if is_buffer(found)
        for axis, size in enumerate(found.shape)
        if size < 0
    ]
    for axes in (x for each in operations(body(function)) for x in _shared_axes(each)):
        origins = {_origin(*each) for each in axes}
        if joined := [group for group in groups if origins.intersection(group)]:
            others = [group for group in groups if group not in joined]
            groups = sorted([*others, sorted(axis for group in joined for axis in group)])
    return groups


def take_lengths(function: ir.Operation, groups: list[list[Axis]]) -> Lengths:
    """The length of each group of axes is a new argument, and they come first."""
    block = body(function)
    arguments = list(block.arguments)
    lengths = [block.add_argument(ir.IndexType.get(), function.location) for _ in groups]
    for number, old in enumerate(list(arguments) if groups else ()):
        arguments[number] = block.add_argument(old.type, function.location)
        old.replace_all_uses_with(arguments[number])
        block.erase_argument(0)
    update_type(function)
    pairs = zip(groups, lengths, strict=True)
    return {(arguments[n], axis): length for group, length in pairs for n, axis in group}


def measure_lengths(function: ir.Operation, lengths: Lengths) -> None:
    """A graph's kernel asks its buffers instead, and keeps to the shortest if they disagree."""
    block = body(function)
    with ir.InsertionPoint.at_block_begin(block):
        for length in dict.fromkeys(lengths.values()):
            axes = [each for each, own in lengths.items() if own == length]
            length.replace_all_uses_with(agreed([dim(*each) for each in axes]))
    for _ in range(len({*lengths.values()})):
        block.erase_argument(0)
    update_type(function)


def agreed(lengths: list[ir.Value]) -> ir.Value:
    """The least of `lengths`. The call fails unless they are equal."""
    distinct = {Index.of(each): each for each in lengths}
    first, *others = (Number(each, ScalarType.index) for each in distinct.values())
    for other in others:
        ops.Require(first.compare("==", other).value, Status.BAD_SIZE)
    return reduce(lambda a, b: a.binary("min", b), others, first).value


def dim(buffer: ir.Value, axis: int) -> ir.Value:
    if (size := buffer.type.shape[axis]) >= 0:
        return emit.index_constant(size)
    return emit.value("memref.dim", ir.IndexType.get(), buffer, emit.index_constant(axis))


def use_lengths(function: ir.Operation, lengths: Lengths) -> None:
    """Loops and sizes that use one value for equal axes can be compared."""
    for each in descendants(function, "memref.dim"):
        buffer, axis = each.operands[0], Index.of(each.operands[1])
        if axis.is_constant and (length := lengths.get((buffer, axis.constant))):
            each.result.replace_all_uses_with(length)


def parameters_of(
    function: ir.Operation, names: list[str], lengths: Lengths, outputs: int
) -> Iterator[Parameter]:
    """`names` are for the arguments after the lengths, of which the last are `outputs`."""
    arguments = list(body(function).arguments)
    named = dict(zip(arguments[len(arguments) - len(names) :], names, strict=True))
    for (buffer, axis), length in lengths.items():
        if length not in named:
            named[length] = unused_name(f"{named[buffer]}_{axis}", named.values(), "_", 1)
            yield Parameter(named[length], ScalarType.index, Usage.input, Form.dimension)
    for left, argument in zip(range(len(names), 0, -1), arguments[-len(names) :], strict=False):
        found = argument.type
        if not is_buffer(found):
            yield Parameter(named[argument], ScalarType.from_mlir(found), Usage.input, Form.scalar)
            continue
        is_read_only = _is_only_read(argument)
        usage = Usage.input if is_read_only else Usage.input_output
        strides, offset = (None, 0) if found == _dense(found) else _fixed_layout(found)
        yield Parameter(
            named[argument],
            dtype_in(found),
            Usage.output if left <= outputs else usage,
            shape=tuple(
                named[lengths[argument, n]] if x < 0 else x for n, x in enumerate(found.shape)
            ),
            strides=strides,
            offset=offset,
            read_only=is_read_only,
        )


def describe(function: ir.Operation, parameters: list[Parameter]) -> None:
    results = function.attributes["function_type"].value.results
    if len(results) > 1:
        raise UnsupportedError("C can return only one scalar: return the others in buffers")
    result = ScalarType.from_mlir(results[0]) if results else None
    Interface(tuple(parameters), result=result).attach(function)


def _dense(found: ir.Type) -> ir.Type:
    if not found.has_rank:
        raise UnsupportedError(f"C cannot pass a {found}: give it a rank")
    return ir.MemRefType.get(found.shape, found.element_type)


def _may_be_dense(found: ir.Type) -> bool:
    if not isinstance(found.layout, ir.StridedLayoutAttr) or found.memory_space is not None:
        return False
    dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
    own, dense = (
        [*x, offset] for x, offset in (y.get_strides_and_offset() for y in (found, _dense(found)))
    )
    return all(x in (y, dynamic) for x, y in zip(own, dense, strict=True))


def _fixed_layout(found: ir.Type) -> tuple[tuple[int, ...], int]:
    layout = found.layout
    is_strided = isinstance(layout, ir.StridedLayoutAttr) and found.memory_space is None
    if not is_strided or min([*layout.strides, layout.offset]) < 0 or not found.has_static_shape:
        raise UnsupportedError(f"C cannot pass a {found}: make it dense, or fix all of its layout")
    return tuple(layout.strides), layout.offset


def _shared_axes(operation: ir.Operation) -> Iterator[list[tuple[ir.Value, int]]]:
    operands = list(operation.operands)
    if operation.name == "memref.copy":
        yield from ([(x, axis) for x in operands] for axis in range(operands[0].type.rank))
    elif operation.name == "linalg.generic":
        loops = [Index.variable(n) for n in range(len(operation.attributes["iterator_types"]))]
        maps = [applied(each, loops) for each in operation.attributes["indexing_maps"]]
        for loop in loops:
            pairs = zip(operands, maps, strict=True)
            yield [(x, axis) for x, at in pairs for axis, each in enumerate(at) if each == loop]


def _origin(buffer: ir.Value, axis: int) -> Axis | None:
    """The axis of an argument that this one has its length from."""
    if (source := defining_op(buffer)) is None:
        return buffer.arg_number, axis
    if source.name == "memref.cast":
        return _origin(source.operands[0], axis)
    if source.name != "memref.alloc" or (shape := buffer.type.shape)[axis] >= 0:
        return None
    length = defining_op(source.operands[sum(size < 0 for size in shape[:axis])], "memref.dim")
    if length is None or not (asked := Index.of(length.operands[1])).is_constant:
        return None
    return _origin(length.operands[0], asked.constant)


def _is_only_read(buffer: ir.Value) -> bool:
    return all(
        user.name in _READERS or (user.name in VIEWS and _is_only_read(user.results[0]))
        for user in users(buffer)
    )
