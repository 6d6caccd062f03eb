"""Stores constant weights in the order in which their kernel reads them.

Each becomes a view of its packed copy. Kernels read through views, so they need no telling.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import constant, constant_value, dtype_of
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.kernels.convolution import is_depthwise, summation_order
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.scheduling.model.register_tiles import panel_width


@rule(ops.MatMul)
def pack_matrix(op: ops.MatMul) -> Replacement:
    """The columns of `b` go in panels."""
    weights, width = constant_value(op.b), _width(op)
    if weights is None or weights.ndim < 2 or weights.shape[-1] <= width or not weights.size:
        return None
    return ops.MatMul(op.a, _in_panels(weights, weights.ndim - 2, width)).y


@rule(ops.Conv)
def pack_filters(op: ops.Conv) -> Replacement:
    """The filters of each group go in panels, and within one in the order of their sum."""
    weights = constant_value(op.w)
    if weights is None or not weights.size:
        return None
    groups = 1 if is_depthwise(op) else op.group
    blocks, *window, block = summation_order(op, machine_of(op.operation))
    split = (groups, len(weights) // groups, blocks, block, *window)
    order = (0, 2, *range(4, len(split)), 3, 1)
    packed = _in_panels(weights.reshape(split).transpose(order), 1, _width(op))
    restored = ops.Transpose(packed, _inverse(order)).y
    return replace(op, w=ops.Reshape(restored, weights.shape).y).y


@rule(ops.WinogradConv)
def pack_transformed_filters(op: ops.WinogradConv) -> Replacement:
    """A panel holds the filters of all the positions of a tile, one position after another."""
    weights = constant_value(op.u)
    return None if weights is None else replace(op, u=_in_panels(weights, 0, _width(op))).y


def _in_panels(array: Array, outer: int, width: int) -> ir.Value:
    """A view equal to `array`, whose last axis is stored in panels, below the `outer` first."""
    *rest, columns = array.shape
    width = min(width, columns)
    count = math.ceil(columns / width)
    panels = np.zeros((*rest[:outer], count, *rest[outer:], width), array.dtype)
    for panel, start in zip(np.moveaxis(panels, outer, 0), range(0, columns, width), strict=True):
        panel[..., : columns - start] = array[..., start : start + width]
    order = (*range(outer), *range(outer + 1, array.ndim), outer, array.ndim)
    whole = ops.Reshape(ops.Transpose(constant(panels), order).y, (*rest, count * width)).y
    return (
        ops.Slice(whole, (0,) * array.ndim, array.shape, (1,) * array.ndim).y
        if columns % width
        else whole
    )


def _width(op: ops.TensorOp) -> int:
    return panel_width(machine_of(op.operation), working_type(dtype_of(op.y)))


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


rule_pass(
    "es-pack-weights",
    "Lay constant matrices and filters out in the panels that their kernels read.",
    pack_matrix,
    pack_filters,
    pack_transformed_filters,
)
