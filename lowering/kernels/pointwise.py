"""Kernels that compute each element on its own: elementwise ops, copies, gathers, joins, frames."""

from collections.abc import Callable, Iterable, Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index, as_index, unflatten
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.values import dtype_of, rank_of, shape_of
from milliner.dialects.interface import Status
from milliner.dialects.nest import ops as nest
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, product
from milliner.lowering.kernels import channels, nests
from milliner.lowering.kernels.addressing import Point, any_point
from milliner.lowering.kernels.anchor import anchor
from milliner.lowering.kernels.kernel import Kernel


def pointwise(kernel: Kernel) -> None:
    sweep(
        shape_of(kernel.result),
        kernel.produce,
        lambda at: kernel.addresses(kernel.result, at),
    )


@anchor(ops.Concat, reads_once=lambda op, operand: True)
def concat(kernel: Kernel, op: ops.Concat) -> None:
    axis, start = shapes.axis(op.axis, rank_of(op.y)), list[Dim]([0] * rank_of(op.y))
    for part in op.xs:
        _fill(kernel, op.y, tuple(start), shape_of(part), part)
        start[axis] += shape_of(part)[axis]


@anchor(ops.Extend, reads_once=lambda op, operand: operand != op.starts)
def extend(kernel: Kernel, op: ops.Extend) -> None:
    _fill(kernel, op.y, (0,) * rank_of(op.y), shape_of(op.x), op.x)
    _fill_by_row(kernel, op, shape_of(op.x)[op.axis])


@anchor(ops.Append, reads_once=lambda op, operand: operand == op.new)
def append(kernel: Kernel, op: ops.Append) -> None:
    """The kernel's output is the buffer of `x`."""
    if op.starts is not None:
        _fill_by_row(kernel, op, op.start)
        return
    start = shapes.resized((0,) * rank_of(op.y), op.axis, op.start)
    _fill(kernel, op.y, start, shape_of(op.new), op.new)


def _fill_by_row(kernel: Kernel, op: ops.Extend | ops.Append, length: Dim) -> None:
    """Write `new` at the start that each row has, and zeros in what that leaves of the end."""
    shape, axis, starts = shape_of(op.new), op.axis, op.starts
    assert starts is not None

    def copy(point: Point) -> None:
        def write(start: Index, element: Number) -> None:
            kernel.write([*point[:axis], start + point[axis], *point[axis + 1 :]], element, op.y)

        given, end = kernel.read(starts, point[:1]).cast(ScalarType.int64), nests.number(length)
        fits = given.cast(ScalarType.uint64).compare("<=", end.cast(ScalarType.uint64))
        nest.Require(fits.value, Status.INDEX_OUT_OF_RANGE)
        if kernel.overwrites:  # A call that has failed must leave the past alone.
            fits &= Number(nest.IsWell().value, ScalarType.bool)
        start = fits.select(given, end)
        write(Index.variable(start.cast(ScalarType.index).value), kernel.read(op.new, point))
        with emit.when(nests.number(point[axis] + length - shape[axis]).compare(">=", start).value):
            write(as_index(length), Number.constant(0, dtype_of(op.y)))

    def addresses(point: Point) -> Iterable[Index]:
        written = kernel.addresses(kernel.result, kernel.follow(op.y, point))
        return [point[0], point[axis], *written, *kernel.addresses(op.new, point)]

    if 0 not in shape:
        sweep(shape, copy, addresses)


@anchor(ops.Pad, reads_once=lambda op, operand: True)
def pad(kernel: Kernel, op: ops.Pad) -> None:
    _fill(kernel, op.y, op.before, shape_of(op.x), op.x)


def frame(kernel: Kernel, op: ops.Pad) -> None:
    """Write the padding itself, a slab on each side. Other nests write what lies within."""
    start, size = list[Dim]([0] * rank_of(op.y)), list(shape_of(op.y))
    for axis, (before, inner, after) in enumerate(
        zip(op.before, shape_of(op.x), op.after, strict=True)
    ):
        for offset, thickness in (0, before), (before + inner, after):
            start[axis], size[axis] = offset, thickness
            _fill(kernel, op.y, tuple(start), tuple(size), op.value)
        start[axis], size[axis] = before, inner


def _fill(
    kernel: Kernel,
    whole: ir.Value,
    start: Sequence[Dim],
    shape: Sequence[Dim],
    source: ir.Value | float,
) -> None:
    """Write a box of `whole`, from a tensor of the box's shape or with one number."""
    if 0 in shape:
        return
    in_blocks = channels.is_blocked(kernel.result) and rank_of(kernel.result) == len(shape) + 1
    block = channels.block_size(shape[1], kernel.machine, dtype_of(whole)) if in_blocks else 0

    def inside(point: Point) -> Point:
        return channels.unblocked_point(point, block) if block else point

    def placed(point: Point) -> Point:
        return [index + offset for index, offset in zip(inside(point), start, strict=True)]

    def copy(point: Point) -> None:
        if isinstance(source, ir.Value):
            kernel.write(placed(point), kernel.read(source, inside(point)), whole)
        else:
            kernel.write(placed(point), Number.constant(source, dtype_of(whole)), whole)

    def addresses(point: Point) -> Iterable[Index]:
        read = kernel.addresses(source, inside(point)) if isinstance(source, ir.Value) else ()
        return [*read, *kernel.addresses(kernel.result, kernel.follow(whole, placed(point)))]

    sweep(channels.blocked_shape(tuple(shape), block) if block else shape, copy, addresses)


def sweep(
    shape: Sequence[Dim],
    logic: Callable[[Point], None],
    addresses: Callable[[Point], Iterable[Index]],
) -> None:
    """Run `logic` at each point of `shape`, in as few loops as its `addresses` allow."""
    point, in_range = any_point(shape)
    runs = _runs(shape, [Facts(in_range).simplify(each) for each in addresses(point)])
    sizes = [product(run) for run in runs]
    made = nests.nest(
        sizes,
        lambda *at: logic(
            [i for flat, run in zip(at, runs, strict=True) for i in unflatten(flat, run)]
        ),
    )
    nests.auto(made, shared=len(sizes))


def _runs(shape: Sequence[Dim], addresses: Sequence[Index]) -> list[list[Dim]]:
    """Group neighbouring axes along which every address moves by one fixed step."""
    runs: list[list[Dim]] = [[]]
    previous = None
    for axis, size in enumerate(shape):
        if size not in (0, 1):
            if previous is not None and not all(
                (step := each.step(axis)) is not None and each.step(previous) == step * size
                for each in addresses
            ):
                runs.append([])
            previous = axis
        runs[-1].append(size)
    return runs
