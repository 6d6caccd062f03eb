"""How much a fused group has to compute and to move, whatever its schedule."""

import math

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.kit import view
from milliner.dialects.navigate import body, defined_within, operations
from milliner.dialects.nest.marks import Work
from milliner.lowering.kernels.addressing import size_of
from milliner.lowering.kernels.kernel import anchor_of


def work_of(group: ir.Operation) -> Work:
    traffic = size_of(group.result) * dtype_of(group.result).bytes
    for member in operations(body(group)):
        op = view(member)
        for used in member.operands:
            if not defined_within(used, group):
                most = size_of(op.y) if isinstance(op, ops.Gather | ops.Slice) else size_of(used)
                traffic += min(size_of(used), most) * dtype_of(used).bytes
    return Work(2 * _multiply_adds(anchor_of(group)), traffic)


def _multiply_adds(anchor: ops.TensorOp | None) -> int:
    match anchor:
        case ops.MatMul():
            return size_of(anchor.y) * shape_of(anchor.a)[-1]
        case ops.Conv():
            return size_of(anchor.y) * math.prod(shape_of(anchor.w)[1:])
        case ops.WinogradConv():
            return shape_of(anchor.x)[0] * math.prod(anchor.tiles) * size_of(anchor.u)
        case ops.Attention():
            return (size_of(anchor.q) + size_of(anchor.y)) * shape_of(anchor.k)[-2]
    return 0
