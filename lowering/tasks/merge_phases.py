"""Runs the kernels of a phase as one parallel loop, so that a single barrier ends them all."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import body, functions_in, operations, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.nest.scf import ForLoop, emit_condition, emit_loop, is_pure, sole_work
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.tasks.kernel_calls import KernelCall, is_threaded, kernel_calls


@module_pass("nest-merge-phases")
def merge_phases(module: ir.Operation) -> None:
    """Share among the threads the tasks of all the kernels in a phase."""
    symbols = ir.SymbolTable(module)
    loop_of = cache(lambda name: _task_loop(symbols[name].operation))
    # Such a kernel has several loops to share out, and would lose its threads as a single task.
    stays_apart = cache(lambda name: not loop_of(name) and is_threaded(symbols[name].operation))
    for function in functions_in(module):
        for phase, members in groupby(kernel_calls(function), lambda call: call.phase):
            calls = [call for call in members if not stays_apart(call.callee)]
            tasks = _tasks(calls)
            if phase is None or len(tasks) < 2:
                continue
            loops = [loop_of(task[0].callee) if len(task) == 1 else None for task in tasks]
            cycles = [sum(_cycles(symbols[call.callee]) for call in task) for task in tasks]
            if any(loops) or sum(cycles) - max(cycles) >= machine_of(function).costs.wake_pool:
                with ir.InsertionPoint(calls[-1].operation), calls[-1].operation.location:
                    _emit_tasks(tasks, loops, symbols)
                for call in calls:
                    call.operation.erase()


def _cycles(kernel: ir.Operation) -> float:
    return (lookup(kernel, marks.ESTIMATE, marks.Estimate) or marks.Estimate()).cycles


def _tasks(calls: Sequence[KernelCall]) -> list[list[KernelCall]]:
    chains: dict[int, list[KernelCall]] = {}
    for position, call in enumerate(calls):
        chains.setdefault(~position if call.chain is None else call.chain, []).append(call)
    return list(chains.values())


def _emit_tasks(
    tasks: Sequence[Sequence[KernelCall]], loops: Sequence[ForLoop | None], symbols: ir.SymbolTable
) -> None:
    counts = [loop.trips() or 0 if loop else 1 for loop in loops]
    sharing = {marks.PARALLEL: marks.Sharing(dynamic=True), marks.INDEPENDENT: ir.UnitAttr.get()}
    with emit_loop([Index(0)], [Index(sum(counts))], **sharing) as number:
        for calls, loop, count in zip(tasks, loops, counts, strict=True):
            with emit.when(emit_condition([number, count - 1 - number])):
                for call in calls:
                    operands = list(call.operation.operands)
                    if loop:
                        name = _one_task(symbols[call.callee].operation, loop, symbols)
                        emit.call(name, [number.emit(), *operands])
                    else:
                        emit.call(call.callee, operands)
            number -= count


def _task_loop(kernel: ir.Operation) -> ForLoop | None:
    """The parallel loop that is all of a kernel's work."""
    work = sole_work(body(kernel))
    if work is None or marks.PARALLEL not in work.attributes:
        return None
    loop = ForLoop.of(work)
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
