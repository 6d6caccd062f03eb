"""The kinds of kernel. A plugin's come first."""

from functools import cache

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.extensions import active
from milliner.dialects.kit import OPS, view
from milliner.dialects.navigate import body, operations
from milliner.lowering.kernels.anchor import Anchor, Vectors
from milliner.lowering.kernels.attention import attention
from milliner.lowering.kernels.convolution import convolution, pool
from milliner.lowering.kernels.forest import forest
from milliner.lowering.kernels.matmul import block_matmul, matmul
from milliner.lowering.kernels.pointwise import append, concat, extend, pad
from milliner.lowering.kernels.reductions import layer_norm, reduction, rms_norm, softmax
from milliner.lowering.kernels.scatter import scatter
from milliner.lowering.kernels.sequential import accumulate, suppress
from milliner.lowering.kernels.top_k import top_k
from milliner.lowering.kernels.user_kernels import users_nest
from milliner.lowering.kernels.winograd import winograd

ANCHORS = (
    *(
        matmul,
        block_matmul,
        attention,
        convolution,
        winograd,
        pool,
        reduction,
        softmax,
        layer_norm,
        rms_norm,
    ),
    *(concat, extend, append, pad, scatter, top_k, accumulate, suppress, forest, users_nest),
)


def kind_of(op: ops.TensorOp | None) -> Anchor | None:
    if op is None:
        return None
    return next((kind for kind in active(Anchor) if kind.takes(op)), None) or _built_in(op.NAME)


@cache
def _built_in(name: str) -> Anchor | None:
    return next((kind for kind in ANCHORS if issubclass(OPS[name], kind.roots)), None)


def vectors_of(op: ops.TensorOp | None) -> Vectors:
    return kind.vectors if (kind := kind_of(op)) else Vectors.ANYWHERE


def anchor_of(group: ir.Operation) -> ops.TensorOp | None:
    members = map(view, operations(body(group)))
    return next((op for op in members if isinstance(op, ops.TensorOp) and kind_of(op)), None)
