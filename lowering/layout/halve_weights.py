"""Stores float32 weights in half the bytes, where that loses nothing.

Most language models were trained in bfloat16, and generating a token takes as long as reading them.
"""

import numpy as np

from milliner.dialects.es import ops
from milliner.dialects.es.values import constant, dtype_of
from milliner.dialects.kit import view
from milliner.dialects.navigate import enclosing, users
from milliner.dialects.nest import marks
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule

_LEAST = 4096  # Elements. Fewer stay in the cache anyway.


@rule(ops.Constant)
def halve_exactly(op: ops.Constant) -> Replacement:
    """In a graph that takes a step at a time, kernels widen it again as they read."""
    graph = enclosing(op.operation, "func.func")
    if graph is None or marks.STEPS not in graph.attributes:
        return None
    if dtype_of(op.y) is not ScalarType.float32 or (array := op.evaluate()).size < _LEAST:
        return None
    if not _is_read_by_kernels(op):
        return None
    low, high = np.ascontiguousarray(array).reshape(-1).view("<u2").reshape(-1, 2).T
    if low[:_LEAST].any() or low.any():
        return None
    halves = np.ascontiguousarray(high).view(ScalarType.bfloat16.numpy).reshape(array.shape)
    return ops.Widen(constant(halves), ScalarType.float32).y


def _is_read_by_kernels(op: ops.TensorOp) -> bool:
    return all(
        isinstance(user, ops.MatMul | ops.BlockMatMul | ops.Gather | ops.Dequantize)
        or (isinstance(user, ops.View) and _is_read_by_kernels(user))
        for user in map(view, users(op.y))
    )


rule_pass(
    "es-halve-weights",
    "Store as bfloat16 the float32 weights of a decoder that it holds exactly.",
    halve_exactly,
    once=True,
)
