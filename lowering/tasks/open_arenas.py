"""Arenas whose offsets are computed in the call, as soon as the sizes of their buffers are known.

The buffers are packed once, at typical sizes. That says which lie beneath which, and in a call
each starts where the highest of those beneath it ends. So an arena never shrinks as a size grows.
"""

from collections.abc import Sequence
from functools import cache, reduce

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.size import Dim
from milliner.dialects.navigate import blocks, descendants, operations
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.memrefs import memref_type
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.open_sizes import Epochs, element_count
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.lifetimes import Lifetime, first_fit
from milliner.lowering.tasks.kernel_calls import KernelCall, users_through_views

_PLAIN_USERS = ("func.call", "memref.copy", "memref.load", "memref.store")


def plan_open_arenas(function: ir.Operation) -> None:
    """Each branch and each step of a loop has its own, as does each size that data decides."""
    for holder in descendants(function, "func.func", "scf.if", "scf.while"):
        for block in blocks(holder):
            epochs = Epochs(block)
            arenas: list[dict[Lifetime, Dim]] = [{} for _ in epochs.starts]
            for buffer, count in _lifetimes(block).items():
                arenas[epochs.first_with(count)][buffer] = count
            for start, counts in zip(epochs.starts, arenas, strict=True):
                if any(buffer.temp.sizes for buffer in counts) or (counts and holder == function):
                    with ir.InsertionPoint(start), function.location:
                        arena, offsets = _lay_out(counts)
                    for buffer, offset in offsets.items():
                        _replace(buffer.temp, arena, offset)


def _lifetimes(block: ir.Block) -> dict[Lifetime, Dim]:
    """With their element counts. All the calls of a phase are one step."""
    children, phases, steps = operations(block), dict[int, int](), dict[ir.Operation, int]()
    for step, child in enumerate(children):
        phase = call.phase if (call := KernelCall.of(child)) else None
        steps.update(
            dict.fromkeys(
                descendants(child), step if phase is None else phases.setdefault(phase, step)
            )
        )
    found = {}
    for temp in filter(None, map(ops.Temp.match, children)):
        count, using = element_count(temp), list(users_through_views(temp.buffer))
        if count is not None and not temp.zeroed and all(x.name in _PLAIN_USERS for x in using):
            alive = [steps[user] for user in using] or [steps[temp.operation]]
            found[Lifetime(temp, min(alive), max(alive))] = count
    return found


def _lay_out(counts: dict[Lifetime, Dim]) -> tuple[ir.Value, dict[Lifetime, ir.Value]]:
    """Build an arena, and the offset of each buffer. Like layers share their arithmetic."""
    zero = emit.index_constant(0)

    @cache
    def apply(name: str, left: ir.Value, right: ir.Value) -> ir.Value:
        return right if left == zero else emit.value(f"arith.{name}", left.type, left, right)

    @cache
    def room(count: Dim, width: int) -> ir.Value:
        size = Number(ops.OpenSize(count).value, ScalarType.index) * width
        return ((size + (abi.ALIGNMENT - 1)) / abi.ALIGNMENT * abi.ALIGNMENT).value

    def highest(members: int) -> ir.Value:
        tops = dict.fromkeys(end for n, end in enumerate(ends) if members >> n & 1)
        return reduce(lambda a, b: apply("maxsi", a, b), tops, zero)

    packed = first_fit(counts, lambda buffer: max(buffer.size, 1))
    order = sorted(packed, key=packed.__getitem__)
    offsets: dict[Lifetime, ir.Value] = {}
    ends: list[ir.Value] = []
    beneath: list[int] = []  # Sets of positions in `order`, as bits.
    for buffer in order:
        met = [n for n in range(len(ends)) if order[n].overlaps(buffer)]
        offsets[buffer] = highest(_uppermost(met, beneath))
        size = room(counts[buffer], abi.element_bytes(buffer.temp.type))
        ends.append(apply("addi", offsets[buffer], size))
        beneath.append(reduce(lambda bits, n: bits | beneath[n] | 1 << n, met, 0))
    total = highest(_uppermost(range(len(order)), beneath))
    return ops.Temp(memref_type([None], ScalarType.int8.in_memory), [total]).buffer, offsets


def _uppermost(members: Sequence[int], beneath: Sequence[int]) -> int:
    covered = reduce(lambda bits, n: bits | beneath[n], members, 0)
    return sum(1 << n for n in members) & ~covered


def _replace(temp: ops.Temp, arena: ir.Value, offset: ir.Value) -> None:
    with ir.InsertionPoint(temp.operation), temp.operation.location:
        planned = {marks.PLANNED: ir.UnitAttr.get()}
        view = emit.value("memref.view", temp.type, arena, offset, *temp.sizes, **planned)
    temp.buffer.replace_all_uses_with(view)
    temp.operation.erase()
