"""Choosing elements by their positions, and finding those."""

from collections.abc import Callable

from milliner import es
from milliner.dialects.es import shapes
from milliner.dialects.size import Dim, product
from milliner.es import Tensor
from milliner.importing.common import accumulated, cut, filled, positions, require, with_rank


def pick(x: Tensor, coordinates: list[Tensor]) -> Tensor:
    """`x[coordinates]`, as NumPy reads it."""
    return es.Gather(*_as_rows(x, coordinates))


def put(x: Tensor, coordinates: list[Tensor], updates: Tensor, reduction: str = "none") -> Tensor:
    return es.Scatter(*_as_rows(x, coordinates), updates, reduction).reshape(x.shape)


def _as_rows(x: Tensor, coordinates: list[Tensor]) -> tuple[Tensor, Tensor]:
    """`x` with its first axes as one, and positions there. One bad coordinate spoils a position."""
    sizes, rest = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    rows, position, valid = product(sizes), x.builder.constant(0), x.builder.constant(True)
    if len(coordinates) == 1:
        return x, coordinates[0]
    for size, at in zip(sizes, (each.astype("int64") for each in coordinates), strict=True):
        position = position * size + es.Where(at < 0, at + size, at)
        valid &= (at >= -size) & (at < size)
    return x.reshape((rows, *rest)), es.Where(valid, position, rows)


def along_axis(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    """Coordinates that are `indices` along one axis, and their own positions along the others."""
    indices, axis = with_rank(indices, x.ndim, x.ndim), shapes.axis(axis, x.ndim)
    spare = (x.shape[other] - indices.shape[other] for other in range(x.ndim) if other != axis)
    require(x, f"indices of shape {list(indices.shape)} leave {list(x.shape)}", *spare)
    return [indices if at == axis else positions(indices, at) for at in range(x.ndim)]


def position_of(peak: Tensor, x: Tensor, axis: int, *, last: bool = False) -> Tensor:
    """Where along `axis` the `peak` of `x` is. As in NumPy, a NaN is the peak."""
    found = (x == peak) | (x != x)
    if last:
        return es.ReduceMax(es.Where(found, positions(x, axis), 0), axis, keepdims=True)
    return es.ReduceMin(es.Where(found, positions(x, axis), x.shape[axis]), axis, keepdims=True)


def coordinates_of(places: Tensor, shape: shapes.Shape) -> list[Tensor]:
    strides = [product(shape[axis + 1 :]) for axis in range(len(shape))]
    return [es.Rem(places / stride, size) for stride, size in zip(strides, shape, strict=True)]


def top(x: Tensor, k: Dim, axis: int, largest: bool) -> list[Tensor]:
    """The first `k` in order along `axis`, and their positions."""
    order = list(range(x.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    found = es.ArgTopK(x.transpose(order), k, largest).transpose(order)
    return [pick(x, along_axis(x, found, axis)), found]


def places_where(mask: Tensor, measure: Callable[[Tensor, Dim], Dim]) -> Tensor:
    """The row-major positions where `mask` holds, in order. `measure` gives their number."""
    mask = mask.reshape(product(mask.shape))
    if (known := mask.known_value()) is not None:
        return mask.builder.constant(known.nonzero()[0])
    (length,), ones = mask.shape, mask.astype("int64")
    count = measure(es.ReduceSum(ones, 0), length)
    slots = es.Where(mask, accumulated(ones, 0) - 1, count)  # The others share one spare slot.
    found = es.Scatter(filled(ones, (count + 1,)), slots, mask.builder.arange(length))
    return cut(found, 0, 0, count)
