"""A failed requirement is recorded in the status of the call from C."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError
from milliner.dialects.navigate import find_all
from milliner.dialects.nest import ops
from milliner.dialects.program import blaming
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi

_MONOTONIC = 2  # LLVM's weakest ordering under which threads may store at once.


@module_pass("llvm-record-failures")
def record_failures(module: ir.Operation) -> None:
    """Store the status of each `nest.require` whose condition fails."""
    for op in find_all(module, ops.Require):
        with ir.InsertionPoint(op.operation), op.operation.location, blaming(op.operation):
            if (status := abi.status_pointer(op.operation)) is None:
                raise InputError("has no status to write to: run llvm-add-entries first")
            with emit.when(abi.compare("eq", op.condition, abi.constant(0, 1))):
                code = abi.constant(op.status, 32)
                emit.operation("llvm.store", [code, status], ordering=_MONOTONIC, alignment=4)
        op.operation.erase()
