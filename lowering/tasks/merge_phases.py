"""Runs the kernels of a phase as one parallel loop, so that a single barrier ends them all."""

from collections.abc import Sequence
from itertools import groupby

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.navigate import body, functions_in, operations, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.nest.control import ForLoop, emit_condition, emit_loop, is_pure
from milliner.dialects.nest.index import Index
from milliner.lowering.passes import module_pass
from milliner.lowering.tasks.calls import KernelCall, kernel_calls


@module_pass("nest-merge-phases")
def merge_phases(module: ir.Operation) -> None:
    """Share among the threads the tasks of all the kernels in a phase."""
    symbols = ir.SymbolTable(module)
    for function in functions_in(module):
        for phase, members in groupby(kernel_calls(function), lambda call: call.phase):
            calls = list(members)
            kernels = [
                symbols[call.operation.attributes["callee"].value].operation for call in calls
            ]
            if phase is not None and len(calls) > 1 and any(map(_task_loop, kernels)):
                _merge(calls, kernels, symbols)


def _merge(
    calls: Sequence[KernelCall], kernels: Sequence[ir.Operation], symbols: ir.SymbolTable
) -> None:
    loops = [_task_loop(kernel) for kernel in kernels]
    counts = [loop.trips() or 0 if loop else 1 for loop in loops]
    sharing = {marks.PARALLEL: marks.Sharing(dynamic=True), marks.INDEPENDENT: ir.UnitAttr.get()}
    last = calls[-1].operation
    with (
        ir.InsertionPoint(last),
        last.location,
        emit_loop([Index(0)], [Index(sum(counts))], **sharing) as task,
    ):
        for call, kernel, loop, count in zip(calls, kernels, loops, counts, strict=True):
            operands = list(call.operation.operands)
            with emit.when(emit_condition([task, count - 1 - task])):
                if loop:
                    emit.call(_one_task(kernel, loop, symbols), [task.emit(), *operands])
                else:
                    emit.call(symbol_name(kernel), operands)
            task -= count
    for call in calls:
        call.operation.erase()


def _task_loop(kernel: ir.Operation) -> ForLoop | None:
    """The parallel loop that is all of a kernel's work."""
    work = [child for child in operations(body(kernel))[:-1] if not is_pure(child)]
    if len(work) != 1 or marks.PARALLEL not in work[0].attributes:
        return None
    loop = ForLoop.of(work[0])
    return loop if loop.trips() and loop.lower == [Index(0)] else None


def _one_task(kernel: ir.Operation, loop: ForLoop, symbols: ir.SymbolTable) -> str:
    """The name of a function that runs one iteration of a kernel's loop."""
    name = f"{symbol_name(kernel)}_task"
    if name not in symbols:
        arguments = list(body(kernel).arguments)
        with ir.InsertionPoint(kernel):
            task = emit.function(
                name, [loop.counter.type, *(a.type for a in arguments)], public=False
            )
        symbols.insert(task)
        values = dict(zip([loop.counter, *arguments], body(task).arguments, strict=True))
        with ir.InsertionPoint(body(task)):
            for child in filter(is_pure, operations(body(kernel))):
                emit.clone(child, values)
            emit.clone_body(loop.body, values)
            emit.operation("func.return")
    return name
