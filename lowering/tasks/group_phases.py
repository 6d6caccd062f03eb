"""Groups a graph's kernel calls into phases, with a barrier between one phase and the next.

Within a phase no call needs another, except along a chain of small kernels: that is one task.
"""

from collections.abc import Callable, Iterator
from functools import cache

from mlir import ir

from milliner.dialects.attributes import encode
from milliner.dialects.navigate import blocks, functions_in, operations
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import VIEWS
from milliner.dialects.nest.scf import is_pure
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.tasks.kernel_calls import KernelCall, is_threaded, kernel_calls

# All the buffers of a phase are alive together.
_MAX_TASKS = 8
_MAX_CHAINED = 32
_MAX_CHAINED_BYTES = 2**19
_DECLARATIONS = (ops.Constant.NAME, ops.OpenSize.NAME, ops.Temp.NAME, *VIEWS)

_Task = list[KernelCall]


@module_pass("nest-group-phases")
def group_phases(module: ir.Operation) -> None:
    """Number the kernel calls by phase: a run of neighbours that may work side by side."""
    symbols = ir.SymbolTable(module)
    threaded = cache(lambda name: is_threaded(symbols[name].operation))
    for function in functions_in(module):
        calls = kernel_calls(function)
        if not calls or any(call.phase is not None for call in calls):
            continue
        phases = _phases(function, lambda call: bool(call.work) and not threaded(call.callee))
        for phase, tasks in enumerate(filter(None, phases)):
            for number, task in enumerate(tasks):
                for call in task:
                    call.operation.attributes[marks.PHASE] = encode(phase)
                    if len(task) > 1:
                        call.operation.attributes[marks.CHAIN] = encode(number)


def _phases(
    function: ir.Operation, is_small: Callable[[KernelCall], bool]
) -> Iterator[list[_Task]]:
    tasks: list[_Task] = []
    for operation in (each for block in blocks(function) for each in operations(block)):
        if (call := KernelCall.of(operation)) is None:
            if not is_pure(operation) and operation.name not in _DECLARATIONS:
                yield tasks  # No call may move across a branch, a loop or a copy.
                tasks = []
            continue
        free = [task for task in tasks if not any(map(call.needs, task))]
        chain = [*(each for task in tasks if any(map(call.needs, task)) for each in task), call]
        if len(free) == _MAX_TASKS or (len(chain) > 1 and not _may_chain(chain, is_small)):
            yield tasks
            free, chain = [], [call]
        tasks = [*free, chain]
    yield tasks


def _may_chain(calls: _Task, is_small: Callable[[KernelCall], bool]) -> bool:
    traffic = sum(work.bytes for call in calls if (work := call.work))
    return (
        len(calls) <= _MAX_CHAINED and traffic <= _MAX_CHAINED_BYTES and all(map(is_small, calls))
    )
