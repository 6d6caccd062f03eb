"""The runtime ends a call's work on its state, by whether the call has succeeded."""

from milliner.dialects import emit
from milliner.dialects.nest import ops
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.llvm import abi


@rule(ops.Commit)
def commit_part(op: ops.Commit) -> Replacement:
    """A next value is copied in if all is well."""
    with emit.when(ops.IsWell().value):
        rows = Number(op.rows, ScalarType.index).cast(ScalarType.int64).value
        operands = [*abi.span_of(op.part), *abi.span_of(op.buffer), rows]
        abi.Symbols(op.operation).call_runtime("copy_rows", operands)
    return []


@rule(ops.Restore)
def restore_part(op: ops.Restore) -> Replacement:
    """The rows that a scatter replaced are put back unless all is well."""
    with emit.when(abi.compare("eq", ops.IsWell().value, abi.constant(0, 1))):
        operands = [x for each in (op.part, op.old, op.indices) for x in abi.span_of(each)]
        abi.Symbols(op.operation).call_runtime("restore_rows", operands)
    return []


rule_pass(
    "llvm-commit-state",
    "Copy into a state what was not written in place, or undo what was.",
    commit_part,
    restore_part,
)
