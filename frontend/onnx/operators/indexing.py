"""Operators that choose elements by their position."""

import math

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.common import counting, positions, with_rank


@converts("Gather")
def gather(node: Node) -> Tensor:
    return es.Gather(node[0], node[1], node.attribute("axis"))


@converts("GatherElements")
def gather_elements(node: Node) -> Tensor:
    x = node[0]
    indices, axis = with_rank(node[1], x.ndim, x.ndim), shapes.axis(node.attribute("axis"), x.ndim)
    if any(indices.shape[other] > x.shape[other] for other in range(x.ndim) if other != axis):
        raise InputError(f"indices of shape {list(indices.shape)} leave {list(x.shape)}")
    return _pick(x, [indices if at == axis else positions(indices, at) for at in range(x.ndim)])


@converts("GatherND")
def gather_nd(node: Node) -> Tensor:
    x, batch = node[0], node.attribute("batch_dims", 0)
    indices = with_rank(node[1], max(batch, 0) + 1)
    if not 0 <= batch < batch + indices.shape[-1] <= x.ndim:
        raise InputError(f"indices of shape {list(indices.shape)} do not fit {list(x.shape)}")
    columns = [indices[..., column] for column in range(indices.shape[-1])]
    return _pick(x, [*(positions(columns[0], axis) for axis in range(batch)), *columns])


def _pick(x: Tensor, coordinates: list[Tensor]) -> Tensor:
    """`x[coordinates]`, as NumPy reads it.

    Each coordinate is looked up in a table of offsets, which checks it against its own axis.
    """
    sizes, rest = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    offsets = [
        es.Gather(counting(size) * math.prod(sizes[axis + 1 :]), coordinates[axis])
        for axis, size in enumerate(sizes)
    ]
    return es.Gather(x.reshape((math.prod(sizes), *rest)), sum(offsets[1:], offsets[0]))


@converts("Trilu")
def trilu(node: Node) -> Tensor:
    x = with_rank(node[0], 2)
    k = 0 if node.optional(1) is None else node[1].reshape(())
    above = positions(x, -1) - positions(x, -2)
    return es.Where(above >= k if node.attribute("upper") else above <= k, x, 0)


@converts("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth = node[0].astype("int64"), int(node.scalar(1))
    axis = shapes.axis(node.attribute("axis"), indices.ndim + 1)
    if node.version >= 11:
        indices = es.Where(indices < 0, indices + depth, indices)
    classes = counting(depth).reshape(shapes.resized((1,) * (indices.ndim + 1), axis, -1))
    off, on = node[2].reshape(2)
    return es.Where(indices[(*[slice(None)] * axis, None)] == classes, on, off)
