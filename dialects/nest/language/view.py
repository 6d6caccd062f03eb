"""Part of a buffer. Its subscripts are folded into the buffer's own, which analyses can follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError
from milliner.dialects.navigate import block_of, defining_op
from milliner.dialects.nest import memrefs, ops
from milliner.dialects.nest.accesses import axis_size, buffer_name, size_of
from milliner.dialects.nest.bounds import check_subscript
from milliner.dialects.nest.language.trace import Trace, current_trace
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType


@dataclass(frozen=True)
class Axis:
    """Element `n` of this axis of a view is `n * step` further along `axis` of the buffer."""

    axis: int
    size: Index | None = None  # None stands for the whole of the buffer's axis.
    step: Index = field(default_factory=lambda: Index(1))


@dataclass(frozen=True, eq=False)
class Subview:
    buffer: ir.Value
    dtype: ScalarType
    origin: tuple[Index, ...]  # The subscripts, in the buffer, of the first element.
    axes: tuple[Axis, ...]
    trace: Trace = field(default_factory=current_trace)

    @staticmethod
    def of(buffer: ir.Value, dtype: ScalarType, order: Sequence[int] | None = None) -> Subview:
        """All of a buffer. Its axis `n` is axis `order[n]` of the view."""
        order = range(buffer.type.rank) if order is None else order
        axes = tuple(Axis(order.index(axis)) for axis in range(len(order)))
        return Subview(buffer, dtype, (Index(),) * len(axes), axes)

    def load(self, subscripts: Sequence[Index]) -> Number:
        return Number.load(self.buffer, self._address(subscripts), self.dtype)

    def store(self, subscripts: Sequence[Index], number: Number) -> None:
        number.store(self.buffer, self._address(subscripts))
        self.mark_written()

    def mark_written(self) -> None:
        if defining_op(self.buffer, ops.Constant.NAME):
            raise InputError(f"{buffer_name(self.buffer)} is CONST, so it cannot be written")
        self.trace.written.add(self.buffer)

    def window(
        self, offsets: Sequence[Index], sizes: Sequence[Index], steps: Sequence[Index]
    ) -> Subview:
        axes = zip(self.axes, sizes, steps, strict=True)
        narrowed = tuple(Axis(old.axis, size, _product(old.step, step)) for old, size, step in axes)
        return replace(self, origin=self._moved(dict(enumerate(offsets))), axes=narrowed)

    def pinned(self, subscripts: dict[int, Index]) -> Subview:
        """Without some axes, each fixed at a subscript."""
        self._check_later(subscripts)
        kept = tuple(axis for number, axis in enumerate(self.axes) if number not in subscripts)
        return replace(self, origin=self._moved(subscripts), axes=kept)

    def memref(self) -> ir.Value:
        """The view as a value of its own, to pass to a call."""
        self._check_visible()
        kept = sorted(self.axes, key=lambda each: each.axis)
        value = self.buffer
        if len(kept) < len(self.origin) or any(each.size is not None for each in kept):
            sizes, steps = [Index(1)] * len(self.origin), [Index(1)] * len(self.origin)
            for each in kept:
                sizes[each.axis] = each.size or axis_size(self.buffer, each.axis)
                steps[each.axis] = each.step
            self._check_corners(sizes, steps)
            value = memrefs.subview(value, self.origin, sizes, steps, [each.axis for each in kept])
        return memrefs.transposed(value, [kept.index(each) for each in self.axes])

    def _address(self, subscripts: Sequence[Index]) -> list[ir.Value]:
        self._check_visible()
        self._check_later(dict(enumerate(subscripts)))
        return [each.emit() for each in self._moved(dict(enumerate(subscripts)))]

    def _moved(self, subscripts: dict[int, Index]) -> tuple[Index, ...]:
        origin = list(self.origin)
        for number, subscript in subscripts.items():
            origin[self.axes[number].axis] += _product(subscript, self.axes[number].step)
        return tuple(origin)

    def _check_visible(self) -> None:
        parts = [*self.origin, *(each.step for each in self.axes)]
        for value in (self.buffer, *(atom for part in parts for atom in part.variables())):
            self.trace.check_visible(block_of(value))

    def _check_later(self, subscripts: dict[int, Index]) -> None:
        """`check_bounds` sees only the buffer's limits, so those of a window are checked here."""
        for number, subscript in subscripts.items():
            if (size := self.axes[number].size) is not None:
                self._check(f"a view of {buffer_name(self.buffer)}", number, subscript, size)

    def _check_corners(self, sizes: Sequence[Index], steps: Sequence[Index]) -> None:
        for axis, first in enumerate(self.origin):
            length = size_of(self.buffer, axis)
            if length is not None and sizes[axis].is_constant and sizes[axis].constant > 0:
                for corner in (first, first + steps[axis] * (sizes[axis].constant - 1)):
                    self._check(buffer_name(self.buffer), axis, corner, length)

    def _check(self, name: str, axis: int, subscript: Index, size: Index) -> None:
        place = emit.index_constant(0).owner.operation  # Marks where the subscript is used.
        self.trace.checks.append(lambda: check_subscript(place, name, axis, subscript, size))


def _product(left: Index, right: Index) -> Index:
    if left.is_constant or right.is_constant:
        return right * left.constant if left.is_constant else left * right.constant
    return Index.variable(emit.value("arith.muli", ir.IndexType.get(), left.emit(), right.emit()))
