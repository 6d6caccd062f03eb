"""The two ways of changing a state that can be done where it lies: appending, and scattering."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.values import dtype_of, rank_of, retyped, shape_of, tensor_op, tensor_type
from milliner.dialects.navigate import block_of, blocks, defining_op, descendants, producer
from milliner.dialects.nest import marks
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim

_Axes: TypeAlias = Sequence[int | None]  # Another tensor's axis for each; None for one of size 1.


@dataclass(frozen=True)
class Growing:
    """A part of a state: its `room`, and `past`, the view of as much as is filled along `axis`."""

    room: ir.Value
    past: ir.Value
    axis: int

    @staticmethod
    def widen(argument: ir.Value, axis: int, capacity: Dim) -> "Growing":
        """Give `argument` the capacity along `axis`. Its users take the view instead."""
        shape, uses = shape_of(argument), [(x.owner, x.operand_number) for x in argument.uses]
        argument.set_type(tensor_type(shapes.resized(shape, axis, capacity), dtype_of(argument)))
        with ir.InsertionPoint.at_block_begin(argument.owner):
            past = retyped(argument, shape)
        for user, number in uses:
            user.operands[number] = past
        return Growing(argument, past, axis)

    def is_appended_to(self, following: ir.Value, block: ir.Block, known: Knowledge) -> bool:
        """Whether `block` joins more on to the past, in each branch that may give `following`."""
        source, outward = _unpermuted(following, known)
        if block_of(source) != block:  # Both branches' joins would be written, to one place.
            return False
        if branches := _branches(source):
            number = source.result_number
            is_same = rank_of(source) == len(outward) and _is_in_order(outward)
            return is_same and all(
                self.is_appended_to(end.operands[number], end.block, known.within(end.block))
                and not descendants(end.parent, ops.Extend.NAME)
                for end in branches
            )
        join = tensor_op(source)
        if isinstance(join, ops.Extend):  # It may overwrite the past, so must be alone to read it.
            is_same = rank_of(source) == len(outward) and _is_in_order(outward)
            return is_same and join.axis == self.axis and self._has_sole_use(join.x, known)
        if not isinstance(join, ops.Concat) or len(join.xs) < 2:
            return False
        first, inward = _unpermuted(join.xs[0], known)
        return (
            bool(first == self.past)
            and outward[self.axis] == shapes.axis(join.axis, rank_of(source))
            and _is_in_order([None if each is None else inward[each] for each in outward])
        )

    def _has_sole_use(self, value: ir.Value, known: Knowledge) -> bool:
        """Whether `value` is the past, as it lies, and nothing else reads that."""
        first, inward = _unpermuted(value, known)
        if first != self.past or rank_of(first) != len(inward) or not _is_in_order(inward):
            return False
        while len([*value.uses]) == 1 and value != first:
            value = value.owner.operands[0]
        return len([*value.uses]) == 1

    def append(self, following: ir.Value, known: Knowledge) -> ops.Append:
        """Write only what is joined on. Those who read the join then read the room."""
        source, outward = _unpermuted(following, known)
        shape, start = shape_of(source), shape_of(self.past)[self.axis]
        length, maker = shape_of(following)[self.axis], source.owner.operation
        uses = [(x.owner, x.operand_number) for x in source.uses]
        with ir.InsertionPoint.after(maker), maker.location:
            starts = None
            if by_row := producer(source, ops.Extend):
                new, starts, inward = by_row.new, by_row.starts, _in_order(source)
            elif join := producer(source, ops.Concat):
                new = ops.Concat(join.xs[1:], join.axis).y if join.xs[2:] else join.xs[1]
                new, (_, inward) = _permuted(new, outward), _unpermuted(join.xs[0], known)
            else:
                new, inward = self._added_by_branches(source, length - start, known), outward
            appended = ops.Append(self.room, new, self.axis, start, starts)
            filled = retyped(appended.y, shapes.resized(shape_of(self.room), self.axis, length))
            whole = retyped(_permuted(filled, inward), shape)
        for user, number in uses:
            user.operands[number] = whole
        return appended

    def _added_by_branches(self, result: ir.Value, count: Dim, known: Knowledge) -> ir.Value:
        """Each branch appends for its own readers, and gives only the new elements."""
        shape, number = shapes.resized(shape_of(result), self.axis, count), result.result_number
        for end in _branches(result):
            new = self.append(end.operands[number], known.within(end.block)).new
            with ir.InsertionPoint(end):
                end.operands[number] = retyped(new, shape)
        result.set_type(tensor_type(shape, dtype_of(result)))
        return result


def _branches(result: ir.Value) -> list[ir.Operation]:
    """The ops that end the branches, if an `scf.if` gives `result`."""
    choice = defining_op(result, "scf.if")
    return [block.operations[-1].operation for block in blocks(choice)] if choice else []


def _in_order(value: ir.Value) -> _Axes:
    return range(rank_of(value))


def _is_in_order(axes: _Axes) -> bool:
    return all(each in (at, None) for at, each in enumerate(axes))


def _unpermuted(value: ir.Value, known: Knowledge) -> tuple[ir.Value, _Axes]:
    """The tensor of which `value` is a view that only moves axes, or adds or drops those of 1."""
    axes: _Axes = [None if size == 1 else axis for axis, size in enumerate(shape_of(value))]
    while isinstance(op := tensor_op(value), ops.View) and (step := _axes_of(op, known)):
        value, axes = op.x, [None if each is None else step[each] for each in axes]
    return value, axes


def _axes_of(op: ops.View, known: Knowledge) -> _Axes | None:
    if isinstance(op, ops.Transpose):
        return op.perm
    if isinstance(op, ops.Slice) and ({*op.starts} != {0} or {*op.steps} != {1}):
        return None
    old, new = ({n: x for n, x in enumerate(shape_of(each)) if x != 1} for each in (op.x, op.y))
    if len(old) != len(new) or not all(map(known.are_equal, old.values(), new.values())):
        return None
    return [*map(dict(zip(new, old, strict=True)).get, range(rank_of(op.y)))]


def _permuted(value: ir.Value, axes: _Axes) -> ir.Value:
    moved = [axis for axis in axes if axis is not None]
    shape = tuple(1 if axis is None else shape_of(value)[axis] for axis in axes)
    if moved != sorted(moved):
        value = ops.Transpose(value, [*moved, *sorted({*range(rank_of(value))} - {*moved})]).y
    return value if shape_of(value) == shape else ops.Reshape(value, shape).y


def scatter_in_place(room: ir.Value, following: ir.Value) -> list[ir.Value] | None:
    """If only a scatter reads `room`: its result, its indices, and the rows that it replaces.

    A call that fails must put those back, so it must not be one that can end early.
    """
    while reshape := producer(following, ops.Reshape):
        following = reshape.x
    scatter = producer(following, ops.Scatter)
    if scatter is None or descendants(room.owner.owner, ops.Measure.NAME, "scf.if", "scf.while"):
        return None
    target = scatter.x
    while len([*target.uses]) == 1 and (reshape := producer(target, ops.Reshape)):
        target = reshape.x
    if target != room or len([*room.uses]) > 1:
        return None
    with ir.InsertionPoint(scatter.operation), scatter.operation.location:
        old = ops.Gather(scatter.x, indices := scatter.indices).y
        if dtype_of(indices) is not ScalarType.int64:
            indices = ops.Cast(indices, ScalarType.int64).y
    end = room.owner.operations[-1].operation
    for number in [n for n, result in enumerate(end.operands) if result == scatter.y]:
        with ir.InsertionPoint(end):  # An output needs a buffer of its own.
            end.operands[number] = ops.Reshape(scatter.y, shape_of(scatter.y)).y
    scatter.operation.attributes[marks.OVERWRITES] = ir.UnitAttr.get()
    return [scatter.y, indices, old]
