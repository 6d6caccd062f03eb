"""Operators that keep some elements, so that data decides the size of their results."""

from milliner import es
from milliner.dialects.es import ops, shapes
from milliner.dialects.size import minimum, product
from milliner.es import Tensor
from milliner.importing.common import (
    accumulated,
    cut,
    filled,
    iota,
    precise,
    shaped,
    with_rank,
)
from milliner.importing.indexing import coordinates_of, places_where
from milliner.onnx.node import Node, converts


def _flat(x: Tensor) -> Tensor:
    return x.reshape(product(x.shape))


def _places(node: Node, mask: Tensor, name: str) -> Tensor:
    return places_where(mask, lambda total, most: node.sizes.count(total, name, most))


@converts("NonZero")
def non_zero(node: Node) -> Tensor:
    x = node[0]
    places = _places(node, x.astype("bool"), "nonzero")
    if not x.ndim:
        return filled(places, (0, *places.shape))
    return es.Concat([each[None] for each in coordinates_of(places, x.shape)], 0)


def _along_axis(node: Node) -> tuple[Tensor, int]:
    """The input and its axis. With no axis, the input is flat."""
    if (axis := node.attribute("axis")) is None:
        return _flat(node[0]), 0
    return node[0], shapes.axis(axis, node[0].ndim)


@converts("Compress")
def compress(node: Node) -> Tensor:
    (x, axis), mask = _along_axis(node), with_rank(node[1], 1, 1).astype("bool")
    mask = cut(mask, 0, 0, minimum(mask.shape[0], x.shape[axis]))
    return es.Gather(x, _places(node, mask, "kept"), axis)


def _order(keys: Tensor, *, largest: bool = False) -> Tensor:
    """The permutation that sorts a list. Equal keys keep their order."""
    keys = keys.astype("uint8") if keys.dtype.name == "bool" else keys
    return es.ArgTopK(keys, keys.shape[0], largest)


def _row_order(rows: Tensor) -> Tensor:
    """Sorting by each column in turn, from the last, sorts the rows."""
    count, width = rows.shape
    if width == 1:
        return _order(rows[:, 0])

    def sort(left: Tensor, order: Tensor) -> list[Tensor]:
        keys = es.Gather(es.Gather(rows, left - 1, 1), order)
        return [left - 1, es.Gather(order, _order(keys))]

    first = [rows.builder.constant(width), iota(rows.builder, count)]
    return es.While(first, lambda left, _: left > 0, sort)[1]


def _inverse(order: Tensor) -> Tensor:
    return es.Scatter(filled(order, order.shape), order, iota(order.builder, order.shape[0]))


def _starts(rows: Tensor) -> Tensor:
    """Whether each row is the first, or differs from the one before. NaNs are alike."""
    number = iota(rows.builder, rows.shape[0])
    before = es.Gather(rows, es.Max(number - 1, 0))
    differs = (rows != before) & ((rows == rows) | (before == before))
    return es.ReduceMax(differs, 1) | (number == 0)


@converts("Unique")
def unique(node: Node) -> list[Tensor]:
    x, axis = _along_axis(node)
    length, others = x.shape[axis], [each for each in range(x.ndim) if each != axis]
    rows = x.transpose([axis, *others]).reshape(length, product(x.shape[n] for n in others))
    order = _row_order(rows)
    starts = _starts(es.Gather(rows, order))
    firsts = es.Gather(order, _places(node, starts, "unique"))
    groups = es.Gather(accumulated(starts.astype("int64"), 0) - 1, _inverse(order))
    if not node.attribute("sorted"):
        by_appearance = _order(firsts)
        firsts, groups = (
            es.Gather(firsts, by_appearance),
            es.Gather(_inverse(by_appearance), groups),
        )
    counts = es.Scatter(filled(groups, firsts.shape), groups, filled(groups, (length,), 1), "add")
    return [es.Gather(x, firsts, axis), firsts, groups, counts]


@converts("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    """Only the boxes that pass the threshold are sorted, and compared with those that are kept."""
    scores = precise(with_rank(node[1], 3, 3))
    batch, _, count = scores.shape
    misfit = f"boxes of shape {list(node[0].shape)} do not fit scores of {list(scores.shape)}"
    boxes = shaped(precise(node[0]), (batch, count, 4), misfit).reshape(batch * count, 4)

    def setting(position: int, like: Tensor) -> Tensor:
        given = node.optional(position)
        return filled(like, ()) if given is None else given.reshape(()).astype(like.dtype)

    passes = scores == scores if node.optional(4) is None else scores > setting(4, scores)
    places = _places(node, passes, "candidates")
    places = es.Gather(places, _order(es.Gather(_flat(scores), places), largest=True))
    places = es.Gather(places, _order(places / count))
    image, _, box = coordinates_of(places, scores.shape)
    corners = _corners(es.Gather(boxes, image * count + box), node.choice("center_point_box", 0, 1))
    kept = boxes.emitter.apply(
        ops.Suppress,
        boxes=corners,
        groups=places / count,
        most=setting(2, places),
        overlap=setting(3, boxes),
    )
    chosen = es.Gather(places, _places(node, kept, "selected"))
    return es.Concat([each[:, None] for each in coordinates_of(chosen, scores.shape)], 1)


def _corners(boxes: Tensor, is_centred: bool) -> Tensor:
    """Each box as its two least coordinates, and then its two greatest."""
    a, b = boxes[:, :2], boxes[:, 2:]
    return es.Concat([a - b / 2, a + b / 2] if is_centred else [es.Min(a, b), es.Max(a, b)], 1)
