"""Convolution and pooling. Sums lie channel by channel, so that vectors run across those."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, unflatten
from milliner.dialects.es import numerics, ops
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.machine import Machine
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import emit_condition
from milliner.dialects.size import Dim, product
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point, size_of
from milliner.lowering.kernels.anchor import Vectors, anchor, never
from milliner.lowering.kernels.channels import block_size
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.scalar_ops import working_type


def is_depthwise(op: ops.Conv) -> bool:
    return op.group > 1 and shape_of(op.w)[1] == 1


def summation_order(op: ops.Conv, machine: Machine) -> Shape:
    """The loops of one sum: blocks of channels, the window, then the channels of a block."""
    _, channels, *window = shape_of(op.w)
    block = block_size(channels, machine, dtype_of(op.w)) or 1
    return channels // block, *window, block


@anchor(
    ops.Conv,
    reads_once=never,
    needs_strides=True,
    vectors=Vectors.CHANNELS,
    multiply_adds=lambda op: size_of(op.y) * product(shape_of(op.w)[1:]),
)
def convolution(kernel: Kernel, op: ops.Conv) -> None:
    """Each group is a matmul, whose rows are pixels and are read where they lie."""
    filters, channels, *window = shape_of(op.w)
    outputs = filters // op.group
    if is_depthwise(op):

        def weighted(image: Index, channel: Index, pixel: Point, tap: Point) -> Number:
            seen = kernel.read(op.x, [image, channel // outputs, *_under(op, pixel, tap)])
            return seen * kernel.read(op.w, [channel, Index(), *tap])

        _slide(kernel, op, window, "add", 0, weighted)
        return

    batch, _, *space = shape_of(op.y)
    order = tuple(map(int, summation_order(op, kernel.machine)))

    def term(group: Index, i: Index, j: Index, k: Index) -> Number:
        (image, *pixel), (outer, *tap, inner) = unflatten(i, (batch, *space)), unflatten(k, order)
        channel = outer * order[-1] + inner
        seen = kernel.read(op.x, [image, group * channels + channel, *_under(op, pixel, tap)])
        return seen * kernel.read(op.w, [group * outputs + j, channel, *tap])

    def finish(group: Index, i: Index, j: Index, total: Number) -> None:
        image, *pixel = unflatten(i, (batch, *space))
        kernel.write([image, group * outputs + j, *pixel], total)

    shape = [op.group, batch * product(space), outputs]
    nests.summed(shape, order, working_type(dtype_of(op.x)), term, finish)


@anchor(ops.Pool, reads_once=never, vectors=Vectors.CHANNELS)
def pool(kernel: Kernel, op: ops.Pool) -> None:
    def element(image: Index, channel: Index, pixel: Point, tap: Point) -> Number:
        return kernel.read(op.x, [image, channel, *_under(op, pixel, tap)])

    if isinstance(op, ops.MaxPool):
        _slide(kernel, op, op.window, "max", numerics.extremes(dtype_of(op.x))[0], element)
    else:
        _slide(kernel, op, op.window, "add", 0, element)


def _under(op: ops.Conv | ops.Pool, pixel: Point, tap: Point) -> list[Index]:
    """The input pixel under one tap of the window."""
    pads = op.pads[: len(pixel)] if isinstance(op, ops.Conv) else [0] * len(pixel)
    axes = zip(pixel, op.strides, tap, op.dilations, pads, strict=True)
    return [at * stride + offset * dilation - pad for at, stride, offset, dilation, pad in axes]


def _unless_padding(op: ops.Conv | ops.Pool, seen: Point) -> AbstractContextManager[object]:
    if not isinstance(op, ops.Conv) or not any(op.pads):
        return nullcontext()
    ends = (size - 1 - at for at, size in zip(seen, shape_of(op.x)[2:], strict=True))
    return emit.when(emit_condition([*seen, *ends]))


def _slide(
    kernel: Kernel,
    op: ops.Conv | ops.Pool,
    window: Sequence[Dim],
    combine: str,
    start: float,
    term: Callable[[Index, Index, Point, Point], Number],
) -> None:
    """Combine a term for each tap, channel by channel."""
    batch, channels, *lead, width = shape_of(op.y)
    dtype = working_type(dtype_of(op.y))
    shape = [batch, product(lead), width, channels]
    totals = Scratch.of(shape, dtype)

    def begin(*at: Index) -> None:
        totals[at] = start

    def update(image: Index, line: Index, x: Index, channel: Index, *tap: Index) -> None:
        at, pixel = (image, line, x, channel), [*unflatten(line, lead), x]
        with _unless_padding(op, _under(op, pixel, tap)):
            totals[at] = totals[at].binary(combine, term(image, channel, pixel, tap))

    def finish(image: Index, line: Index, x: Index, channel: Index) -> None:
        kernel.write([image, channel, *unflatten(line, lead), x], totals[image, line, x, channel])

    updating = [nests.nest(shape, begin), nests.nest([*shape, *window], update)]
    nests.auto(*updating, nests.nest(shape, finish), shared=len(shape))
