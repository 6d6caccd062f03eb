"""Runs the kernels of a phase as one parallel loop, so that a single barrier ends them all."""

from collections.abc import Sequence
from functools import cache
from itertools import compress, groupby

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.navigate import body, callee_name, descendants, functions_in, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.nest.scf import ForLoop, emit_condition, emit_loop, sole_work
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.tasks.kernel_calls import KernelCall, is_threaded, kernel_calls


@module_pass("nest-merge-phases")
def merge_phases(module: ir.Operation) -> None:
    """Share among the threads the tasks of all the kernels in a phase."""
    symbols = ir.SymbolTable(module)
    count_of = cache(lambda name: _task_count(symbols[name].operation))
    # Such a kernel has several loops to share out, and would lose its threads as a single task.
    stays_apart = cache(lambda name: not count_of(name) and is_threaded(symbols[name].operation))
    in_tasks = {name: None for name in _separate_kernels(module) if count_of(name)}
    for function in functions_in(module):
        for phase, members in groupby(kernel_calls(function), lambda call: call.phase):
            calls = [call for call in members if not stays_apart(call.callee)]
            tasks = _tasks(calls)
            if phase is None or len(tasks) < 2:
                continue
            counts = [count_of(task[0].callee) if len(task) == 1 else 0 for task in tasks]
            cycles = [sum(_cycles(symbols[call.callee]) for call in task) for task in tasks]
            if any(counts) or sum(cycles) - max(cycles) >= machine_of(function).costs.wake_pool:
                with ir.InsertionPoint(calls[-1].operation), calls[-1].operation.location:
                    _emit_tasks(tasks, counts)
                in_tasks |= {task[0].callee: None for task in compress(tasks, counts)}
                for call in calls:
                    call.operation.erase()
    arities = {name: _take_bounds(symbols[name].operation, count_of(name)) for name in in_tasks}
    for whole in descendants(module, "func.call") if in_tasks else ():
        if len(whole.operands) < arities.get(name := callee_name(whole), 0):
            _pass_bounds(whole, count_of(name))


def _separate_kernels(module: ir.Operation) -> list[str]:
    """Their callers cannot look into them, so each says whether it has threads."""
    kernels = [each for each in functions_in(module) if marks.SEPARATE in each.attributes]
    for kernel in filter(is_threaded, kernels):
        kernel.attributes[marks.THREADED] = ir.UnitAttr.get()
    return [*map(symbol_name, kernels)]


def _cycles(kernel: ir.Operation) -> float:
    return (lookup(kernel, marks.ESTIMATE, marks.Estimate) or marks.Estimate()).cycles


def _tasks(calls: Sequence[KernelCall]) -> list[list[KernelCall]]:
    chains: dict[int, list[KernelCall]] = {}
    for position, call in enumerate(calls):
        chains.setdefault(~position if call.chain is None else call.chain, []).append(call)
    return list(chains.values())


def _emit_tasks(tasks: Sequence[Sequence[KernelCall]], trips: Sequence[int]) -> None:
    counts = [each or 1 for each in trips]
    sharing = {marks.PARALLEL: marks.Sharing(dynamic=True), marks.INDEPENDENT: ir.UnitAttr.get()}
    with emit_loop([Index(0)], [Index(sum(counts))], **sharing) as number:
        for calls, is_loop, count in zip(tasks, trips, counts, strict=True):
            with emit.when(emit_condition([number, count - 1 - number])):
                for call in calls:
                    bounds = [number.emit(), (number + 1).emit()] if is_loop else []
                    emit.call(call.callee, [*call.operation.operands, *bounds])
            number -= count


def _task_count(kernel: ir.Operation) -> int:
    """The trips of the parallel loop that is all of a kernel's work, or 0."""
    if not len(kernel.regions[0].blocks):
        return lookup(kernel, marks.TASKS, int) or 0
    work = sole_work(body(kernel))
    if (
        work is None
        or marks.PARALLEL not in work.attributes
        or body(kernel).operations[-1].operands
    ):
        return 0
    loop = ForLoop.of(work)
    return loop.trips() or 0 if loop.lower == [Index(0)] else 0


def _take_bounds(kernel: ir.Operation, count: int) -> int:
    """Make the bounds of that loop the kernel's last two arguments. Returns how many it has."""
    signature, index = kernel.attributes["function_type"].value, ir.IndexType.get()
    longer = ir.FunctionType.get([*signature.inputs, index, index], signature.results)
    kernel.attributes["function_type"] = encode(longer)
    kernel.attributes[marks.TASKS] = encode(count)
    if len(kernel.regions[0].blocks) and (loop := sole_work(body(kernel))):
        for position in range(2):
            loop.operands[position] = body(kernel).add_argument(index, kernel.location)
    return len(longer.inputs)


def _pass_bounds(call: ir.Operation, count: int) -> None:
    with ir.InsertionPoint(call), call.location:
        bounds = map(emit.index_constant, (0, count))
        longer = emit.call(callee_name(call), [*call.operands, *bounds])
    for name in call.attributes:
        longer.attributes[name] = call.attributes[name]
    call.erase()
