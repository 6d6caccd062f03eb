"""The state behind a graph's random numbers comes from the runtime."""

from milliner.dialects.nest import ops
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.llvm import abi

READER = "next_random_state"


@rule(ops.NextRandomState)
def call_for_state(op: ops.NextRandomState) -> Replacement:
    """The runtime fills the buffer, and counts the call."""
    abi.Symbols(op.operation).call_runtime(READER, [abi.address_of_buffer(op.buffer)])
    return []


rule_pass("llvm-read-random-state", "Ask the runtime for the seed.", call_for_state, once=True)
