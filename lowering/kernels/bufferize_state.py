"""How a call ends for its state, so that one which fails changes nothing."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.interface import Interface
from milliner.dialects.navigate import body, operations
from milliner.dialects.nest import ops as nest
from milliner.dialects.size import Size, product
from milliner.dialects.state import State, Update
from milliner.lowering.kernels.bufferize import buffer_of, flattened


def end_step(function: ir.Operation, state: State, results: Sequence[ir.Value]) -> None:
    """`results` are the next value of each part, and then what undoes each scatter."""
    names = [each.name for each in Interface.required(function).parameters]
    buffers = [*map(buffer_of, results)]
    undoing = iter(buffers[len(state.parts) :])
    for part, following in zip(state.parts, buffers, strict=False):
        if part.update is Update.append:
            continue
        room = flattened(body(function).arguments[names.index(part.name)], product(part.sizes))
        if part.update is Update.scatter:
            nest.Restore(next(undoing), next(undoing), room)
            continue
        rows = product(part.sizes[: part.axis or 0])
        count = nest.OpenSize(rows).value if isinstance(rows, Size) else emit.index_constant(rows)
        nest.Commit(following, room, count)
    if buffers[len(state.parts) :]:
        _allocate_first(body(function))


def _allocate_first(block: ir.Block) -> None:
    """A call that gets no memory ends there, which must be before any scatter."""
    children, early = operations(block), (nest.OpenSize.NAME, nest.Temp.NAME)
    start = next(each for each in children if each.name not in early)
    for operation in children[children.index(start) :]:
        if operation.name in early:
            operation.move_before(start)
