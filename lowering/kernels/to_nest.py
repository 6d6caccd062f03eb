"""Turns a fused graph into calls, on flat buffers, to kernels that are scheduled nests."""

from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import as_index
from milliner.dialects.analysis.size_arguments import put_sizes_first, taking_sizes
from milliner.dialects.attributes import encode
from milliner.dialects.context import setting
from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.interface import Status
from milliner.dialects.kit import PACK, view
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
from milliner.dialects.nest.scf import emit_condition
from milliner.dialects.program import machine_of
from milliner.dialects.size import Size, always, maximum, symbols_in, to_text, typical
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.passes import Pass
from milliner.lowering.framework.rules import Replacement, apply_rules, rule
from milliner.lowering.kernels import (
    bufferize_scf,
    pointwise,
    signature,
    user_kernels,
    windows,
)
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.bufferize import as_tensor, constant_under, flat_type, new_buffer
from milliner.lowering.kernels.catalogue import anchor_of, kind_of
from milliner.lowering.kernels.kernel import Kernel

# The name, sizes and work of each kernel so far, so that equal layers are built once.
_kernels: ContextVar[dict[Hashable, tuple[str, list[Size], ir.Attribute]]] = ContextVar("kernels")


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
    inputs = [windows.input_for(user, x) for (user, _), x in zip(uses, casts, strict=True)]
    for (member, number), value in zip(uses, inputs, strict=True):
        member.operands[number] = value
    anchor = anchor_of(group)
    if changed := _changed_in_place(anchor):
        output = changed[0].owner.operands[0]
    else:
        output = new_buffer(group.result.type)
    if size_of(group.result) != 0:
        known, key = _kernels.get({}), _description(group, inputs)
        if key is None or key not in known:
            known[key] = *_define_kernel(group, inputs), encode(_work_of(group))
        name, sizes, work = known[key]
        buffers = [value.owner.operands[0] for value in inputs]
        call = emit.call(name, [*(nest.OpenSize(size).value for size in sizes), *buffers, output])
        call.attributes[marks.OUTPUTS] = encode(1)
        call.attributes[marks.WORK] = work
    return as_tensor(output, group.result.type)


@rule(ops.RandomState)
def random_state_to_buffer(op: ops.RandomState) -> Replacement:
    """The state of the random numbers is read into a buffer."""
    nest.NextRandomState(buffer := new_buffer(op.y.type))
    return as_tensor(buffer, op.y.type)


def _changed_in_place(anchor: ops.TensorOp | None) -> tuple[ir.Value, ir.Value] | None:
    """The tensor from outside its group that `anchor` writes straight into, and what it writes."""
    if isinstance(anchor, ops.Append):
        return anchor.x, anchor.new
    if not isinstance(anchor, ops.Scatter) or marks.OVERWRITES not in anchor.operation.attributes:
        return None
    target = anchor.x
    while reshape := producer(target, ops.Reshape):
        target = reshape.x
    return target, anchor.updates


def _description(group: ir.Operation, inputs: list[ir.Value]) -> Hashable:
    """All that its kernel depends on. None, if that may look into a table."""
    numbers, found = {value: n for n, value in enumerate(inputs)}, list[Hashable]()
    for member in operations(body(group)):
        if member.name in (ops.Gather.NAME, ops.Scatter.NAME, ops.Forest.NAME, ops.Custom.NAME):
            return None
        operands = tuple(numbers[each] for each in member.operands)
        found.append((member.name, operands, *member.attributes.items(), *member.results.types))
        numbers.update({each: len(numbers) for each in member.results})
    scalars = (constant_under(each) for each in inputs if size_of(each) == 1)
    found += (None if array is None else array.tobytes() for array in scalars)
    return group.block, *(each.type for each in inputs), *found


def _define_kernel(group: ir.Operation, inputs: list[ir.Value]) -> tuple[str, list[Size]]:
    """Its name, and the sizes that it takes before its buffers."""
    result, graph = operations(body(group))[-1].operands[0], enclosing(group, "func.func")
    assert graph
    anchor = anchor_of(group)
    with ir.InsertionPoint(graph):
        types = [*(each.owner.operands[0].type for each in inputs), flat_type(result.type)]
        function = emit.function("kernel", types, public=False)
    *buffers, output = body(function).arguments
    with ir.InsertionPoint(body(function)):
        emit.operation("func.return")
    with (
        taking_sizes(function) as sizes,
        emit.inside(body(function)),
        _unless_indexing_nothing(group),
    ):
        schedule = nest.Schedule()
        with emit.inside(schedule.body):
            arguments = dict(zip(inputs, buffers, strict=True))
            overwrites = _changed_in_place(anchor) is not None
            machine, steps = machine_of(group), _takes_steps(graph)
            kernel = Kernel(arguments, output, result, anchor, machine, overwrites, steps)
            for padding in find_all(group, ops.Pad):
                pointwise.frame(kernel, padding)
            if kind := kind_of(anchor):
                kind.nests(kernel, anchor)
            else:
                pointwise.pointwise(kernel)
    if steps:
        function.attributes[marks.STEPS] = ir.UnitAttr.get()
    if sizes and overwrites:
        function.attributes[marks.OVERWRITES] = ir.UnitAttr.get()
    if sizes:
        put_sizes_first(function, [*sizes, *map(size_of, [*inputs, result])], len(buffers) + 1)
    if marks.PLAIN in graph.attributes:  # So the optimised graph never shares this kernel.
        function.attributes[marks.PLAIN] = ir.UnitAttr.get()
    if len(schedule.body.operations) == 1:
        schedule.operation.erase()
    elif marks.PLAIN in graph.attributes:
        schedule.drop_transformations()
    stem = anchor.NAME.removeprefix("es.") if anchor else "pointwise"
    stem = anchor.name if isinstance(anchor, ops.Custom) else stem
    name = name_by_hash(function, stem, digits=16)  # Among thousands, 8 digits could collide.
    function.detach_from_parent()
    if name not in ir.SymbolTable(graph.parent):
        ir.InsertionPoint(graph).insert(function)
    if steps or enclosing(group, "scf.while") is not None:
        ir.SymbolTable(graph.parent)[name].attributes[marks.REPEATED] = ir.UnitAttr.get()
    return name, list(sizes)


def _takes_steps(graph: ir.Operation) -> bool:
    return marks.STEPS in graph.attributes and marks.PLAIN not in graph.attributes


def _unless_indexing_nothing(group: ir.Operation) -> AbstractContextManager[object]:
    """A bad index goes on as 0, which an axis of an open length may not have."""
    indexed = [(shape_of(op.x)[op.axis], op.y) for op in find_all(group, ops.Gather)]
    indexed += [(shape_of(op.x)[0], op.updates) for op in find_all(group, ops.Scatter)]
    tests = [
        maximum(length - 1, -size_of(taken))
        for length, taken in indexed
        if isinstance(length, Size) and not always(length - 1)
    ]
    if not tests:
        return nullcontext()
    nest.Require(is_safe := emit_condition([*map(as_index, tests)]), Status.INDEX_OUT_OF_RANGE)
    return emit.when(is_safe)


def _work_of(group: ir.Operation) -> marks.Work:
    anchor = anchor_of(group)
    target, written = _changed_in_place(anchor) or (None, group.result)
    traffic = size_of(written) * dtype_of(written).bytes
    for member in operations(body(group)):
        op = view(member)
        for used in member.operands:
            if not defined_within(used, group) and not (target and used == target):
                most = size_of(op.y if isinstance(op, ops.Gather | ops.Slice) else used)
                traffic += min(size_of(used), most, key=typical) * dtype_of(used).bytes
    kind = kind_of(anchor)
    flops = 2 * kind.multiply_adds(anchor) if kind else 0
    formulas = (to_text(flops), to_text(traffic)) if symbols_in(flops, traffic) else None
    return marks.Work(typical(flops), typical(traffic), formulas)


def _to_nest(module: ir.Operation) -> None:
    windows.mark_sliding_slices(module)
    with setting(_kernels, {}):
        apply_rules(module, _RULES)


_RULES = (
    signature.arguments_to_buffers,
    signature.constant_to_buffer,
    signature.load_size,
    signature.keep_requirement,
    random_state_to_buffer,
    group_to_call,
    user_kernels.call_users_kernel,
    signature.write_outputs_in_place,
    bufferize_scf.load_condition,
    bufferize_scf.branch_on_buffers,
    bufferize_scf.loop_on_buffers,
    bufferize_scf.copy_buffers,
)
Pass("es-to-nest", "Turn each fused group into a call to a scheduled nest.", _to_nest, True, _RULES)
