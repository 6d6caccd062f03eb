"""Gives each 3x3 convolution Winograd's form, where an estimate says that is faster."""

import math

import numpy as np

from milliner.dialects.es import ops
from milliner.dialects.es.ops.winograd import POINTS, TAPS, transforms
from milliner.dialects.es.values import constant, constant_value, dtype_of, shape_of
from milliner.dialects.machine import Machine
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import typical
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.scheduling.model.register_tiles import Product

_FLOAT = ScalarType.float32
_WORTH_IT = 0.8  # The transformed filters take more room, and the sums lose a digit.


@rule(ops.Conv)
def use_winograd(op: ops.Conv) -> Replacement:
    """The choice looks at one image, so that every batch size shares the same filters."""
    weights = constant_value(op.w)
    is_plain = op.group == 1 and {*op.strides, *op.dilations} == {1} and dtype_of(op.y) is _FLOAT
    if not is_plain or weights is None or weights.shape[2:] != (TAPS, TAPS) or 0 in shape_of(op.y):
        return None
    size, machine = shape_of(op.y)[2:], machine_of(op.operation).readers[-1]
    (filters, channels), usual = weights.shape[:2], [max(typical(each), 1) for each in size]
    direct = Product(math.prod(usual), filters, [channels * TAPS**2]).cycles(machine, _FLOAT)
    costs = {tile: _winograd_cycles(tile, usual, filters, channels, machine) for tile in POINTS}
    tile = min(costs, key=costs.__getitem__)
    if costs[tile] > _WORTH_IT * direct or not np.isfinite(weights).all():
        return None
    spread = np.kron(*[transforms(tile).filter] * 2)
    u = np.empty((len(spread), channels, filters), np.float32)
    for channel in range(channels):  # So the float64 values stay in the cache.
        u[:, channel] = spread @ weights[:, channel].reshape(filters, -1).T
    ends = (end + -length % tile for end, length in zip(op.pads[2:], size, strict=True))
    before, after = (0, 0, *op.pads[:2]), (0, 0, *ends)
    x = ops.Pad(op.x, before, after).y if any(before + after) else op.x
    side = tile + TAPS - 1
    return ops.WinogradConv(x, constant(u.reshape(side, side, channels, filters)), size).y


def _winograd_cycles(
    tile: int, size: list[int], filters: int, channels: int, machine: Machine
) -> float:
    tiles = math.prod(math.ceil(length / tile) for length in size)
    vectors = sum(math.ceil(count / machine.lanes(_FLOAT.bytes)) for count in (filters, channels))
    product = Product(tiles, filters, [channels]).cycles(machine, _FLOAT)
    return (tile + TAPS - 1) ** 2 * (product + tiles * vectors * machine.costs.winograd_vector)


rule_pass(
    "es-use-winograd",
    "Compute 3x3 convolutions with fewer multiplications, where that pays.",
    use_winograd,
)
