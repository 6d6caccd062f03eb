"""Users' operators that a scheduled nest computes. Each nest becomes a function of the module.

One that only loads its inputs, and stores each element of its one output once, then anchors a
group as a built-in op does. Any other is called as it is, on whole buffers.
"""

from collections.abc import Sequence
from itertools import count

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import encode
from milliner.dialects.constants import active_store
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.custom.call_builder import count_arguments
from milliner.dialects.es.custom.meanings import invoke, meaning_of, meaningless, naming
from milliner.dialects.es.inference import replace_outputs
from milliner.dialects.es.types import dtype_of, is_unshaped, shape_in, shape_of, types_in
from milliner.dialects.interface import Interface
from milliner.dialects.kit import PACK
from milliner.dialects.naming import name_by_hash
from milliner.dialects.navigate import ancestors, body, enclosing, find_all, users
from milliner.dialects.nest import marks
from milliner.dialects.nest import ops as nest
from milliner.dialects.nest.accesses import LOAD, STORE
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.definition import define
from milliner.dialects.nest.language.enums import Role
from milliner.dialects.nest.language.function import Function
from milliner.dialects.nest.number import Number
from milliner.dialects.program import blaming
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.debug.clone import PLAIN_SUFFIX, make_plain
from milliner.lowering.framework.graphs import GROUP, graphs_in
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.framework.rules import Replacement, erase, rule
from milliner.lowering.kernels.anchor import anchor, never
from milliner.lowering.kernels.bufferize import as_tensor, buffer_of, in_shape, new_buffer
from milliner.lowering.kernels.kernel import Kernel


@module_pass("es-define-kernels")
def define_kernels(module: ir.Operation) -> None:
    """Trace the nest of each user's operator that has one."""
    symbols = ir.SymbolTable(module)
    for graph in graphs_in(module):
        is_plain = marks.PLAIN in graph.attributes
        for op in find_all(graph, ops.Custom):
            if op.kernel is None and meaning_of(op.declared).kernel:
                with blaming(op.operation):
                    function = traced_kernel(op, plain=is_plain)
                    if is_plain:
                        make_plain(function.program.functions().values())
                        function.name += PLAIN_SUFFIX
                    _adopt(op, function, symbols, module)


def traced_kernel(op: ops.Custom, *, plain: bool) -> Function:
    """A function of the inputs and then the outputs, which it begins by clearing if it must."""
    declared, kernel = op.declared, meaning_of(op.declared).kernel
    assert kernel
    if declared.subgraphs:
        raise UnsupportedError(f"{op.name} has subgraphs, so it needs an expansion, not a kernel")
    if any(is_unshaped(each) for each in (op.type, *(x.type for x in op.xs))):
        raise InputError("its shapes are not all known: run es-expand-operators first")
    inputs = [_array(x.type, Role.INPUT) for x in op.xs]
    outputs = [_array(each, Role.INPUT_OUTPUT) for each in types_in(op.type)]
    needed = op.arguments(inputs)
    needed |= zip(declared.results_beside_parameters, op.by_output(outputs), strict=True)
    for name, given in needed.items():
        for array in given if isinstance(given, tuple) else [given]:
            if isinstance(array, Array):
                array.name = name
    offered = needed | count_arguments(declared, op.output_counts)
    with naming(op.name):
        source = invoke(kernel.schedule, "kernel", offered, needed)
        function = define(source, [*inputs, *outputs], op.name)
    assert isinstance(function, Function)
    with function.program.active():
        made = function.program.functions()[function.name]
        interface = Interface.required(made)
        if written := [x.name for x in interface.parameters[: len(inputs)] if not x.read_only]:
            raise InputError(f"the kernel of {op.name} writes to its input '{written[0]}'")
        for output in list(body(made).arguments)[len(inputs) :]:
            if not _is_filled(output):
                _clear(output)
        for schedule in find_all(function.program.operation, nest.Schedule) if plain else ():
            schedule.drop_transformations()
    return function


def _array(tensor: ir.Type, role: Role) -> Array:
    dtype = ScalarType.from_mlir(tensor.element_type)
    return Array(role=role, element_type=dtype, shape=tuple(tensor.shape))


def _is_filled(output: ir.Value) -> bool:
    """Whether all that happens to it is one store to each element."""
    store, *others = users(output) or [None]
    if store is None or others or store.name != STORE:
        return False
    logic = nest.Nest.match(store.parent)
    if logic is None or logic.operation.parent.parent.name != "func.func":
        return False
    loops = {
        Index.variable(x): Index.of(n)
        for x, n in zip(logic.body.arguments, logic.extents, strict=True)
    }
    for subscript, size in zip(list(store.operands)[2:], output.type.shape, strict=True):
        if loops.pop(Index.of(subscript), Index(1)) != Index(size):
            return False
    return all(extent == Index(1) for extent in loops.values())


def _clear(output: ir.Value) -> None:
    dtype = ScalarType.from_mlir(output.type.element_type)
    with ir.InsertionPoint.at_block_begin(output.owner), output.owner.owner.location:
        extents = [emit.index_constant(size) for size in output.type.shape]
        with emit.inside(nest.Schedule().body):
            logic = nest.Nest(extents)
            with emit.inside(logic.body):
                Number.constant(0, dtype).store(output, list(logic.body.arguments))
            for innermost in logic.loops[-1:]:
                nest.Vectorize(innermost)


def _adopt(
    op: ops.Custom, function: Function, symbols: ir.SymbolTable, module: ir.Operation
) -> None:
    """An op that fuses gets a copy of its own, which its group then uses up."""
    made = function.program.functions()[function.name]
    fuses, name = _can_fuse(op, made), name_by_hash(made, op.name, digits=16)
    if fuses:
        name = next(f"{name}_{n}" for n in count() if f"{name}_{n}" not in symbols)
        made.attributes["sym_name"] = encode(name)
        op.operation.attributes["fuses"] = encode(True)
    op.operation.attributes["kernel"] = encode(name)
    with ir.InsertionPoint(body(module)):
        for symbol, each in function.program.functions().items():
            if symbol not in symbols:
                copy = emit.clone(each, {})
                copy.attributes["sym_visibility"] = encode("private")
                symbols.insert(copy)
    active_store.get().share(function.program.constants, function.program.digests())


def _can_fuse(op: ops.Custom, function: ir.Operation) -> bool:
    if not op.declared.has_one_output or not op.xs:
        return False
    *inputs, output = body(function).arguments
    return (
        all(dtype_of(x) is not ScalarType.bool and 0 not in shape_of(x) for x in (*op.xs, op.y))
        and all(user.name == LOAD for each in inputs for user in users(each))
        and _is_filled(output)
    )


@anchor(ops.Custom, reads_once=never, needs_strides=True)
def users_nest(kernel: Kernel, op: ops.Custom) -> None:
    """Copy a user's nest to the end of the kernel, to read and write through the fused ops."""
    function = kernel.output.owner.owner.operation
    module = enclosing(function, "builtin.module")
    definition = _definition(op, module)
    *inputs, output = body(definition).arguments
    with emit.inside(body(function)):
        emit.clone_body(body(definition), {})
    for buffer, tensor in zip(inputs, op.xs, strict=True):
        for load in _uses_in(function, buffer):
            with ir.InsertionPoint(load), load.location:
                element = kernel.read(tensor, _point(load.operands, 1)).cast(dtype_of(tensor))
            load.result.replace_all_uses_with(element.value)
            load.erase()
    for store in _uses_in(function, output):
        with ir.InsertionPoint(store), store.location:
            kernel.write(_point(store.operands, 2), Number(store.operands[0], dtype_of(op.y)))
        store.erase()
    erase(definition)


def _uses_in(function: ir.Operation, buffer: ir.Value) -> list[ir.Operation]:
    return [user for user in users(buffer) if function in ancestors(user)]


def _point(operands: Sequence[ir.Value], first: int) -> list[Index]:
    return [Index.of(each) for each in list(operands)[first:]]


def _definition(op: ops.Custom, module: ir.Operation) -> ir.Operation:
    symbols = ir.SymbolTable(module)
    if op.kernel is None:
        raise meaningless(op.name)
    if op.kernel not in symbols:
        raise InputError(f"there is no function '{op.kernel}', which is the kernel of {op.name}")
    return symbols[op.kernel].operation


@rule(ops.Custom)
def call_users_kernel(op: ops.Custom) -> Replacement:
    """A user's kernel that is in no group gets whole buffers, in their tensors' shapes."""
    flat = list(map(buffer_of, op.xs))
    if op.operation.parent.name == GROUP or (op.kernel and any(x is None for x in flat)):
        return None
    taken = body(_definition(op, enclosing(op.operation, "builtin.module"))).arguments.types
    types = types_in(op.type)
    outputs = [*map(new_buffer, types)]
    shapes = [*map(shape_of, op.xs), *map(shape_in, types)]
    buffers = zip(map(in_shape, [*flat, *outputs], shapes), taken, strict=True)
    # A size may have become fixed since the kernel was made.
    passed = [x if x.type == own else emit.value("memref.cast", own, x) for x, own in buffers]
    call = emit.call(str(op.kernel), passed)
    call.attributes[marks.OUTPUTS] = encode(len(outputs))
    tensors = list(map(as_tensor, outputs, types))
    if op.declared.has_one_output:
        return tensors
    replace_outputs(op, tensors)
    for reader in [use.owner.operation for use in op.y.uses]:
        erase(reader)
    return emit.value(PACK, op.type, *tensors)
