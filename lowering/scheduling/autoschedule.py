"""Replaces each `nest.auto` with a schedule, chosen from what its nests do and not by measuring."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from mlir import ir

from milliner.dialects.attributes import lookup
from milliner.dialects.navigate import find_all, functions_in, producer, users
from milliner.dialects.nest import marks, ops
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.scheduling.choices import Choices, Knob
from milliner.lowering.scheduling.model.access_model import Logic
from milliner.lowering.scheduling.model.tile_candidates import Roles, roles_for
from milliner.lowering.scheduling.steps import Setting
from milliner.lowering.scheduling.strategies.fused_products import between_sweeps, row_by_row
from milliner.lowering.scheduling.strategies.gemm_packing import by_blocks
from milliner.lowering.scheduling.strategies.gemm_prepacked import by_panels
from milliner.lowering.scheduling.strategies.line_by_line import by_lines
from milliner.lowering.scheduling.strategies.sliding_window import in_memory_order
from milliner.lowering.scheduling.strategies.sweep import sweep, sweep_cycles
from milliner.lowering.scheduling.tiling import Tiling

_RIVALS = 3  # So many of the best ways are worth a tuner's time, if they come close.


@dataclass
class Group:
    """A `nest.auto`, read."""

    parts: list[Logic | Group]
    shared: int

    @staticmethod
    def of(auto: ops.Auto) -> Group:
        def read(space: ir.Value) -> Logic | Group:
            if nest := producer(space, ops.Nest):
                return Logic(nest, auto.shared, machine_of(auto.operation))
            inner = producer(space, ops.Auto)
            assert inner
            return Group.of(inner)

        return Group([*map(read, auto.spaces)], auto.shared)

    @property
    def steps(self) -> list[Logic]:
        """Its nests, or none if it holds other groups."""
        found = [part for part in self.parts if isinstance(part, Logic)]
        return found if len(found) == len(self.parts) else []

    def as_product(self, row: int) -> Roles | None:
        """Its nests as a product over the loop `row` and the next."""
        found = roles_for(self.steps, self.shared) if len(self.steps) > 1 else ()
        wanted = (each for each in found if (each.row, each.column) == (row, row + 1))
        return next((each for each in wanted if each.is_product and not each.along_sum), None)


@module_pass("nest-autoschedule")
def autoschedule(module: ir.Operation) -> None:
    """Choose the order, tiles, caches, vectors and threads of the nests that ask for it."""
    for function in functions_in(module):
        schedule_function(function, lookup(function, marks.CHOSEN, Mapping[str, int]) or {})


def schedule_function(function: ir.Operation, chosen: Mapping[str, int]) -> dict[str, Knob]:
    """Schedule with some decisions already made, and say which there were to make."""
    autos, choices = find_all(function, ops.Auto), Choices(chosen)
    for number, auto in enumerate(each for each in autos if not users(each.space)):
        choices.prefix = f"{number}." if number else ""
        with ir.InsertionPoint(auto.operation), auto.operation.location:
            is_awake = marks.REPEATED in function.attributes
            _schedule(
                Group.of(auto), Setting(machine_of(function), choices, auto.threads, is_awake)
            )
    for auto in reversed(autos):
        auto.operation.erase()
    return choices.knobs


def _schedule(group: Group, setting: Setting) -> None:
    if group.steps:
        _schedule_steps(group.steps, group.shared, setting)
    elif sandwich := _between_sweeps(group):
        between_sweeps(*sandwich, setting)
    elif stages := _stages(group):
        row_by_row(stages, group.shared, setting)
    else:  # To leave the parts apart is always right.
        for part in group.parts:
            _schedule(part if isinstance(part, Group) else Group([part], group.shared), setting)


def _between_sweeps(group: Group) -> tuple[Logic, Roles, Logic] | None:
    """The parts, if a sweep shares the rows of a product, and a later one its columns too."""
    match group:
        case Group([Logic() as before, Group([Group() as middle, Logic() as after], 2)], 1):
            is_flat = all(len(x.extents) == len(x.freedom.free) == 2 for x in (before, after))
            if is_flat and (roles := middle.as_product(0)):
                return before, roles, after
    return None


def _stages(group: Group) -> list[Logic | Roles]:
    """The parts, if each is a nest, or a product whose rows are the last loop shared."""
    stages = [
        part if isinstance(part, Logic) else part.as_product(group.shared - 1)
        for part in group.parts
        if isinstance(part, Logic) or part.shared == group.shared + 1
    ]
    found = [each for each in stages if each]
    return found if len(found) == len(group.parts) else []


def _schedule_steps(steps: Sequence[Logic], shared: int, setting: Setting) -> None:
    ways: list[tuple[float, Callable[[], None]]] = [
        (roles.cycles, partial(_tile, roles, setting)) for roles in roles_for(steps, shared)
    ]
    if len(steps) == 1:
        ways.append((sweep_cycles(steps[0]), partial(sweep, steps[0], setting)))
    if not ways:
        by_lines(steps, shared, setting)
        return
    ways.sort(key=lambda way: way[0])
    close = sum(cycles <= 2 * ways[0][0] for cycles, _ in ways[:_RIVALS])
    ways[setting.choices.one_of("strategy", 0, range(close))][1]()


def _tile(roles: Roles, setting: Setting) -> None:
    tiling = Tiling.choose(roles, setting.choices)
    if not roles.is_product:
        in_memory_order(tiling, setting)
    elif len(roles.steps) > 1 or roles.along_sum:
        by_panels(tiling, setting)
    else:
        by_blocks(tiling, setting)
