"""Places all the buffers between a graph's kernels in one block of memory.

With open sizes, the buffers keep the order that suits the typical sizes, and the call computes
their offsets. Those that wait for a size which the data decides get a further block.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.navigate import body, functions_in, operations, producer, users
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.memrefs import memref_type
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import bounds, symbols_in
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm.lifetimes import Lifetime, first_fit
from milliner.lowering.tasks.kernel_calls import KernelCall, kernel_calls


@module_pass("nest-plan-arena")
def plan_arena(module: ir.Operation) -> None:
    """Let buffers that are never alive in the same phase share the bytes of one arena."""
    for function in filter(kernel_calls, functions_in(module)):
        children = operations(body(function))
        bindings = [op for op in map(ops.BindSize.match, children) if op]
        arenas: dict[int, list[Lifetime]] = {}
        for buffer in filter(None, map(_plannable, children)):
            needed = symbols_in(buffer.bytes)
            awaited = [n for n, binding in enumerate(bindings) if binding.symbol in needed]
            arenas.setdefault(max(awaited, default=-1), []).append(buffer)
        for number, buffers in arenas.items():
            rest = operations(body(function))
            rest = rest[rest.index(bindings[number].operation) + 1 :] if number >= 0 else rest
            start = next(each for each in rest if each.name != ops.RequireSize.NAME)
            offsets = first_fit(buffers, lambda buffer: buffer.size)
            is_open = any(buffer.temp.sizes for buffer in buffers)
            with ir.InsertionPoint(start), function.location:
                (_place_open if is_open else _place_fixed)(offsets)
            for buffer in buffers:
                buffer.temp.operation.erase()


def _place_fixed(offsets: Mapping[Lifetime, int]) -> None:
    end = max(offset + buffer.size for buffer, offset in offsets.items())
    arena = ops.Temp(ir.MemRefType.get([end], ScalarType.int8.in_memory)).buffer
    for buffer, offset in offsets.items():
        with ir.InsertionPoint(buffer.temp.operation), buffer.temp.operation.location:
            _view(buffer.temp, arena, emit.index_constant(offset))


def _place_open(offsets: Mapping[Lifetime, int]) -> None:
    def bytes_now(buffer: Lifetime) -> Number:
        return Number(ops.OpenSize(buffer.bytes).value, ScalarType.index).binary("max", 0)

    zero = Number.constant(0, ScalarType.index)
    starts, end = _stacked(offsets, bytes_now, lambda a, b: a.binary("max", b), zero)
    arena = ops.Temp(memref_type([None], ScalarType.int8.in_memory), [end.value])
    _, most = _stacked(offsets, lambda buffer: bounds(buffer.bytes)[1], max, 0)
    arena.operation.attributes[marks.MOST_BYTES] = encode(float(most))
    for buffer, start in starts.items():
        with ir.InsertionPoint(buffer.temp.operation), buffer.temp.operation.location:
            _view(buffer.temp, arena.buffer, start.value).attributes[marks.DISJOINT] = encode(True)


def _stacked(
    offsets: Mapping[Lifetime, int],
    size_of: Callable[[Lifetime], Any],
    greater: Callable[[Any, Any], Any],
    zero: Any,
) -> tuple[dict[Lifetime, Any], Any]:
    """Start each buffer above all that lie below it while it is alive. Also gives the top."""
    starts, ends = dict[Lifetime, Any](), dict[Lifetime, Any]()
    for buffer in sorted(offsets, key=offsets.__getitem__):
        below = (end for other, end in ends.items() if other.overlaps(buffer))
        starts[buffer] = reduce(greater, below, zero)
        ends[buffer] = starts[buffer] + size_of(buffer)
    return starts, reduce(greater, ends.values())


def _view(temp: ops.Temp, arena: ir.Value, offset: ir.Value) -> ir.Operation:
    view = emit.operation("memref.view", [arena, offset, *temp.sizes], [temp.type])
    temp.buffer.replace_all_uses_with(view.result)
    return view


def _plannable(operation: ir.Operation) -> Lifetime | None:
    temp = ops.Temp.match(operation)
    if temp is None or temp.zeroed or not all(producer(x, ops.OpenSize) for x in temp.sizes):
        return None
    calls = [KernelCall.of(user) for user in _users_through_views(temp.buffer)]
    phases = [call.phase for call in calls if call and call.phase is not None]
    if not calls or len(phases) != len(calls):
        return None
    return Lifetime(temp, min(phases), max(phases))


def _users_through_views(buffer: ir.Value) -> Iterator[ir.Operation]:
    for user in users(buffer):
        is_view = user.name in ("memref.reinterpret_cast", ops.Window.NAME)
        yield from _users_through_views(user.result) if is_view else [user]
