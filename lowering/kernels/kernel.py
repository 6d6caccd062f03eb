"""A fused group, read as a recipe for single elements.

A group has at most one *anchor*: an op with loops of its own, such as a matmul. The anchor's
nests `read` its operands, which computes the ops before it on the spot, and `write` its result,
which carries each element through the ops after it. Views cost nothing: they only move addresses.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import encode
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.values import constant_value, dtype_of, rank_of, shape_of, tensor_op
from milliner.dialects.interface import Status
from milliner.dialects.kit import view
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import producer, users
from milliner.dialects.nest import marks
from milliner.dialects.nest import ops as nest
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import facts_at
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, always
from milliner.lowering.kernels import addressing
from milliner.lowering.kernels.addressing import Point, size_of, source_point
from milliner.lowering.kernels.bufferize import constant_under
from milliner.lowering.kernels.nests import number
from milliner.lowering.kernels.scalar_ops import compute, field, rounded, widened


def epilogue(op: ops.TensorOp) -> Iterator[ops.TensorOp]:
    """The ops on a path from `op` to the end of its group."""
    while isinstance(user := view(users(op.y)[0]), ops.TensorOp):
        yield (op := user)


@dataclass
class Kernel:
    inputs: Mapping[ir.Value, ir.Value]  # The flat buffer of each tensor from outside the group.
    output: ir.Value
    result: ir.Value
    anchor: ops.TensorOp | None
    machine: Machine
    overwrites: bool = False  # Whether the output is the buffer of the anchor's first operand.
    takes_steps: bool = False  # Whether its graph has a state, and so often gets a single row.

    def read(self, value: ir.Value, point: Point) -> Number:
        """An element of `value`, broadcast to `point`, in the type to compute in."""
        return widened(_Recipe(self).element(value, addressing.broadcast(point, shape_of(value))))

    def write(self, point: Point, element: Number, value: ir.Value | None = None) -> None:
        """Finish and store the element at `point` of `value`, by default the anchor's result."""
        assert self.anchor
        value = value or self.anchor.y
        _Recipe(self, {value: element.cast(dtype_of(value))}).store(self.follow(value, point))

    def follow(self, value: ir.Value, point: Point) -> Point:
        """Where in the group's result an element of the anchor's, or of a later value, ends up."""
        while value != self.result:
            user = view(users(value)[0])
            assert isinstance(user, ops.TensorOp)
            value, point = user.y, addressing.result_point(user, value, point)
        return point

    def produce(self, point: Point) -> None:
        """Compute and store an element of a group that has no anchor."""
        _Recipe(self).store(point)

    def prefetch(self, value: ir.Value, point: Point) -> None:
        """Fetch an element of the result, or of a view of an input; nothing, for other values."""
        if value == self.result:
            emit.prefetch(self.output, position(value, point))
        elif buffer := self.buffer_under(value):
            emit.prefetch(buffer, addressing.through_views(value, point)[1].emit())

    def buffer_under(self, value: ir.Value) -> ir.Value | None:
        """The input buffer that `value` is a view of."""
        return self.inputs.get(addressing.through_views(value, [Index()] * rank_of(value))[0])

    def is_scattered(self, value: ir.Value, axes: Sequence[int]) -> bool:
        """Whether neighbours along `axes` are apart in memory, as pixels are in a blocked image."""
        point, in_range = addressing.any_point(shape_of(value))
        last = max((axis for axis in axes if shape_of(value)[axis] not in (0, 1)), default=None)
        found = map(Facts(in_range).simplify, self.addresses(value, point))
        steps = {each.coefficient(last) if (x := each.step(last)) is None else x for each in found}
        return bool(steps - {0}) and not steps & {1, -1}

    def addresses(self, value: ir.Value, point: Point) -> Iterator[Index]:
        """The positions in buffers that an element touches, as far as they follow from `point`."""
        if value == self.result:
            yield addressing.address(point, shape_of(value))
        pending, seen = [(value, tuple(point))], set()
        while pending:
            value, at = key = pending.pop()
            if key in seen:
                continue
            seen.add(key)
            op = None if value in self.inputs else tensor_op(value)
            if isinstance(op, ops.Gather):
                before, chosen, after = _gather_parts(op, at)
                pending += [(op.indices, tuple(chosen)), (op.x, (*before, Index(), *after))]
            elif isinstance(op, ops.View | ops.Elementwise | ops.Unpack):
                pending += [(each, tuple(source_point(op, each, at))) for each in op.inputs()]
            elif op is None:
                yield addressing.address(at, shape_of(value))


class _Recipe:
    """Builds elements at the insertion point, each once."""

    def __init__(self, kernel: Kernel, given: Mapping[ir.Value, Number] = {}) -> None:
        self.kernel = kernel
        self.given = given  # Wherever the recipe meets one of these, it wants that very element.
        self.known: dict[tuple[ir.Value, tuple[Index, ...]], Number] = {}

    def store(self, point: Point) -> None:
        result = self.kernel.result
        self.element(result, point).store(self.kernel.output, [position(result, point)])

    def element(self, value: ir.Value, point: Point) -> Number:
        key = value, tuple(point)
        if key not in self.known:
            self.known[key] = self._build(value, point)
        return self.known[key]

    def _build(self, value: ir.Value, point: Point) -> Number:
        dtype = dtype_of(value)
        if value in self.given:
            return self.given[value]
        if size_of(value) == 0:  # No loop reaches this.
            return Number.constant(0, dtype)
        if value in self.kernel.inputs:
            return Number.load(self.kernel.inputs[value], [position(value, point)], dtype)
        if (array := constant_value(value)) is not None:
            return Number.constant(array.item(), dtype)
        match op := tensor_op(value):
            case ops.View() | ops.Pad():
                return self.element(op.x, source_point(op, op.x, point))
            case ops.SizeValue():
                return number(op.size)
            case ops.Iota():
                return number(point[0])
            case ops.Widen() if op.bounds:
                wide = self.element(op.x, point).cast(dtype)
                wide.value.owner.attributes[marks.BOUNDS] = encode(op.bounds)
                return wide
            case ops.Dequantize() if source := self._rounded_here(op):
                code = rounded(source, *self._operands(source, source_point(op, op.x, point)))
                scale = self.element(op.scale, source_point(op, op.scale, point))
                return (code.cast(widened(scale).dtype) * widened(scale)).cast(dtype)
            case ops.Elementwise():
                return compute(op, self._operands(op, point))
            case ops.Unpack():
                return field(self.element(op.x, point[:-1]), number(point[-1], dtype), op.bits)
            case ops.Gather():
                return self._gather(op, point)
        raise AssertionError(f"{value} is neither given nor computed element by element")

    def _operands(self, op: ops.TensorOp, point: Point) -> list[Number]:
        return [self.element(x, source_point(op, x, point)) for x in op.inputs()]

    def _rounded_here(self, op: ops.Dequantize) -> ops.Quantize | None:
        """What makes its codes in this very kernel, so that they need never be integers."""
        source = producer(op.x, ops.Quantize)
        if source is None or op.zero_point is None or not dtype_of(op.y).is_float:
            return None
        ours, theirs = (
            constant_under(x) if x in self.kernel.inputs else constant_value(x)
            for x in (op.zero_point, source.zero_point)
        )
        if ours is None or theirs is None or not ours.size == theirs.size == 1:
            return None
        return source if ours.item() == theirs.item() else None

    def _gather(self, op: ops.Gather, point: Point) -> Number:
        before, chosen, after = _gather_parts(op, point)
        index, length = self.element(op.indices, chosen), shape_of(op.x)[len(before)]
        table = constant_under(op.indices)
        if table is not None and table.min() >= 0 and always(length - 1 - int(table.max())):
            row = Index.variable(index.cast(ScalarType.index).value)
        else:
            row = checked_index(index, length)
        return self.element(op.x, [*before, row, *after])


def checked_index(index: Number, length: Dim) -> Index:
    """A position along an axis. An index out of range fails the call, and goes on as 0."""
    index = index.cast(ScalarType.int64)
    index = index.compare("<", 0).select(index + number(length), index)
    in_range = index.cast(ScalarType.uint64).compare("<", number(length, ScalarType.uint64))
    nest.Require(in_range.value, Status.INDEX_OUT_OF_RANGE)
    return Index.variable(in_range.select(index, 0).cast(ScalarType.index).value)


def position(value: ir.Value, point: Point) -> ir.Value:
    """Build the position of an element in the flat buffer of `value`."""
    here = facts_at(ir.InsertionPoint.current.ref_operation)
    return here.simplify(addressing.address(point, shape_of(value)).bound()).emit()


def _gather_parts(op: ops.Gather, point: Point) -> tuple[Point, Point, Point]:
    start = shapes.axis(op.axis, rank_of(op.x))
    stop = start + rank_of(op.indices)
    return point[:start], point[start:stop], point[stop:]
