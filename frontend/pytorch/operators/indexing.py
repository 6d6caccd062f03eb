"""Operators that choose elements by their position."""

from collections.abc import Sequence

from milliner import es
from milliner.dialects.es import shapes
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, product
from milliner.es import Tensor
from milliner.importing.common import common_shape, filled, iota, padded_along, table
from milliner.importing.functions import floor_remainder, scanned
from milliner.importing.indexing import along_axis, coordinates_of, pick, places_where, put
from milliner.pytorch.call import Call, Operand, converts
from milliner.pytorch.operators.arithmetic import numbers
from milliner.pytorch.operators.reshaping import expanded
from milliner.pytorch.tensors import inverse

_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}


def with_axis(x: Tensor) -> Tensor:
    """PyTorch lets a tensor of rank 0 have an axis 0."""
    return x if x.ndim else x[None]


def _unwrapped(indices: Tensor, size: Dim) -> Tensor:
    """Where PyTorch refuses a negative index, the call must fail too."""
    indices = indices.astype(ScalarType.int64)
    return table(es.Where(indices < 0, size, indices))


@converts("embedding")
def embedding(call: Call, rows: Tensor, indices: Tensor, *for_gradients: int) -> Tensor:
    return es.Gather(rows, _unwrapped(indices, rows.shape[0]))


@converts("index_select")
def index_select(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    x = with_axis(x)
    return es.Gather(x, _unwrapped(with_axis(indices), x.shape[axis]), axis).reshape(call.shape)


def _along(x: Tensor, axis: int, indices: Tensor) -> list[Tensor]:
    return along_axis(x, _unwrapped(with_axis(indices), x.shape[axis]), axis)


@converts("gather")
def gather(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    if 0 in indices.shape:  # Then it may have any rank.
        return filled(x, call.shape)
    return pick(with_axis(x), _along(with_axis(x), axis, indices)).reshape(call.shape)


def _scattered(
    call: Call, x: Tensor, axis: int, indices: Tensor, source: Operand, reduction: str
) -> Tensor:
    (x, source), shape = numbers(call, with_axis(x), source), with_axis(indices).shape
    updates = source[tuple(map(slice, shape))] if source.ndim else es.Expand(source, shape)
    return put(x, _along(x, axis, indices), updates, reduction).reshape(call.shape)


@converts("scatter.src", "scatter.value", "scatter_add")
def scatter(call: Call, x: Tensor, axis: int, indices: Tensor, source: Operand) -> Tensor:
    return _scattered(call, x, axis, indices, source, "none" if call.name == "scatter" else "add")


@converts("scatter_reduce.two")
def scatter_reduce(
    call: Call, x: Tensor, axis: int, indices: Tensor, source: Tensor, how: str, with_own: bool
) -> Tensor:
    if not with_own:  # Any of the updates will do as the start of a maximum or a minimum.
        start = source if how in ("amax", "amin") else int(how == "prod")
        x = _scattered(call, x, axis, indices, start, "none")
    total = _scattered(call, x, axis, indices, source, _REDUCTIONS[how])
    if how != "mean":
        return total
    counts = es.Max(_scattered(call, filled(x, x.shape, with_own), axis, indices, 1, "add"), 1)
    return (
        total / counts
        if total.dtype.is_float
        else (total - floor_remainder(total, counts)) / counts
    )


def _places(call: Call, mask: Tensor) -> list[Tensor]:
    return coordinates_of(places_where(mask.astype(ScalarType.bool), call.sizes.count), mask.shape)


@converts("nonzero")
def nonzero(call: Call, x: Tensor) -> Tensor:
    found = es.Concat([each[:, None] for each in _places(call, with_axis(x))], 1)
    return found[:, : x.ndim]


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (ScalarType.bool, ScalarType.uint8)


class _Subscript:
    """The tensors in `x[a, :, b]`. A mask stands for the coordinates of its true elements."""

    def __init__(self, call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        listed: list[Tensor | None] = []
        for each in indices:
            listed += _places(call, each) if each is not None and _is_mask(each) else [each]
        self.axes = [axis for axis, each in enumerate(listed) if each is not None]
        self.indices = [each for each in listed if each is not None]
        self.shape = common_shape(x, *(each.shape for each in self.indices))
        self.order = [*self.axes, *(axis for axis in range(x.ndim) if axis not in self.axes)]
        # The new axes take the place of those that are indexed, unless others lie among them.
        self.are_adjacent = self.axes[-1] - self.axes[0] == len(self.axes) - 1
        front, rank = self.axes[0] if self.are_adjacent else 0, len(self.shape)
        rest = range(rank + front, rank + x.ndim - len(self.axes))
        self.result_order = [*range(rank, rank + front), *range(rank), *rest]

    def is_grid(self) -> bool:
        """Whether each index varies along an axis of its own, in order, as a resize's do."""
        ones = (1,) * len(self.shape)
        return (
            self.are_adjacent
            and len(self.indices) == len(ones)
            and all(
                ones[each.ndim :] + each.shape == shapes.resized(ones, at, self.shape[at])
                for at, each in enumerate(self.indices)
            )
        )


@converts("index", "_unsafe_index")
def index(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    key = _Subscript(call, x, indices)
    if len(key.axes) == 1:
        return es.Gather(x, key.indices[0], key.axes[0])
    if not key.is_grid():
        return pick(x.transpose(key.order), key.indices).transpose(key.result_order)
    for axis, each in reversed(list(zip(key.axes, key.indices, strict=True))):
        x = es.Gather(x, table(each.reshape(product(each.shape))), axis)
    return x


@converts("index_put", "_unsafe_index_put")
def index_put(
    call: Call, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool
) -> Tensor:
    x, values = numbers(call, x, values)
    mask = indices[0] if len(indices) == 1 and _is_mask(indices[0]) else None
    if mask is not None and product(values.shape) == 1:
        mask = mask.astype(ScalarType.bool).reshape(mask.shape + (1,) * (x.ndim - mask.ndim))
        return es.Where(mask, x + values.reshape(()) if accumulate else values.reshape(()), x)
    key = _Subscript(call, x, indices)
    rows = x.transpose(key.order)
    shape = key.shape + rows.shape[len(key.axes) :]
    values = values.reshape(values.shape[max(values.ndim - len(shape), 0) :])
    values = expanded(values, tuple(shape[axis] for axis in key.result_order))
    updates = values.transpose(inverse(key.result_order))
    rows = put(rows, key.indices, updates, "add" if accumulate else "none")
    return rows.transpose(inverse(key.order))


@converts("masked_scatter")
def masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask, size = expanded(mask, call.shape), product(call.shape)
    counts = scanned(mask.reshape(size).astype(ScalarType.int64), 0, "add").reshape(call.shape)
    flat = padded_along(source.reshape(product(source.shape)), 0, 1, 0)
    return es.Where(mask, es.Gather(flat, counts), x)


@converts("diagonal")
def diagonal(call: Call, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    axes, steps = [first % x.ndim, second % x.ndim], iota(call.builder, call.shape[-1])
    rows = x.transpose([*axes, *(axis for axis in range(x.ndim) if axis not in axes)])
    taken = pick(rows, [steps + max(-offset, 0), steps + max(offset, 0)])
    return taken.transpose([*range(1, taken.ndim), 0])
