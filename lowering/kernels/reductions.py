"""Kernels that work along lines of a tensor: reductions, softmax and layer norm."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, unflatten
from milliner.dialects.es import numerics, ops, shapes
from milliner.dialects.es.values import dtype_of, rank_of, shape_of
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import product
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import typical_size
from milliner.lowering.kernels.anchor import anchor
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.loops.expand_math import decay

Line = tuple[Index, ...]


class Lines:
    """A tensor as rows and columns of lines. Columns are the axes that run faster than a line.

    Steps run in turn on each line.
    """

    def __init__(
        self,
        kernel: Kernel,
        op: ops.Reduction | ops.Softmax | ops.LayerNorm | ops.RmsNorm,
        axes: Sequence[int],
    ) -> None:
        self.shape, self.dtype = shape_of(op.x), working_type(dtype_of(op.x))
        end = max(axes, default=-1) + 1
        kept = [axis for axis in range(len(self.shape)) if axis not in axes]
        if kernel.is_scattered(op.x, axes):
            end = min(
                end, max((axis for axis in kept if self.shape[axis] not in (0, 1)), default=end)
            )
        self.groups = [a for a in kept if a < end], [a for a in kept if a >= end], sorted(axes)
        self.rows, self.columns, self.length = (
            product(self.shape[axis] for axis in group) for group in self.groups
        )
        self.steps: list[plan.Nest] = []

    def point(self, line: Line, position: Index) -> list[Index]:
        at: dict[int, Index] = {}
        for group, index in zip(self.groups, (*line, position), strict=True):
            at.update(zip(group, unflatten(index, [self.shape[a] for a in group]), strict=True))
        return [at[axis] for axis in range(len(self.shape))]

    def count(self) -> Number:
        return nests.number(self.length, self.dtype)

    def per_line(self, *, zeroed: bool = False) -> Scratch:
        return Scratch.of([self.rows, self.columns], self.dtype, zeroed=zeroed)

    def per_element(self) -> Scratch:
        return Scratch.of([self.rows, self.length, self.columns], self.dtype)

    def once(self, logic: Callable[[Line], None]) -> None:
        self.steps.append(nests.nest([self.rows, self.columns], lambda *line: logic(line)))

    def along(self, logic: Callable[[Line, Index], None]) -> None:
        extents = [self.rows, self.columns, self.length]
        self.steps.append(nests.nest(extents, lambda row, column, at: logic((row, column), at)))

    def schedule(self) -> None:
        nests.auto(*self.steps, shared=2)


@anchor(ops.Reduction)
def reduction(kernel: Kernel, op: ops.Reduction) -> None:
    axes = shapes.axes(op.axes, rank_of(op.x))
    lines = Lines(kernel, op, axes)
    least, greatest = numerics.extremes(lines.dtype)
    name, identity = {
        ops.ReduceProd: ("mul", 1.0),
        ops.ReduceMax: ("max", least),
        ops.ReduceMin: ("min", greatest),
    }.get(type(op), ("add", 0))
    if lines.dtype is ScalarType.bool:
        lines.dtype = ScalarType.uint8
    total = lines.per_line()

    @lines.once
    def start(line: Line) -> None:
        total[line] = identity

    @lines.along
    def update(line: Line, at: Index) -> None:
        element = kernel.read(op.x, lines.point(line, at)).cast(lines.dtype)
        total[line] = total[line].binary(name, element)

    @lines.once
    def finish(line: Line) -> None:
        point = [
            i for a, i in enumerate(lines.point(line, Index())) if op.keepdims or a not in axes
        ]
        kernel.write(
            point, total[line] / lines.count() if isinstance(op, ops.ReduceMean) else total[line]
        )

    lines.schedule()


@anchor(ops.Softmax)
def softmax(kernel: Kernel, op: ops.Softmax) -> None:
    lines = Lines(kernel, op, [shapes.axis(op.axis, rank_of(op.x))])
    weights, peak, total = lines.per_element(), lines.per_line(), lines.per_line(zeroed=True)

    @lines.once
    def start(line: Line) -> None:
        peak[line] = -math.inf

    @lines.along
    def find_peak(line: Line, at: Index) -> None:
        weights[_within(line, at)] = element = kernel.read(op.x, lines.point(line, at))
        peak[line] = greater(peak[line], element)

    @lines.along
    def exponentiate(line: Line, at: Index) -> None:
        weights[_within(line, at)] = weight = decay(weights[_within(line, at)] - peak[line])
        total[line] += weight
        if lines.columns == 1 and typical_size(op.x) * lines.dtype.bytes > kernel.machine.l2_bytes:
            # The other steps wait on memory, and this one has time to fetch for them.
            kernel.prefetch(op.x, lines.point((line[0] + 1, line[1]), at))
            kernel.prefetch(kernel.result, kernel.follow(op.y, lines.point(line, at)))

    @lines.along
    def normalise(line: Line, at: Index) -> None:
        kernel.write(lines.point(line, at), weights[_within(line, at)] * (1 / total[line]))

    lines.schedule()


@anchor(ops.LayerNorm)
def layer_norm(kernel: Kernel, op: ops.LayerNorm) -> None:
    rank = rank_of(op.x)
    lines = Lines(kernel, op, range(shapes.axis(op.axis, rank), rank))
    elements, total, squares = (
        lines.per_element(),
        lines.per_line(zeroed=True),
        lines.per_line(zeroed=True),
    )

    def deviation(line: Line, at: Index) -> Number:
        return elements[_within(line, at)] - total[line] / lines.count()

    @lines.along
    def add_up(line: Line, at: Index) -> None:
        elements[_within(line, at)] = element = kernel.read(op.x, lines.point(line, at))
        total[line] += element

    @lines.along
    def add_up_squares(line: Line, at: Index) -> None:
        off = deviation(line, at)
        squares[line] += off * off

    @lines.along
    def normalise(line: Line, at: Index) -> None:
        point = lines.point(line, at)
        y = deviation(line, at) * (1 / (squares[line] / lines.count() + op.epsilon).math("sqrt"))
        if op.scale is not None:
            y *= kernel.read(op.scale, point)
        kernel.write(point, y if op.bias is None else y + kernel.read(op.bias, point))

    lines.schedule()


@anchor(ops.RmsNorm)
def rms_norm(kernel: Kernel, op: ops.RmsNorm) -> None:
    rank = rank_of(op.x)
    lines = Lines(kernel, op, range(shapes.axis(op.axis, rank), rank))
    elements, squares = lines.per_element(), lines.per_line(zeroed=True)

    @lines.along
    def add_up_squares(line: Line, at: Index) -> None:
        elements[_within(line, at)] = element = kernel.read(op.x, lines.point(line, at))
        squares[line] += element * element

    @lines.along
    def normalise(line: Line, at: Index) -> None:
        point, radicand = lines.point(line, at), squares[line] / lines.count() + op.epsilon
        y = elements[_within(line, at)] * (1 / radicand.math("sqrt"))
        kernel.write(point, y if op.scale is None else y * kernel.read(op.scale, point))

    lines.schedule()


def greater(a: Number, b: Number) -> Number:
    """The cheaper maximum, which skips NaN. In a softmax, a NaN spreads through the sum anyway."""
    return Number(emit.value("arith.maxnumf", a.value.type, a.value, b.value), a.dtype)


def _within(line: Line, at: Index) -> Line:
    return line[0], at, line[1]
