"""TOSA's broadcasts at open sizes, which upstream writes as branches."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index, applied
from milliner.dialects.es.conditions import equality
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.navigate import body, defined_within, defining_op
from milliner.dialects.size import Dim
from milliner.lowering.upstream.tensors.conversion import Source, conversion
from milliner.lowering.upstream.tensors.sizes import condition_in


@conversion("scf.if")
def branch_to_broadcast(op: Source) -> Tensor | None:
    """To repeat an axis if its length is 1, and else to leave it, is to broadcast."""
    branch = op.operation
    if len(branch.results) != 1:
        return None
    repeated, kept = (body(branch, n).operations[-1].operands[0] for n in range(2))
    copy = defining_op(repeated, "linalg.generic")
    if copy is None or defined_within(kept, branch) or (axis := _repeated_axis(copy, kept)) is None:
        return None
    x, output = op[kept], copy.operands[1]
    test, is_one = condition_in(op[0]), equality(x.shape[axis], 1)
    if test is None or not (test == is_one or _are_decided_alike(op, test, is_one)):
        return None
    if (empty := defining_op(output, "tensor.empty")) is None:
        return op.expanded(x, op[output].shape)
    sizes = iter(empty.operands)
    shape = [_size(op, next(sizes)) if n == emit.DYNAMIC else n for n in repeated.type.shape]
    return op.expanded(x, shape)


def _repeated_axis(copy: ir.Operation, source: ir.Value) -> int | None:
    """The axis of `source` whose first element a generic repeats, if it does no more."""
    block, loops = body(copy), [Index.variable(n) for n in range(source.type.rank)]
    is_copy = len(block.operations) == 1 and list(block.operations[0].operands) == [
        block.arguments[0]
    ]
    if len(copy.operands) != 2 or copy.operands[0] != source or not is_copy:
        return None
    read, written = (applied(each, loops) for each in copy.attributes["indexing_maps"])
    ways = (
        [Index() if n == axis else x for n, x in enumerate(loops)] for axis in range(len(loops))
    )
    return next((axis for axis, way in enumerate(ways) if read == way and written == loops), None)


def _are_decided_alike(op: Source, *conditions: Dim) -> bool:
    return all(map(op.knowledge.refutes, conditions)) or all(map(op.knowledge.holds, conditions))


def _size(op: Source, value: ir.Value) -> Dim:
    if (dim := defining_op(value, "tensor.dim")) is None:
        return op.size(value)
    return op[dim.operands[0]].shape[op.size(dim.operands[1])]
