"""Turns a fused graph into calls, on flat buffers, to kernels that are scheduled nests."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.constants import constant_attribute
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.kit import PACK
from milliner.dialects.naming import name_by_hash
from milliner.dialects.navigate import (
    body,
    defined_within,
    defining_op,
    enclosing,
    find_all,
    operations,
    producer,
)
from milliner.dialects.nest import marks
from milliner.dialects.nest import ops as nest
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, erase, rule
from milliner.lowering.kernels import (
    attention,
    bufferize_scf,
    convolution,
    matmul,
    pointwise,
    reductions,
    scatter,
    top_k,
    user_kernels,
    winograd,
)
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.bufferize import as_tensor, buffer_of, flat_type
from milliner.lowering.kernels.kernel import Kernel, anchor_of
from milliner.lowering.kernels.work import work_of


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
    flat = flat_type(op.y)
    if isinstance(op.value, ir.StringAttr):  # A digest names bytes, whatever their type.
        return as_tensor(nest.Constant(op.value, flat).buffer, op.type)
    elements = op.evaluate().reshape(-1).view(ScalarType.from_mlir(flat.element_type).numpy)
    return as_tensor(nest.Constant(constant_attribute(elements), flat).buffer, op.type)


@rule(GROUP)
def group_to_call(group: ir.Operation) -> Replacement:
    """A group becomes a call. Equal groups share one kernel."""
    members = operations(body(group))
    uses = [
        (member, number)
        for member in members
        for number, value in enumerate(member.operands)
        if not defined_within(value, group)
    ]
    casts = [defining_op(member.operands[number], PACK) for member, number in uses]
    if not any(member.name.startswith("es.") for member in members) or not all(casts):
        return None
    # Each use gets an argument of its own, so that the kernel can cache one role of a tensor.
    inputs = [emit.clone(cast, {}).result for cast in casts]
    for (member, number), value in zip(uses, inputs, strict=True):
        member.operands[number] = value
    anchor = anchor_of(group)
    if isinstance(anchor, ops.Scatter) and bufferize_scf.OVERWRITES in group.attributes:
        output = anchor.x.owner.operands[0]
    else:
        output = nest.Temp(flat_type(group.result)).buffer
    if size_of(group.result):
        buffers = [value.owner.operands[0] for value in inputs]
        call = emit.call(_define_kernel(group, inputs), [*buffers, output])
        call.attributes[marks.OUTPUTS] = encode(1)
        call.attributes[marks.WORK] = encode(work_of(group))
    return as_tensor(output, group.result.type)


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


def _define_kernel(group: ir.Operation, inputs: list[ir.Value]) -> str:
    result, graph = operations(body(group))[-1].operands[0], enclosing(group, "func.func")
    assert graph
    anchor = anchor_of(group)
    with ir.InsertionPoint(graph):
        function = emit.function("kernel", [*map(flat_type, [*inputs, result])], public=False)
    *buffers, output = body(function).arguments
    with ir.InsertionPoint(body(function)):
        schedule = nest.Schedule()
        emit.operation("func.return")
    with emit.inside(schedule.body):
        arguments = dict(zip(inputs, buffers, strict=True))
        kernel = Kernel(arguments, output, result, anchor, machine_of(group))
        for padding in find_all(group, ops.Pad):
            pointwise.frame(kernel, padding)
        if isinstance(anchor, ops.Custom):
            user_kernels.inline(kernel, anchor, function)
        else:
            _write_nests(kernel, group)
    if marks.PLAIN in graph.attributes:  # So the optimised graph never shares this kernel.
        function.attributes[marks.PLAIN] = ir.UnitAttr.get()
    if len(schedule.body.operations) == 1:
        schedule.operation.erase()
    elif marks.PLAIN in graph.attributes:
        schedule.drop_transformations()
    kind = anchor.NAME.removeprefix("es.") if anchor else "pointwise"
    kind = anchor.name if isinstance(anchor, ops.Custom) else kind
    name = name_by_hash(function, kind, digits=16)  # Among thousands, 8 digits could collide.
    function.detach_from_parent()
    if name not in ir.SymbolTable(graph.parent):
        ir.InsertionPoint(graph).insert(function)
    if enclosing(group, "scf.while") is not None:
        ir.SymbolTable(graph.parent)[name].attributes[marks.REPEATED] = ir.UnitAttr.get()
    return name


def _write_nests(kernel: Kernel, group: ir.Operation) -> None:
    match anchor := kernel.anchor:
        case ops.MatMul():
            matmul.matmul(kernel, anchor)
        case ops.Attention():
            attention.attention(kernel, anchor)
        case ops.Reduction():
            reductions.reduction(kernel, anchor)
        case ops.Softmax():
            reductions.softmax(kernel, anchor)
        case ops.LayerNorm():
            reductions.layer_norm(kernel, anchor)
        case ops.Conv():
            convolution.convolution(kernel, anchor)
        case ops.WinogradConv():
            winograd.winograd(kernel, anchor)
        case ops.Pool():
            convolution.pool(kernel, anchor)
        case ops.Pad():
            pointwise.pad(kernel, anchor)
        case ops.RmsNorm():
            reductions.rms_norm(kernel, anchor)
        case ops.Concat():
            pointwise.concat(kernel, anchor)
        case ops.Scatter():
            scatter.scatter(kernel, anchor, overwrites=bufferize_scf.OVERWRITES in group.attributes)
        case ops.ArgTopK():
            top_k.top_k(kernel, anchor)
        case _:
            pointwise.pointwise(kernel)


rule_pass(
    "es-to-nest",
    "Turn each fused group into a call to a scheduled nest.",
    arguments_to_buffers,
    constant_to_buffer,
    group_to_call,
    user_kernels.call_users_kernel,
    write_outputs_in_place,
    bufferize_scf.load_condition,
    bufferize_scf.branch_on_buffers,
    bufferize_scf.loop_on_buffers,
    bufferize_scf.copy_buffers,
)
