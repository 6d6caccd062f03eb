"""Groups a graph's kernel calls into phases, within which no call needs another."""

from mlir import ir

from milliner.dialects.attributes import encode
from milliner.dialects.navigate import functions_in
from milliner.dialects.nest import marks
from milliner.lowering.passes import module_pass
from milliner.lowering.tasks.calls import kernel_calls

_MAX_CALLS = 8  # All the buffers of a phase are alive together.


@module_pass("nest-group-phases")
def group_phases(module: ir.Operation) -> None:
    """Number the kernel calls by phase: a run of neighbours that may work side by side."""
    for function in functions_in(module):
        calls = kernel_calls(function)
        if any(call.phase is not None for call in calls):
            continue
        phase, members = 0, 0
        read: set[ir.Value] = set()
        written: set[ir.Value] = set()
        for call in calls:
            if members == _MAX_CALLS or call.reads & written or call.writes & (read | written):
                phase, members, read, written = phase + 1, 0, set(), set()
            members, read, written = members + 1, read | call.reads, written | call.writes
            call.operation.attributes[marks.PHASE] = encode(phase)
