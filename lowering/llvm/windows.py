"""A window on a buffer is an address further on."""

from milliner.dialects.nest import ops
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.llvm import abi


@rule(ops.Window)
def shift_address(op: ops.Window) -> Replacement:
    """MLIR's own views would put the offset in the type, and so in each kernel that reads one."""
    shift = abi.constant(op.start * abi.element_bytes(op.type))
    return abi.memref_at(abi.shifted(abi.address_of_buffer(op.buffer), shift), op.type)


rule_pass("llvm-open-windows", "Compute the address of each window.", shift_address, once=True)
