"""Shorthand for writing a kernel's nests and their schedule, inside a `nest.schedule`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.nest import ops
from milliner.dialects.nest.index import Index
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType

# Work is counted in vector operations, very roughly cycles.
WORTH_THREADS = 20_000  # Below this, waking the pool costs more than it saves.
_TASK = 4_000


def nest(extents: Sequence[int], logic: Callable[..., object]) -> ops.Nest:
    """Trace `logic`, which takes an `Index` for each extent."""
    with _before_schedule():
        sizes = [emit.index_constant(extent) for extent in extents]
    made = ops.Nest(sizes)
    with emit.inside(made.body):
        logic(*map(Index.variable, made.body.arguments))
    return made


def split(loop: ir.Value, *sizes: int) -> list[ir.Value]:
    """Cut a loop into tiles of each size in turn, largest first."""
    loops = [loop]
    for size in sizes:
        cut = ops.Split(loops.pop(), size)
        loops += [cut.outer, cut.inner]
    return loops


def fuse(parts: Sequence[ops.Nest | ops.Fuse], depth: int) -> ops.Fuse:
    return ops.Fuse([part.space for part in parts], depth)


def share(loops: Sequence[ir.Value], work: float) -> None:
    """Give `loops` to the threads, if there is enough `work` in all."""
    if work >= WORTH_THREADS:
        ops.Parallel(loops, dynamic=True)


def per_task(work: float) -> int:
    """How many items make a task, at `work` each."""
    return math.ceil(_TASK / max(work, 1))


def evenly(total: int, most: int, multiple: int = 1) -> int:
    """A tile of at most about `most` that cuts `total` into nearly equal parts."""
    parts = math.ceil(total / max(most, multiple))
    return max(1, math.ceil(total / max(parts, 1) / multiple)) * multiple


@dataclass
class Scratch:
    """A temporary, declared at its full logical size. The loop passes shrink it to a tile."""

    buffer: ir.Value
    dtype: ScalarType

    @staticmethod
    def of(shape: Sequence[int], dtype: ScalarType, *, zeroed: bool = False) -> Scratch:
        with _before_schedule():
            made = ops.Temp(ir.MemRefType.get(list(shape), dtype.in_memory), zeroed=zeroed)
        return Scratch(made.buffer, dtype)

    def __getitem__(self, point: Sequence[Index]) -> Number:
        return Number.load(self.buffer, [index.emit() for index in point], self.dtype)

    def __setitem__(self, point: Sequence[Index], number: Number | float) -> None:
        stored = number if isinstance(number, Number) else Number.constant(number, self.dtype)
        stored.store(self.buffer, [index.emit() for index in point])


def _before_schedule() -> ir.InsertionPoint:
    return ir.InsertionPoint(ir.InsertionPoint.current.block.owner)
