"""Replaces each `nest.auto` with a schedule, chosen from what its nests do and not by measuring."""

from collections.abc import Iterator, Mapping
from operator import itemgetter

from mlir import ir

from milliner.dialects.analysis.size_arguments import TYPICAL
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.extensions import active
from milliner.dialects.kit import view
from milliner.dialects.navigate import find_all, functions_in, operations, users
from milliner.dialects.nest import marks, ops
from milliner.dialects.program import machine_of
from milliner.lowering.debug.clone import DebugMode
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.scheduling.choices import Choices, Knob
from milliner.lowering.scheduling.pipelines import partition
from milliner.lowering.scheduling.steps import Setting
from milliner.lowering.scheduling.strategies.fused_products import BETWEEN_SWEEPS, ROW_BY_ROW
from milliner.lowering.scheduling.strategies.gemm_packing import GEMM_PACKING
from milliner.lowering.scheduling.strategies.gemm_prepacked import GEMM_PREPACKED
from milliner.lowering.scheduling.strategies.line_by_line import LINE_BY_LINE
from milliner.lowering.scheduling.strategies.sliding_window import SLIDING_WINDOW
from milliner.lowering.scheduling.strategies.sweep import SWEEP
from milliner.lowering.scheduling.strategy import Group, Strategy

STRATEGIES = (
    *(GEMM_PACKING, GEMM_PREPACKED, SLIDING_WINDOW, SWEEP),
    *(LINE_BY_LINE, BETWEEN_SWEEPS, ROW_BY_ROW),
)
_RIVALS = 3  # So many of the best ways are worth a tuner's time, if they come close.


@module_pass("nest-autoschedule")
def autoschedule(module: ir.Operation) -> None:
    """Choose the order, tiles, caches, vectors and threads of the nests that ask for it."""
    # The built-in strategies move only loops that may move, and proving that again is slow.
    is_trusted = not active(Strategy) and not DebugMode.of(module)
    for function in functions_in(module):
        for schedule in find_all(function, ops.Schedule) if is_trusted else ():
            steps = (view(each) for each in operations(schedule.body))
            if {type(each) for each in steps if isinstance(each, ops.Step)} == {ops.Nest, ops.Auto}:
                schedule.operation.attributes[marks.KEEPS_ORDER] = ir.UnitAttr.get()
        schedule_function(function, lookup(function, marks.CHOSEN, Mapping[str, int]) or {})


def schedule_function(function: ir.Operation, chosen: Mapping[str, int]) -> dict[str, Knob]:
    """Schedule with some decisions already made, and say which there were to make."""
    autos, choices, used = find_all(function, ops.Auto), Choices(chosen), list[tuple[str, float]]()
    machine, is_pool_awake = machine_of(function), marks.REPEATED in function.attributes
    for number, auto in enumerate(each for each in autos if not users(each.space)):
        choices.prefix = f"{number}." if number else ""
        with ir.InsertionPoint(auto.operation), auto.operation.location:
            traits = (mark in function.attributes for mark in (TYPICAL, marks.STEPS))
            setting = Setting(machine, choices, auto.threads, is_pool_awake, *traits)
            used += _schedule(Group.of(auto), setting)
    for auto in reversed(autos):
        auto.operation.erase()
    if used:
        names, cycles = zip(*used, strict=True)
        function.attributes[marks.ESTIMATE] = encode(marks.Estimate(names, float(sum(cycles))))
    return choices.knobs


def _schedule(group: Group, setting: Setting) -> Iterator[tuple[str, float]]:
    """Yields the name and the cost of each strategy that it uses."""
    if len(group.steps) > 1 and not group.shared:
        for run in partition(group.steps, setting):
            if isinstance(run, Group):
                yield from _schedule(run, setting)
            else:
                run.emit(setting)
                yield "overlapped-tiles", run.cycles
        return
    table = (*active(Strategy), *STRATEGIES)
    ways = [(each.cost(match), each, match) for each in table for match in each.applies(group)]
    if not ways:  # To leave the parts apart is always right.
        yield "unfused", 0
        for part in group.parts:
            alone = part if isinstance(part, Group) else Group([part], group.shared)
            yield from _schedule(alone, setting)
        return
    ways.sort(key=itemgetter(0))
    close = sum(cycles <= 2 * ways[0][0] for cycles, _, _ in ways[:_RIVALS])
    cycles, strategy, match = ways[setting.choices.one_of("strategy", 0, range(close))]
    strategy.emit(match, setting)
    yield strategy.name, cycles
