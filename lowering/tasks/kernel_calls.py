"""The kernel calls of a graph, and the buffers that each reads and writes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from mlir import ir

from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import blocks, callee_name, descendants, operations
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

    @cached_property
    def callee(self) -> str:
        return callee_name(self.operation)

    @property
    def phase(self) -> int | None:
        phase: int | None = lookup(self.operation, marks.PHASE, int)
        return phase

    @property
    def chain(self) -> int | None:
        chain: int | None = lookup(self.operation, marks.CHAIN, int)
        return chain

    @cached_property
    def work(self) -> marks.Work | None:
        work: marks.Work | None = lookup(self.operation, marks.WORK, marks.Work)
        return work

    def needs(self, earlier: KernelCall) -> bool:
        """Whether this call has to wait for an `earlier` one."""
        return bool(self.reads & earlier.writes or self.writes & (earlier.reads | earlier.writes))


def is_threaded(kernel: ir.Operation) -> bool:
    loops = descendants(kernel, "scf.for")
    return marks.THREADED in kernel.attributes or any(marks.PARALLEL in x.attributes for x in loops)


def kernel_calls(function: ir.Operation) -> list[KernelCall]:
    children = (child for block in blocks(function) for child in operations(block))
    return [call for child in children if (call := KernelCall.of(child))]
