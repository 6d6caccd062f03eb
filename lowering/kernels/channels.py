"""The channel-blocked layout: an image [N, C, *space] stored as [N, C / block, *space, block].

A vector then holds neighbouring channels of one pixel. Both directions are plain views.
"""

from collections.abc import Iterable

from mlir import ir

from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index
from milliner.dialects.es import ops
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.values import dtype_of, rank_of, shape_of
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import producer
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim
from milliner.lowering.kernels.addressing import (
    Point,
    address,
    any_point,
    result_point,
    through_views,
)
from milliner.lowering.scheduling.model.register_tiles import panel_width


def block_size(channels: Dim, machine: Machine, dtype: ScalarType) -> int:
    """The width of a register tile; or all the channels, if that does not divide them."""
    width = panel_width(machine, dtype if dtype.bytes >= 4 else ScalarType.float32)
    return width if channels % width == 0 else int(channels)


def blocked_shape(shape: Shape, block: int) -> Shape:
    batch, channels, *space = shape
    return batch, channels // block, *space, block


def unblocked_point(point: Point, block: int) -> list[Index]:
    image, outer, *pixel, inner = point
    return [image, outer * block + inner, *pixel]


def to_blocked(image: ir.Value, machine: Machine) -> ir.Value:
    batch, channels, *space = shape_of(image)
    block = block_size(channels, machine, dtype_of(image))
    split = ops.Reshape(image, (batch, channels // block, block, *space)).y
    return ops.Transpose(split, _inner_last(rank_of(split))).y


def from_blocked(stored: ir.Value) -> ir.Value:
    batch, blocks, *space, block = shape_of(stored)
    split = ops.Transpose(stored, (0, 1, len(space) + 2, *range(2, len(space) + 2))).y
    return ops.Reshape(split, (batch, blocks * block, *space)).y


def is_blocked(value: ir.Value) -> bool:
    """Whether `value` looks like a result of `to_blocked`."""
    turned = producer(value, ops.Transpose)
    return bool(
        turned
        and producer(turned.x, ops.Reshape)
        and tuple(turned.perm) == _inner_last(rank_of(value))
    )


def is_channels_last(image: ir.Value) -> bool:
    """Whether `image` is a view in which all the channels of a pixel lie side by side."""
    point, in_range = any_point(shape_of(image))
    return _runs_along_channels(through_views(image, point)[1], in_range)


def ends_channels_last(image: ir.Value, following: Iterable[ops.TensorOp]) -> bool:
    """The same, of where the elementwise ops and views `following` an image put it."""
    point, in_range = any_point(shape_of(image))
    for op in following:
        point, image = result_point(op, image, point), op.y
    return _runs_along_channels(address(point, shape_of(image)), in_range)


def _runs_along_channels(position: Index, in_range: Iterable[Index]) -> bool:
    position = Facts(in_range).simplify(position)
    return position.coefficient(1) == 1 and position.is_linear_in(1)


def _inner_last(rank: int) -> tuple[int, ...]:
    return 0, 1, *range(3, rank), 2
