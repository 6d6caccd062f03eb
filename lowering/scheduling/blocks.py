"""A product as blocks that are packed into caches on the way, and summed a chunk at a time.

A block of the right operand stays in the second cache while rows of tiles pass over it, each with
its few rows of the left operand in the first.
"""

import math

from mlir import ir

from milliner.dialects.nest import ops
from milliner.lowering.scheduling.logic import Stream
from milliner.lowering.scheduling.steps import Setting, order, present, split
from milliner.lowering.scheduling.tiles import CACHE_LINE
from milliner.lowering.scheduling.tiling import Roles, Tiling

_FORESEEN = 16  # Hardware follows about so many streams through memory.
_WORTH_PACKING = 4  # Uses of each element.


def by_blocks(tiling: Tiling, setting: Setting) -> None:
    roles, tile, main = tiling.roles, tiling.tile, tiling.roles.main
    product, machine, choices = roles.product, setting.machine, setting.choices
    size = roles.dtype.bytes
    # A batch loop that leaves one operand where it is gives the other more rows, or more columns.
    more_rows = [loop for loop in roles.batch if not _moves(roles.right, loop)]
    more_columns = [n for n in roles.batch if n not in more_rows and not _moves(roles.left, n)]
    batch = [loop for loop in roles.batch if loop not in more_rows + more_columns]
    tiles_down = main.size(more_rows) * math.ceil(product.rows / tile.rows)
    tiles_across = main.size(more_columns) * math.ceil(product.columns / tile.columns)

    right_bytes = product.depth * product.columns * size
    right = [each for each in roles.right if roles.can_pack(each)]
    is_far = right_bytes > machine.l1_bytes and product.columns > tile.columns
    packs_right = bool(right) and choices.flag(
        "pack_right", bool(roles.to_turn) or (is_far and tiles_down >= _WORTH_PACKING)
    )
    is_streamed = is_far and not packs_right and bool(right)
    room = machine.l2_bytes // 2 // size
    deepest = _FORESEEN if is_streamed else max(256, min(room // product.columns, 1024))
    first = tiling.steps[0]
    chunk = choices.size("chunk", deepest * first / product.depth, first)
    depth = chunk * product.depth / first
    group = choices.size("block_columns", room / depth, product.columns, tile.columns)

    left = [each for each in roles.left if roles.can_pack(each)] * (not more_rows)
    is_turned = any(each.stride(roles.summed[-1]) * size >= CACHE_LINE for each in left)
    is_large = product.rows * product.depth * size > machine.l1_bytes
    packs_left = bool(left) and choices.flag(
        "pack_left",
        is_large and (is_turned or tiles_across * tile.columns >= _WORTH_PACKING * group),
    )
    most_rows = product.rows
    if packs_left:
        most_rows = int(room / depth * (8 if tiles_across * tile.columns > group else 1 / 2))
    down, across = _shares(roles, main.size(batch), setting, tiling.cycles)
    block = choices.size("block_rows", min(most_rows, product.rows / down), product.rows, tile.rows)
    sheet = math.ceil(product.columns / across / tile.columns) * tile.columns

    cut = tiling.cut(main, [block], [sheet, min(group, sheet)])
    loops = dict(zip(roles.batch, cut.batch, strict=True))
    chunks, cut.depth[0] = present(*split(cut.depth[0], chunk))
    tasks = present(*(loops[n] for n in batch), cut.rows[0], cut.columns[0])
    groups = present(*(loops[n] for n in more_columns), cut.columns[1])
    tiles = present(*(loops[n] for n in more_rows), cut.rows[1], cut.columns[2])
    order(main, *tasks, chunks, *groups, *tiles, *cut.depth, *cut.point)
    setting.share(tasks, tiling.cycles)
    for each in left * packs_left:
        ops.Cache(each.buffer, groups[0])
    for each in right * packs_right:
        ops.Cache(each.buffer, tiles[0])
    keep_sums(roles, cut.depth[0])


def keep_sums(roles: Roles, loop: ir.Value) -> None:
    """Hold the tile in registers throughout `loop`. A temporary of a chain goes there anyway."""
    for each in roles.main.writes if len(roles.steps) == 1 else ():
        alone = sum(other.buffer == each.buffer for other in roles.main.streams) == 1
        spans = [
            [step for n in (roles.row, roles.column) if (step := subscript.coefficient(n))]
            for subscript in each.subscripts
        ]
        is_box = all(span in ([], [1]) for span in spans) and all(
            map(each.is_linear_in, each.loops)
        )
        if alone and is_box:
            ops.Cache(each.buffer, loop)


def _moves(streams: list[Stream], loop: int) -> bool:
    return any(loop in each.loops for each in streams)


def _shares(roles: Roles, batch: int, setting: Setting, cycles: float) -> tuple[int, int]:
    """Into how many parts threads cut the rows and the columns. Each part packs for itself."""
    if not setting.is_worth_threads(cycles):
        return 1, 1
    threads = setting.threads or setting.tasks
    parts = 1 if batch >= 4 * threads else threads // math.gcd(batch, threads)
    down = min(
        (count for count in range(1, parts + 1) if parts % count == 0),
        key=lambda count: count * roles.product.columns + parts // count * roles.product.rows,
    )
    return down, parts // down
