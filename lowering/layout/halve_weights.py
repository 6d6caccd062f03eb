"""Stores float32 weights in half the bytes, where that loses nothing.

Most language models were trained in bfloat16, and generating a token takes as long as reading them.
"""

import numpy as np
from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import constant, dtype_of
from milliner.dialects.kit import view
from milliner.dialects.navigate import find_all, users
from milliner.dialects.nest import marks
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.graphs import open_graphs
from milliner.lowering.framework.passes import module_pass

_LEAST = 4096  # Elements. Fewer stay in the cache anyway.


@module_pass("es-halve-weights")
def halve_weights(module: ir.Operation) -> None:
    """Store as bfloat16 the float32 weights of a decoder that it holds exactly."""
    for graph in open_graphs(module):
        for op in find_all(graph, ops.Constant) if marks.STEPS in graph.attributes else ():
            if (halves := _halves(op)) is not None:
                with ir.InsertionPoint(op.operation), op.operation.location:
                    op.y.replace_all_uses_with(ops.Widen(constant(halves), ScalarType.float32).y)
                op.operation.erase()


def _halves(op: ops.Constant) -> Array | None:
    if dtype_of(op.y) is not ScalarType.float32 or (array := op.evaluate()).size < _LEAST:
        return None
    low, high = np.ascontiguousarray(array).reshape(-1).view("<u2").reshape(-1, 2).T
    if low[:_LEAST].any() or low.any() or not _is_widened_as_read(op):
        return None
    return np.ascontiguousarray(high).view(ScalarType.bfloat16.numpy).reshape(array.shape)


def _is_widened_as_read(op: ops.TensorOp) -> bool:
    return all(
        isinstance(user, ops.MatMul | ops.BlockMatMul | ops.Gather | ops.Dequantize)
        or (isinstance(user, ops.View) and _is_widened_as_read(user))
        for user in map(view, users(op.y))
    )
