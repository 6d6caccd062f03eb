"""Kernels that compute each element on its own: elementwise ops, copies, gathers, concatenation."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from mlir import ir

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.values import dtype_of, rank_of, shape_of
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.facts import Facts
from milliner.dialects.nest.index import Index, dense_strides, unflatten
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point, address, any_point, size_of
from milliner.lowering.kernels.kernel import Kernel

_WORK = 4  # For a vector of elements.


def pointwise(kernel: Kernel) -> None:
    _sweep(kernel, kernel.result, kernel.produce)


def concat(kernel: Kernel, op: ops.Concat) -> None:
    axis, start = shapes.axis(op.axis, rank_of(op.y)), 0

    def copy(part: ir.Value, start: int, point: Point) -> None:
        moved = [index + start if along == axis else index for along, index in enumerate(point)]
        kernel.write(moved, kernel.read(part, point))

    for part in filter(size_of, op.xs):
        _sweep(kernel, part, partial(copy, part, start), into=shape_of(op.y))
        start += shape_of(part)[axis]


def _sweep(
    kernel: Kernel, value: ir.Value, logic: Callable[[Point], None], into: Sequence[int] = ()
) -> None:
    """Run `logic` at each point of `value`, as rows that are as long as its reads allow."""
    shape = shape_of(value)
    point, in_range = any_point(shape)
    addresses = [*kernel.addresses(value, point), address(point, into or shape)]
    first = _start_of_run(shape, [Facts(in_range).simplify(each) for each in addresses])
    rows, length = math.prod(shape[:first]), math.prod(shape[first:])
    made = nests.nest(
        [rows, length],
        lambda row, column: logic(
            [*unflatten(row, shape[:first]), *unflatten(column, shape[first:])]
        ),
    )
    lanes = kernel.machine.lanes(dtype_of(value).bytes)
    stretch = nests.evenly(length, nests.per_task(_WORK) * lanes, 4 * lanes)
    block, row = nests.split(made.loops[0], nests.per_task(_WORK * math.ceil(length / lanes)))
    part, column = nests.split(made.loops[1], stretch)
    plan.Order([block, part, row, column])
    plan.Vectorize(column)
    nests.share([block, part], rows * math.ceil(length / lanes) * _WORK)


def _start_of_run(shape: Sequence[int], addresses: Sequence[Index]) -> int:
    """The first of the trailing axes along which every address moves by one fixed step."""
    strides = dense_strides(shape)
    long = [axis for axis, size in enumerate(shape) if size > 1]
    for axis, following in zip(reversed(long[:-1]), reversed(long), strict=False):
        if not all(
            each.is_linear_in(axis)
            and each.is_linear_in(following)
            and each.coefficient(axis) == each.coefficient(long[-1]) * strides[axis]
            for each in addresses
        ):
            return following
    return 0
