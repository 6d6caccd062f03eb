"""Places all the buffers between a graph's kernels in one block of memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import body, functions_in, operations, users
from milliner.dialects.nest import ops
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm.abi import ALIGNMENT
from milliner.lowering.tasks.kernel_calls import KernelCall, kernel_calls


@dataclass
class _Buffer:
    temp: ops.Temp
    size: int
    first_phase: int
    last_phase: int


@module_pass("nest-plan-arena")
def plan_arena(module: ir.Operation) -> None:
    """Let buffers that are never alive in the same phase share the bytes of one arena."""
    for function in filter(kernel_calls, functions_in(module)):
        buffers = [found for child in operations(body(function)) if (found := _plannable(child))]
        if not buffers:
            continue
        offsets = _first_fit(buffers)
        end = max(offset + buffer.size for offset, buffer in zip(offsets, buffers, strict=True))
        with ir.InsertionPoint.at_block_begin(body(function)), function.location:
            arena = ops.Temp(ir.MemRefType.get([end], ScalarType.int8.in_memory)).buffer
        for offset, buffer in zip(offsets, buffers, strict=True):
            temp = buffer.temp
            with ir.InsertionPoint(temp.operation), temp.operation.location:
                view = emit.value("memref.view", temp.type, arena, emit.index_constant(offset))
            temp.buffer.replace_all_uses_with(view)
            temp.operation.erase()


def _plannable(operation: ir.Operation) -> _Buffer | None:
    temp = ops.Temp.match(operation)
    if temp is None or temp.sizes or temp.zeroed:
        return None
    calls = [KernelCall.of(user) for user in _users_through_views(temp.buffer)]
    phases = [call.phase for call in calls if call and call.phase is not None]
    if not calls or len(phases) != len(calls):
        return None
    size = math.prod(temp.type.shape) * ScalarType.from_mlir(temp.type.element_type).bytes
    return _Buffer(temp, -(-size // ALIGNMENT) * ALIGNMENT, min(phases), max(phases))


def _users_through_views(buffer: ir.Value) -> Iterator[ir.Operation]:
    for user in users(buffer):
        is_view = user.name == "memref.reinterpret_cast"
        yield from _users_through_views(user.result) if is_view else [user]


def _first_fit(buffers: Sequence[_Buffer]) -> list[int]:
    """Largest first, each at the lowest offset that those alive with it leave free."""
    first = np.array([buffer.first_phase for buffer in buffers])
    last = np.array([buffer.last_phase for buffer in buffers])
    placed = np.zeros(len(buffers), bool)
    offsets = [0] * len(buffers)
    for number in sorted(range(len(buffers)), key=lambda n: -buffers[n].size):
        rivals = np.flatnonzero(placed & (first <= last[number]) & (last >= first[number]))
        for start, size in sorted(
            (offsets[rival], buffers[rival].size) for rival in rivals.tolist()
        ):
            if start >= offsets[number] + buffers[number].size:
                break
            offsets[number] = max(offsets[number], start + size)
        placed[number] = True
    return offsets
