"""A product as blocks that are packed into caches on the way, and summed a chunk at a time.

This is Goto's scheme, which BLIS also uses. A block of the right operand stays in the second
cache while rows of tiles pass over it, each with its few rows of the left operand in the first.
"""

import math
from dataclasses import dataclass

from milliner.dialects.machine import CACHE_LINE
from milliner.dialects.nest import ops
from milliner.lowering.scheduling.model.access_model import Stream
from milliner.lowering.scheduling.model.tile_candidates import FEW_ROWS, TileAxes
from milliner.lowering.scheduling.steps import Setting, order, present, split
from milliner.lowering.scheduling.strategy import Group, Strategy
from milliner.lowering.scheduling.tiling import Tiling

_SIDE_BY_SIDE = 8  # Rows of an unpacked operand. A set of the first cache holds no more lines.
_OPEN_BLOCK = 128  # The rows of a task, where a call may have far fewer than are planned for.
_WORTH_MOVING = 48  # Uses of an element of the left operand, whose rows need no transposing.


def _applies(group: Group) -> list[TileAxes]:
    return [x for x in group.candidates if x.is_product and len(x.steps) == 1 and not x.along_sum]


def _emit(axes: TileAxes, setting: Setting) -> None:
    tiling, main = Tiling.choose(axes, setting.choices), axes.main
    # A batch loop that leaves one operand where it is gives the other more rows, or more columns.
    more_rows = [loop for loop in axes.batch if not _moves(axes.right, loop)]
    more_columns = [n for n in axes.batch if n not in more_rows and not _moves(axes.left, n)]
    batch = [loop for loop in axes.batch if loop not in more_rows + more_columns]
    blocks = _Blocks(tiling, setting, *map(main.size, (batch, more_rows, more_columns)))
    left, right = blocks.left_to_pack(), blocks.right_to_pack()
    chunk, group = blocks.right_block(is_packed=bool(right))
    block, sheet = blocks.task(chunk, is_packed=bool(left))

    cut = tiling.cut(main, [block], [sheet, min(group, sheet)])
    loops = dict(zip(axes.batch, cut.batch, strict=True))
    chunks, cut.depth[0] = present(*split(cut.depth[0], chunk))
    tasks = present(*(loops[n] for n in batch), cut.rows[0], cut.columns[0])
    groups = present(*(loops[n] for n in more_columns), cut.columns[1])
    tiles = present(*(loops[n] for n in more_rows), cut.rows[1], cut.columns[2])
    order(main, *tasks, chunks, *groups, *tiles, *cut.depth, *cut.point)
    setting.share(tasks, tiling.cycles)
    for streams, loop in (left, groups[0]), (right, tiles[0]), (axes.held, cut.depth[0]):
        for each in streams:
            types = axes.widening(each)
            is_widened = types and setting.choices.flag("widen_packed", True)
            own, wide = types if types and is_widened else (None, None)
            ops.Cache(each.buffer, loop, source=own, element=wide)
    for each in axes.left:  # A tile's rows are widened once, and not by every step that reads them.
        types = axes.widening(each) if each not in left and axes.can_pack(each) else None
        if types and setting.choices.flag("widen_rows", True):
            in_rows = list(range(len(each.subscripts)))
            ops.Cache(each.buffer, tiles[-1], axes=in_rows, source=types[0], element=types[1])


def _moves(streams: list[Stream], loop: int) -> bool:
    return any(loop in each.loops for each in streams)


@dataclass
class _Blocks:
    """Sizes the blocks. The counts are the iterations of each kind of batch loop."""

    tiling: Tiling
    setting: Setting
    batch: int
    more_rows: int
    more_columns: int

    def __post_init__(self) -> None:
        self.axes, self.tile = self.tiling.axes, self.tiling.tile
        self.product, self.choices = self.axes.product, self.setting.choices
        machine, size = self.setting.machine, self.axes.dtype.bytes
        self.first_cache, self.second_cache = machine.l1_bytes // size, machine.l2_bytes // size
        self.has_few_rows = self.more_rows * self.product.rows <= FEW_ROWS
        self.right = list(filter(self.axes.can_pack, self.axes.right))
        columns, depth = self.product.columns, self.product.depth
        self.is_far = depth * columns > self.first_cache and columns > self.tile.columns

    def right_to_pack(self) -> list[Stream]:
        pays = bool(self.axes.to_transpose) or (self.is_far and not self.has_few_rows)
        return self.right if self.right and self.choices.flag("pack_right", pays) else []

    def left_to_pack(self) -> list[Stream]:
        axes, product = self.axes, self.product
        left = list(filter(axes.can_pack, axes.left)) if self.more_rows == 1 else []
        elements = product.rows * product.depth
        if axes.dot:
            pays = not all(each.runs_along(axes.summed[-1]) for each in left)
        elif any(each.stride(axes.summed[-1]) * each.dtype.bytes >= CACHE_LINE for each in left):
            pays = elements > self.first_cache // 2
        else:
            uses = self.more_columns * product.columns / self.tile.columns
            pays = elements > self.second_cache and uses >= _WORTH_MOVING
        return left if left and self.choices.flag("pack_left", pays) else []

    def right_block(self, *, is_packed: bool) -> tuple[int, int]:
        """The steps of the first summed loop in a chunk, and the columns in a group."""
        product, tile, steps = self.product, self.tile, self.tiling.steps[0]
        is_streamed = bool(self.right) and self.is_far and not is_packed
        room = (self.first_cache if self.has_few_rows else self.second_cache) // 2
        # A tile's rows of the left operand take well under half of the first cache.
        terms = _SIDE_BY_SIDE if is_streamed else min(self.first_cache // 16, room // tile.columns)
        chunk = self.choices.size("chunk", terms * steps / product.depth, steps)
        most = product.columns if is_streamed else room / self._terms(chunk)
        return chunk, self.choices.size("block_columns", most, product.columns, tile.columns)

    def task(self, chunk: int, *, is_packed: bool) -> tuple[int, int]:
        """The rows and columns of a task. Each packs for itself, so there are few."""
        rows, columns, parts = self.product.rows, self.product.columns, 1
        if self.setting.is_worth_threads(self.tiling.cycles):
            threads = self.setting.threads or self.setting.tasks
            parts = 1 if self.batch >= 4 * threads else threads // math.gcd(self.batch, threads)
        divisors = (count for count in range(1, parts + 1) if parts % count == 0)
        down = min(divisors, key=lambda count: count * columns + parts // count * rows)
        most = min(rows / down + self.tile.rows, rows)
        if parts > 1 and not self.axes.main.extent(self.axes.row).is_constant:
            most = min(most, _OPEN_BLOCK)
        if is_packed:
            most = min(most, 4 * self.second_cache / self._terms(chunk))
        block = self.choices.size("block_rows", most, rows, self.tile.rows)
        return block, math.ceil(columns * down / parts / self.tile.columns) * self.tile.columns

    def _terms(self, chunk: int) -> float:
        return chunk * self.product.depth / self.tiling.steps[0]


GEMM_PACKING = Strategy("gemm-packing", _applies, TileAxes.cycles, _emit)
