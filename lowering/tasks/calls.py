"""The kernel calls of a graph, and the buffers that each reads and writes."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir

from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import blocks, operations
from milliner.dialects.nest import marks
from milliner.dialects.nest.accesses import root_of


@dataclass
class KernelCall:
    operation: ir.Operation
    reads: set[ir.Value]
    writes: set[ir.Value]

    @staticmethod
    def of(operation: ir.Operation) -> KernelCall | None:
        outputs = lookup(operation, marks.OUTPUTS, int) if operation.name == "func.call" else None
        if outputs is None:
            return None
        roots = [root_of(operand) for operand in operation.operands]
        inputs = len(roots) - outputs
        return KernelCall(operation, set(roots[:inputs]), set(roots[inputs:]))

    @property
    def phase(self) -> int | None:
        phase: int | None = lookup(self.operation, marks.PHASE, int)
        return phase


def kernel_calls(function: ir.Operation) -> list[KernelCall]:
    children = (child for block in blocks(function) for child in operations(block))
    return [call for child in children if (call := KernelCall.of(child))]
