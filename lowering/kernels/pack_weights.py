"""Stores each constant matrix in the order in which the matmul kernel reads it."""

import math

import numpy as np
from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import constant, constant_value, dtype_of
from milliner.dialects.program import machine_of
from milliner.lowering.es.dce import rewrite_graphs
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.kernels.tiles import panel_width
from milliner.lowering.passes import module_pass
from milliner.lowering.rewrite import Replacement, rule


@rule(ops.MatMul)
def pack_in_panels(op: ops.MatMul) -> Replacement:
    """`b` becomes a view of its panels. The kernel reads through views, so it needs no telling."""
    weights = constant_value(op.b)
    width = panel_width(machine_of(op.operation), working_type(dtype_of(op.b)))
    if weights is None or weights.ndim != 2 or weights.shape[1] <= width or not weights.size:
        return None
    depth, columns = weights.shape
    count = math.ceil(columns / width)
    panels = np.zeros((count, depth, width), weights.dtype)
    for panel, start in zip(panels, range(0, columns, width), strict=True):
        panel[:, : columns - start] = weights[:, start : start + width]
    b = ops.Reshape(ops.Transpose(constant(panels), (1, 0, 2)).y, (depth, count * width)).y
    if columns % width:
        b = ops.Slice(b, (0, 0), (depth, columns), (1, 1)).y
    return ops.MatMul(op.a, b).y


@module_pass("es-pack-weights")
def pack_weights(module: ir.Operation) -> None:
    """Lay constant matrices out in the panels that the matmul kernel reads."""
    rewrite_graphs(module, [pack_in_panels])
