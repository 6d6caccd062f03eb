"""An output whose size the data decides is copied into memory that the caller then owns."""

from milliner.dialects.interface import Status
from milliner.dialects.nest import ops
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.llvm import abi


@rule(ops.HandOver)
def allocate_output(op: ops.HandOver) -> Replacement:
    """The entry frees it again if the call fails."""
    operands = [abi.address_of_buffer(op.slot), *abi.span_of(op.buffer)]
    granted = abi.Symbols(op.operation).call_runtime("hand_over", operands, abi.integer(32)).result
    ops.Require(abi.compare("ne", granted, abi.constant(0, 32)), Status.OUT_OF_MEMORY)
    return []


rule_pass("llvm-hand-over", "Allocate the outputs whose sizes the data decides.", allocate_output)
