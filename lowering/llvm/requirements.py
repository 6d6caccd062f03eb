"""A failed requirement is recorded in the status of the call from C."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError
from milliner.dialects.nest import ops
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.llvm import abi

_MONOTONIC = 2  # LLVM's weakest ordering under which threads may store at once.


@rule(ops.Require)
def record_failure(op: ops.Require) -> Replacement:
    """A condition that fails stores its status."""
    status = _status_at(op.operation)
    with emit.when(abi.compare("eq", op.condition, abi.constant(0, 1))):
        code = abi.constant(op.status, 32)
        emit.operation("llvm.store", [code, status], ordering=_MONOTONIC, alignment=4)
    return []


@rule(ops.IsWell)
def read_status(op: ops.IsWell) -> Replacement:
    """All is well while the status is still OK."""
    return abi.is_ok(_status_at(op.operation))


def _status_at(operation: ir.Operation) -> ir.Value:
    if (status := abi.status_pointer(operation)) is None:
        raise InputError("has no status to write to: run llvm-add-entries first")
    return status


rule_pass(
    "llvm-record-failures",
    "Record each failed `nest.require`.",
    record_failure,
    read_status,
    once=True,
)
