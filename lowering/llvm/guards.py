"""Skipping the rest of a block, which is how a function stops early."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import operations
from milliner.lowering.llvm import abi


def guard_rest(last: ir.Operation, condition: ir.Value) -> ir.Operation:
    """Run what follows `last` only if `condition` holds, and yield zeros if not.

    Returns the terminator, which stays outside.
    """
    siblings = operations(last.block)
    *rest, terminator = siblings[siblings.index(last) + 1 :]
    yielded = list(terminator.operands)
    with ir.InsertionPoint(terminator):
        branch = emit.operation("scf.if", [condition], [value.type for value in yielded], 2)
    with ir.InsertionPoint(branch.regions[0].blocks.append()):
        end = emit.operation("scf.yield", yielded)
    for operation in rest:
        operation.move_before(end)
    with ir.InsertionPoint(branch.regions[1].blocks.append()):
        zeros = [emit.value("llvm.mlir.zero", abi.llvm_type(value.type)) for value in yielded]
        emit.operation(
            "scf.yield", [abi.cast(z, v.type) for z, v in zip(zeros, yielded, strict=True)]
        )
    for position, result in enumerate(branch.results):
        terminator.operands[position] = result
    return terminator
