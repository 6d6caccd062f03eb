"""Places all the buffers between a graph's kernels in one block of memory."""

from collections.abc import Iterator

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import body, functions_in, operations, users
from milliner.dialects.nest import ops
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm.lifetimes import Lifetime, first_fit
from milliner.lowering.tasks.kernel_calls import KernelCall, kernel_calls


@module_pass("nest-plan-arena")
def plan_arena(module: ir.Operation) -> None:
    """Let buffers that are never alive in the same phase share the bytes of one arena."""
    for function in filter(kernel_calls, functions_in(module)):
        buffers = [found for child in operations(body(function)) if (found := _plannable(child))]
        if not buffers:
            continue
        offsets = first_fit(buffers, lambda buffer: buffer.size)
        end = max(offset + buffer.size for buffer, offset in offsets.items())
        with ir.InsertionPoint.at_block_begin(body(function)), function.location:
            arena = ops.Temp(ir.MemRefType.get([end], ScalarType.int8.in_memory)).buffer
        for buffer in buffers:
            temp, offset = buffer.temp, offsets[buffer]
            with ir.InsertionPoint(temp.operation), temp.operation.location:
                view = emit.value("memref.view", temp.type, arena, emit.index_constant(offset))
            temp.buffer.replace_all_uses_with(view)
            temp.operation.erase()


def _plannable(operation: ir.Operation) -> Lifetime | None:
    temp = ops.Temp.match(operation)
    if temp is None or temp.sizes or temp.zeroed:
        return None
    calls = [KernelCall.of(user) for user in _users_through_views(temp.buffer)]
    phases = [call.phase for call in calls if call and call.phase is not None]
    if not calls or len(phases) != len(calls):
        return None
    return Lifetime(temp, min(phases), max(phases))


def _users_through_views(buffer: ir.Value) -> Iterator[ir.Operation]:
    for user in users(buffer):
        is_view = user.name == "memref.reinterpret_cast"
        yield from _users_through_views(user.result) if is_view else [user]
