"""Convolution and pooling. Vectors run across the channels of the result."""

import math
from collections.abc import Callable, Sequence

from milliner.dialects.es import numerics, ops
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.machine import Machine
from milliner.dialects.nest import ops as plan
from milliner.dialects.nest.index import Index, unflatten
from milliner.dialects.nest.number import Number
from milliner.lowering.kernels import nests
from milliner.lowering.kernels.addressing import Point
from milliner.lowering.kernels.channels import block_size
from milliner.lowering.kernels.kernel import Kernel
from milliner.lowering.kernels.matmul import Matrices, multiply
from milliner.lowering.kernels.nests import Scratch
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.kernels.tiles import Product, panel_width

_UNROLLED_TAPS = 5


def is_depthwise(op: ops.Conv) -> bool:
    return op.group > 1 and shape_of(op.w)[1] == 1


def summation_order(op: ops.Conv, machine: Machine) -> Shape:
    """The loops of one sum: blocks of channels, the window, then the channels of a block."""
    _, channels, *window = shape_of(op.w)
    block = block_size(channels, machine, dtype_of(op.w)) or 1
    return channels // block, *window, block


def convolution(kernel: Kernel, op: ops.Conv) -> None:
    """Each group is a matmul, whose rows are pixels and are read where they lie."""
    filters, channels, *window = shape_of(op.w)
    outputs = filters // op.group
    if is_depthwise(op):

        def product(image: Index, channel: Index, pixel: Point, tap: Point) -> Number:
            seen = kernel.read(op.x, [image, channel // outputs, *_under(op, pixel, tap)])
            return seen * kernel.read(op.w, [channel, Index(), *tap])

        _slide(kernel, op, window, "add", 0, product)
        return

    batch, _, *space = shape_of(op.y)
    order = summation_order(op, kernel.machine)

    def term(k: Index) -> list[Index]:
        outer, *tap, inner = unflatten(k, order)
        return [outer * order[-1] + inner, *tap]

    def in_x(group: Index, i: Index, k: Index) -> Point:
        (image, *pixel), (channel, *tap) = unflatten(i, (batch, *space)), term(k)
        return [image, group * channels + channel, *_under(op, pixel, tap)]

    def in_y(group: Index, i: Index, j: Index) -> Point:
        image, *pixel = unflatten(i, (batch, *space))
        return [image, group * outputs + j, *pixel]

    multiply(
        kernel,
        op.group,
        Product(batch * math.prod(space), outputs, order),
        Matrices(op.x, in_x),
        Matrices(op.w, lambda group, k, j: [group * outputs + j, *term(k)]),
        in_y,
        # Half as many again, since blocks of channels fill the sets of a cache unevenly.
        row_elements=channels * math.prod(map(min, op.strides, window)) * 3 // 2,
    )


def pool(kernel: Kernel, op: ops.Pool) -> None:
    def element(image: Index, channel: Index, pixel: Point, tap: Point) -> Number:
        return kernel.read(op.x, [image, channel, *_under(op, pixel, tap)])

    if isinstance(op, ops.MaxPool):
        _slide(kernel, op, op.window, "max", numerics.extremes(dtype_of(op.x))[0], element)
    else:
        _slide(kernel, op, op.window, "add", 0, element)


def _under(op: ops.Conv | ops.Pool, pixel: Point, tap: Point) -> list[Index]:
    """The input pixel under one tap of the window."""
    axes = zip(pixel, op.strides, tap, op.dilations, strict=True)
    return [at * stride + offset * dilation for at, stride, offset, dilation in axes]


def _slide(
    kernel: Kernel,
    op: ops.Conv | ops.Pool,
    window: Sequence[int],
    combine: str,
    start: float,
    term: Callable[[Index, Index, Point, Point], Number],
) -> None:
    """Combine a term for each tap, channel by channel. A tile is some pixels of one line."""
    batch, channels, *lead, width = shape_of(op.y)
    dtype, machine = working_type(dtype_of(op.y)), kernel.machine
    shape = [batch, math.prod(lead), width, channels]
    totals = Scratch.of(shape, dtype)

    def begin(*at: Index) -> None:
        totals[at] = start

    def update(image: Index, line: Index, x: Index, channel: Index, *tap: Index) -> None:
        at, pixel = (image, line, x, channel), [*unflatten(line, lead), x]
        totals[at] = totals[at].binary(combine, term(image, channel, pixel, tap))

    def finish(image: Index, line: Index, x: Index, channel: Index) -> None:
        kernel.write([image, channel, *unflatten(line, lead), x], totals[image, line, x, channel])

    block = min(channels, panel_width(machine, dtype))
    vectors = math.ceil(block / machine.lanes(dtype.bytes))
    pixels = nests.evenly(width, max(machine.vector_registers // 2 // vectors, 1))
    line_work = width * vectors * math.prod(window)
    steps = [
        nests.nest(shape, begin),
        nests.nest([*shape, *window], update),
        nests.nest(shape, finish),
    ]
    for step in steps:
        image, line, x, channel, *taps = step.loops
        outer, lane = nests.split(channel, block)
        band, line = nests.split(line, nests.evenly(shape[1], nests.per_task(line_work)))
        tile, pixel = nests.split(x, pixels)
        plan.Order([image, outer, band, line, tile, *taps, pixel, lane])
        for loop in [pixel, *taps[-1:]] if window[-1] <= _UNROLLED_TAPS else [pixel]:
            plan.Unroll(loop)
        plan.Vectorize(lane)
    nests.share(nests.fuse(steps, 5).loops[:3], line_work * batch * shape[1] * channels / block)
