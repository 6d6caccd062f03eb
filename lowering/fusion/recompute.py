"""The cost rule: whether to store a tensor once, or compute it again wherever it is read."""

from collections.abc import Container, Sequence

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, tensor_op
from milliner.lowering.framework.scope import is_private
from milliner.lowering.kernels.addressing import typical_size

# Costs are in bytes moved through the cache. A plain vector op costs about one for each element.
_CALL = 256
_DEAR = 20
_PLAIN = (
    *(ops.Add, ops.Sub, ops.Mul, ops.Max, ops.Min, ops.Neg, ops.Abs, ops.Relu, ops.Cast),
    *(ops.And, ops.Or, ops.Xor, ops.Not, ops.Comparison, ops.Where),
)
_LIBRARY = ops.Pow, ops.Rem, ops.Log, ops.Sin, ops.Cos
_MAX_OPS = 8


def worth_recomputing(
    op: ops.TensorOp, repeats: Sequence[float], placed: Container[ir.Operation]
) -> list[ops.TensorOp]:
    """`op` and the ops that only it needs, if its readers had better compute them. Else none.

    Each reader would compute each element so many `repeats`. Ops in `placed` have their kernel.
    """
    # A reader could fuse such a product into its sum, and see another value than the next does.
    if not isinstance(op, ops.Elementwise) or (dtype_of(op.y).is_float and _ends_in_product(op)):
        return []
    cone: list[ops.TensorOp] = [op]
    loaded = set()
    for member in cone:
        for value in dict.fromkeys(member.inputs()):
            source = tensor_op(value) if is_private(value) else None
            if isinstance(source, ops.Elementwise) and source.operation not in placed:
                cone.append(source)
            else:
                loaded.add(value)
        if len(cone) > _MAX_OPS or isinstance(member, _LIBRARY):
            return []
    work = sum(typical_size(each.y) * (1 if isinstance(each, _PLAIN) else _DEAR) for each in cone)
    once = work + sum(map(_bytes, loaded))
    stored = _CALL + once + _bytes(op.y) * (1 + sum(min(times, 1) for times in repeats))
    return cone if once * sum(repeats) <= stored else []


def _ends_in_product(op: ops.TensorOp | None) -> bool:
    for _ in range(_MAX_OPS):
        if not isinstance(op, ops.Neg | ops.Cast | ops.View):
            return isinstance(op, ops.Mul | ops.Gelu | ops.Exp | ops.Erf)
        op = tensor_op(op.data()[0])
    return True


def _bytes(value: ir.Value) -> int:
    return typical_size(value) * dtype_of(value).bytes
