"""Shorthand for writing a kernel's logic, inside a `nest.schedule`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, IndexLike, as_index, dense_strides, dot
from milliner.dialects.nest import ops
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_condition
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size
from milliner.lowering.kernels.bufferize import buffer_type

Limits: TypeAlias = Callable[..., Sequence[Index]]  # Of a point; none may be negative there.
ONLY = (Index(),)


def nest(
    extents: Sequence[Dim], logic: Callable[..., object], limits: Limits = lambda *at: ()
) -> ops.Nest:
    """Trace `logic`, which takes an `Index` for each extent."""
    with _before_schedule():
        sizes = [as_index(extent).emit() for extent in extents]
    made = ops.Nest(sizes)
    with emit.inside(made.body):
        point = [*map(Index.variable, made.body.arguments)]
        with emit.when(emit_condition(found)) if (found := limits(*point)) else nullcontext():
            logic(*point)
    return made


def cases(size: Dim, is_often_one: bool) -> Iterator[Dim]:
    """Yields `size`. If it is open and often 1, it yields 1 first, for a schedule of its own."""
    if not is_often_one or not isinstance(size, Size):
        yield size
        return
    with _before_schedule():
        with emit.when(number(size).compare("==", 1).value) as branch:
            single = ops.Schedule()
        with emit.otherwise(branch):
            general = ops.Schedule()
    for schedule, count in (single, 1), (general, size):
        with emit.inside(schedule.body):
            yield count


def number(size: IndexLike, dtype: ScalarType = ScalarType.int64) -> Number:
    if (index := as_index(size)).is_constant:
        return Number.constant(index.constant, dtype)
    return Number(index.emit(), ScalarType.index).cast(dtype)


def index_of(number: Number) -> Index:
    return Index.variable(number.cast(ScalarType.index).value)


def variable(first: Number) -> Scratch:
    """A cell of one element, at `ONLY`."""
    cell = Scratch.here([1], first.dtype)
    cell[ONLY] = first
    return cell


def auto(*parts: ops.Nest | ops.Auto, shared: int, threads: int | None = None) -> ops.Auto:
    """Hand the parts to the scheduler. Their first `shared` loops are alike, and independent."""
    return ops.Auto([part.space for part in parts], shared, threads)


def summed(
    shape: Sequence[Dim],
    depth: Sequence[Dim],
    dtype: ScalarType,
    term: Callable[..., Number],
    finish: Callable[..., None],
    limits: Limits = lambda *at: (),
    threads: int | None = None,
) -> ops.Auto:
    """At each point of `shape`, add up `term(*point, k)`, and then `finish(*point, total)`.

    `k` counts through the loops of `depth`.
    """
    sums, rank = Scratch.of(shape, dtype, zeroed=True), len(shape)

    def accumulate(*at: Index) -> None:
        sums[at[:rank]] += term(*at[:rank], dot(at[rank:], dense_strides(depth)))

    summing = nest([*shape, *depth], accumulate, limits)
    finishing = nest(shape, lambda *at: finish(*at, sums[at]), limits)
    return auto(summing, finishing, shared=rank, threads=threads)


@dataclass
class Scratch:
    """A temporary, declared at its full logical size. The loop passes shrink it to a tile."""

    buffer: ir.Value
    dtype: ScalarType

    @staticmethod
    def of(shape: Sequence[Dim], dtype: ScalarType, *, zeroed: bool = False) -> Scratch:
        with _before_schedule():
            return Scratch.here(shape, dtype, zeroed=zeroed)

    @staticmethod
    def here(shape: Sequence[Dim], dtype: ScalarType, *, zeroed: bool = False) -> Scratch:
        """One that is private to each run of the logic that is being built."""
        sizes = [as_index(size).emit() for size in shape if isinstance(size, Size)]
        return Scratch(ops.Temp(buffer_type(shape, dtype), sizes, zeroed).buffer, dtype)

    def __getitem__(self, point: Sequence[Index]) -> Number:
        return Number.load(self.buffer, [index.emit() for index in point], self.dtype)

    def __setitem__(self, point: Sequence[Index], number: Number | float) -> None:
        stored = number if isinstance(number, Number) else Number.constant(number, self.dtype)
        stored.store(self.buffer, [index.emit() for index in point])


def _before_schedule() -> ir.InsertionPoint:
    return ir.InsertionPoint(ir.InsertionPoint.current.block.owner)
