"""Operators that choose elements by their position."""

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.importing.common import filled, iota, positions, table, with_rank
from milliner.importing.indexing import along_axis, pick, put, top
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.assignments import as_assignment


@converts("Gather")
def gather(node: Node) -> Tensor:
    return es.Gather(node[0], node[1], node.attribute("axis"))


@converts("GatherElements")
def gather_elements(node: Node) -> Tensor:
    return pick(node[0], along_axis(node[0], node[1], node.attribute("axis")))


@converts("GatherND")
def gather_nd(node: Node) -> Tensor:
    return pick(node[0], _columns(node[0], node[1], node.attribute("batch_dims", 0)))


@converts("Scatter", "ScatterElements")
def scatter_elements(node: Node) -> Tensor:
    return _scatter(node, along_axis(node[0], node[1], node.attribute("axis")))


@converts("ScatterND")
def scatter_nd(node: Node) -> Tensor:
    x, indices = node[0], node[1]
    if indices.shape[-1:] == (0,):  # A tuple of no coordinates names the whole tensor.
        node[0] = x[None]
        return _scatter(node, [filled(indices, indices.shape[:-1])])[0]
    is_open = not shapes.is_fixed(indices.shape)  # A fixed grid becomes a constant.
    if is_open and _reduction(node) == "none":
        assigned = as_assignment(x, indices, node[2])
        if assigned is not None:
            return assigned
    return _scatter(node, _columns(x, indices, 0))


def _reduction(node: Node) -> str:
    return str(node.choice("reduction", "none", "add", "mul", "max", "min", "mean"))


def _scatter(node: Node, coordinates: list[Tensor]) -> Tensor:
    x, updates, reduction = node[0], node[2], _reduction(node)
    if reduction == "none":
        return put(x, coordinates, updates)
    if x.dtype is ScalarType.bool:
        either = "max" if reduction in ("add", "max") else "min"
        return put(x.astype("uint8"), coordinates, updates.astype("uint8"), either).astype("bool")
    if reduction != "mean":
        return put(x, coordinates, updates, reduction)
    wide = "float64" if x.dtype.is_float else "uint64" if x.dtype.is_unsigned else "int64"
    old, new = x.astype(wide), updates.astype(wide)
    counts = put(filled(old, x.shape, 1), coordinates, filled(new, new.shape, 1), "add")
    if x.dtype.is_float:
        return (put(old, coordinates, new, "add") / counts).astype(x.dtype)
    # Quotients and remainders are summed apart, so that neither overflows. The mean rounds down.
    shares = pick(counts, coordinates)
    whole = put(old / counts, coordinates, new / shares, "add")
    rest = put(es.Rem(old, counts), coordinates, es.Rem(new, shares), "add")
    return (whole + es.Where(rest < 0, rest - counts + 1, rest) / counts).astype(x.dtype)


@converts("TensorScatter")
def tensor_scatter(node: Node) -> Tensor:
    cache, update = node[0], with_rank(node[1], node[0].ndim, node[0].ndim)
    axis = shapes.axis(node.attribute("axis"), cache.ndim)
    rows = filled(update, update.shape[: axis + 1])
    *before, at = (positions(rows, each) for each in range(rows.ndim))
    if node.optional(2) is not None:
        at += node[2].reshape(shapes.resized((1,) * rows.ndim, 0, rows.shape[0]))
    if node.choice("mode", "linear", "circular") == "circular":
        at = es.Rem(at, cache.shape[axis])
    return put(cache, [*before, at], update)


def _columns(x: Tensor, indices: Tensor, batch: int) -> list[Tensor]:
    """Coordinates that follow the first `batch` axes, and then come from the last of `indices`."""
    indices = with_rank(indices, max(batch, 0) + 1)
    if not 0 <= batch < batch + (width := int(indices.shape[-1])) <= x.ndim:
        raise InputError(f"indices of shape {list(indices.shape)} do not fit {list(x.shape)}")
    columns = [indices[..., column] for column in range(width)]
    return [*(positions(columns[0], axis) for axis in range(batch)), *columns]


@converts("TopK")
def top_k(node: Node) -> list[Tensor]:
    node.ignore("sorted")  # They always are.
    x = node[0]
    axis = shapes.axis(node.attribute("axis"), x.ndim)
    k = node.attribute("k") if node.version < 10 else node.sizes.size(node[1], "k", x.shape[axis])
    return top(x, k, axis, node.attribute("largest", 1))


@converts("ReverseSequence")
def reverse_sequence(node: Node) -> Tensor:
    x, time = with_rank(node[0], 2), node.choice("time_axis", 0, 1)
    batch = node.choice("batch_axis", 1 - time)
    coordinates = [
        positions(x, axis).reshape(shapes.resized((1, 1), axis, x.shape[axis])) for axis in (0, 1)
    ]
    at, lengths = coordinates[time], node[1].reshape(coordinates[batch].shape)
    coordinates[time] = es.Where(at < lengths, lengths - 1 - at, at)
    return pick(x, coordinates)


@converts("Trilu")
def trilu(node: Node) -> Tensor:
    x = with_rank(node[0], 2)
    k = 0 if node.optional(1) is None else node[1].reshape(())
    above = positions(x, -1) - positions(x, -2)
    return es.Where(above >= k if node.attribute("upper") else above <= k, x, 0)


@converts("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth = node[0].astype("int64"), node.sizes.size(node[1].astype("int64"), "depth")
    axis = shapes.axis(node.attribute("axis"), indices.ndim + 1)
    if node.version >= 11:
        indices = es.Where(indices < 0, indices + depth, indices)
    shape = shapes.resized((1,) * (indices.ndim + 1), axis, depth)
    classes = iota(node.builder, depth).reshape(shape)
    off, on = node[2].reshape(2)
    return es.Where(indices[(*[slice(None)] * axis, None)] == table(classes), on, off)
