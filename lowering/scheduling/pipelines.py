"""Nests that run in turn: which are inlined, and which of the rest run together.

Each run of nests that this finds is a `Group`, and goes to the strategies like any other.
"""

from collections.abc import Collection, Iterator, Sequence

from mlir import ir

from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError
from milliner.dialects.navigate import defining_op, producer, users
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import Access
from milliner.dialects.nest.producers import Producer, along, outside_accesses
from milliner.lowering.scheduling.choices import Choices
from milliner.lowering.scheduling.model.access_model import LIGHT, NestModel
from milliner.lowering.scheduling.steps import Setting
from milliner.lowering.scheduling.strategies.fused_products import ROW_BY_ROW
from milliner.lowering.scheduling.strategies.overlapped_tiles import Overlap
from milliner.lowering.scheduling.strategies.sweep import SWEPT_ROWS
from milliner.lowering.scheduling.strategy import Group

_STORING = 3  # Instructions for each element of a temporary: its store, and its share of a loop.
_MOST_COPIES = 32  # Of a producer's logic, for a tuner to try.
_FEWEST_LINES = 8  # With fewer, the threads and lanes do better on each nest alone.


def partition(steps: Sequence[NestModel], setting: Setting) -> Iterator[Group | Overlap]:
    """From the last nest back. Schedule each before asking for the next."""
    prefix, numbers = setting.choices.prefix, {x.nest.space: n for n, x in enumerate(steps)}
    steps = _inline(list(steps), numbers, setting.choices)
    while steps:
        setting.choices.prefix = f"{prefix}nest{numbers[steps[-1].nest.space]}."
        count, run = _longest_run(steps, setting)
        yield run
        del steps[-count:]
    setting.choices.prefix = prefix


def _inline(
    steps: list[NestModel], numbers: dict[ir.Value, int], choices: Choices
) -> list[NestModel]:
    """One that is inlined may bring the loads that another needs, so this goes round again."""
    for step in reversed(steps[:-1]):
        try:
            source = Producer.of(step.nest)
        except InputError:
            continue
        if not source.later or not source.is_formula:
            continue
        later = steps[steps.index(step) + 1 :]
        readers = [x for x in later if any(s.buffer in source.buffers for s in x.reads)]
        gain, copies = _gain_from_inlining(source, step, readers)
        name = f"nest{numbers[step.nest.space]}.inline"
        if copies <= _MOST_COPIES and choices.flag(name, gain >= 0):
            source.inline()
            ops.Inline(step.nest.space)
            kept = (each for each in steps if each is not step)
            again = [NestModel(x.nest, 0, x.machine) if x in readers else x for x in kept]
            return _inline(again, numbers, choices)
    return steps


def _gain_from_inlining(
    source: Producer, step: NestModel, readers: Sequence[NestModel]
) -> tuple[float, float]:
    """The instructions that it saves for each element, and how often each is then computed."""
    work = step.instructions
    stored, inlined, copies = work + len(step.reads) + _STORING * len(step.writes), 0.0, 0.0
    places = [source.along(loop) or {} for loop in range(len(step.loops))]
    for reader in readers:
        share = reader.size(range(len(reader.loops))) / step.size(range(len(step.loops)))
        reads = [each for each in reader.reads if each.buffer in source.buffers]
        points = {
            tuple(s.subscripts[x[s.buffer].axis] - x[s.buffer].offset for x in places)
            for s in reads
        }
        loads = {
            (each.buffer, *(at.substitute(dict(enumerate(point))) for at in each.subscripts))
            for point in points
            for each in step.reads
        }
        loads -= {(each.buffer, *each.subscripts) for each in reader.reads}
        stored += share * len(reads)
        cost = len(points) * (work - _joins_sums(source, step)) + len(loads)
        if _rows_share(step, reader, points):
            cost *= (len(points) + SWEPT_ROWS - 1) / SWEPT_ROWS / len(points)
        inlined += share * cost
        copies += share * len(points)
    return stored - inlined, copies


def _rows_share(step: NestModel, reader: NestModel, points: Collection[tuple[Index, ...]]) -> bool:
    """Whether the two would be one light sweep, whose rows go together and share the copies."""
    is_down = len(points) > 1 and len({point[-1] for point in points}) == 1
    is_light = (
        step.instructions * len(points) + reader.instructions <= LIGHT and not reader.freedom.bound
    )
    ends = [*step.reads, *reader.writes]
    return is_down and is_light and not any(producer(each.buffer, ops.Temp) for each in ends)


def _joins_sums(source: Producer, step: NestModel) -> int:
    """How many of its values are products that their readers would fuse into sums."""
    stores = (each.operation for each in source.own if each.writes)
    sums = (user.name for each in source.later for user in users(each.operation.result))
    are_added = step.machine.has_fma and {*sums} <= {"arith.addf", "arith.subf"}
    return are_added * sum(bool(defining_op(each.operands[0], "arith.mulf")) for each in stores)


def _longest_run(steps: Sequence[NestModel], setting: Setting) -> tuple[int, Group | Overlap]:
    """Of the last nests. Products keep their register tiles, so they join only by shared loops."""
    ways: list[tuple[int, Group | Overlap]] = []
    products = [n for n, step in enumerate(steps) if _is_product(step)]
    plain = steps[max(products, default=-1) + 1 :]
    if len(plain) > 1 and (overlap := Overlap.of(plain, setting)):
        ways.append((len(overlap.guests) + 1, overlap))
    for first in range(len(steps) - 1):
        if group := _sharing_loops(steps[first:], [n - first for n in products if n >= first]):
            ways.append((len(steps) - first, group))
            break
    ways.sort(key=lambda way: -way[0])
    ways.append((1, Group([steps[-1]], 0)))
    return ways[setting.choices.one_of("grouping", 0, range(len(ways)))]


def _is_product(step: NestModel) -> bool:
    candidates = Group([step], 0).candidates
    return any(each.is_product and each.left and each.right for each in candidates)


def _sharing_loops(steps: Sequence[NestModel], products: Sequence[int]) -> Group | None:
    """The nests as a graph's kernel would state them, if they have leading loops in common."""
    shared, machine = _shared_loops(steps), steps[0].machine
    if steps[0].size(range(shared)) < _FEWEST_LINES:
        return None
    fused = [NestModel(step.nest, shared, machine) for step in steps]
    group = Group([*fused], shared)
    if any(len(s.subscripts) < 2 for x in group.candidates for s in x.right if not x.along_sum):
        return None  # That would be taken for packed weights.
    if not products or any(each.is_product for each in group.candidates):
        return group
    parts = [Group([steps[n]], shared + 1) if n in products else x for n, x in enumerate(fused)]
    group = Group([*parts], shared)
    for stages in ROW_BY_ROW.applies(group):
        axes = [each for each in stages if not isinstance(each, NestModel)]
        right = sum(x.product.depth * x.product.columns * x.dtype.bytes for x in axes)
        between = sum(x.product.rows * x.product.columns * x.dtype.bytes for x in axes[:1])
        if right <= max(machine.l2_bytes, between / 4):  # Each tile of rows reads all of those.
            return group
    return None


def _shared_loops(steps: Sequence[NestModel]) -> int:
    """How many leading loops are alike, and have iterations that pass nothing to each other."""
    found: dict[ir.Value, list[tuple[NestModel, list[Access]]]] = {}
    for step in steps:
        own = outside_accesses(step.nest)
        for buffer in dict.fromkeys(each.root for each in own):
            found.setdefault(buffer, []).append((step, [x for x in own if x.root == buffer]))
    written = [found[each.buffer] for step in steps for each in step.writes]

    def is_shared(loop: int) -> bool:
        extents = {Index.of(step.nest.extents[loop]) for step in steps}
        places = (
            {along(x, step.nest.body.arguments[loop]) for step, x in uses} for uses in written
        )
        return len(extents) == 1 and all(len(each) == 1 and None not in each for each in places)

    rank = min(len(step.loops) for step in steps)
    return next((loop for loop in range(rank) if not is_shared(loop)), rank)
