"""Operators on sequences and optionals."""

from itertools import accumulate

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.es import Tensor
from milliner.importing.common import cut, require
from milliner.onnx import structures
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.loops import MAX_UNROLLED
from milliner.onnx.structures import Structure


def _items(node: Node) -> list[Tensor]:
    if not isinstance(x := node[0], Structure) or x.items is None:
        raise InputError("its first input must be a sequence")
    if node.op_type != "SequenceMap":
        structures.refuse(map(node.optional, (1, 2)), "only its first input can be a sequence")
    return list(x.items)


def _place(node: Node, position: int, length: int, last: int) -> int:
    """From 0 to `last`, which it is by default."""
    at = last if node.optional(position) is None else int(node.scalar(position))
    if not -length <= at <= last or last < 0:
        raise InputError(f"a sequence of {length} has no position {at}")
    return at + length * (at < 0)


def _stacked(items: list[Tensor], axis: int) -> Tensor:
    axis = shapes.axis(axis, items[0].ndim + 1)
    return es.Concat([x[(*[slice(None)] * axis, None)] for x in items], axis)


@converts("SequenceConstruct", "SequenceEmpty")
def sequence_construct(node: Node) -> Tensor:
    node.ignore("dtype")
    structures.refuse(node.inputs, "a sequence holds only tensors")
    return Structure(node.builder, node.inputs)


@converts("SequenceLength")
def sequence_length(node: Node) -> Tensor:
    return node.builder.constant(len(_items(node)))


@converts("SequenceAt")
def sequence_at(node: Node) -> Tensor:
    items = _items(node)
    if node[1].known_value() is None and len({x.shape for x in items}) == 1:
        return es.Gather(_stacked(items, 0), node[1].reshape(()))
    return items[_place(node, 1, len(items), len(items) - 1)]


@converts("SequenceInsert")
def sequence_insert(node: Node) -> Tensor:
    items = _items(node)
    items.insert(_place(node, 2, len(items), len(items)), node[1])
    return Structure(node.builder, items)


@converts("SequenceErase")
def sequence_erase(node: Node) -> Tensor:
    items = _items(node)
    del items[_place(node, 1, len(items), len(items) - 1)]
    return Structure(node.builder, items)


@converts("ConcatFromSequence")
def concat_from_sequence(node: Node) -> Tensor:
    if not (items := _items(node)):
        raise InputError("its sequence is empty")
    return (_stacked if node.attribute("new_axis") else es.Concat)(items, node.attribute("axis"))


@converts("SplitToSequence")
def split_to_sequence(node: Node) -> Tensor:
    structures.refuse([node[0], split := node.optional(1)], "it splits only tensors")
    x, axis = node[0], shapes.axis(node.attribute("axis"), node[0].ndim)
    total, keeps_axis = x.shape[axis], node.attribute("keepdims") or split is not None
    if split is not None and split.ndim:
        sizes = node.dims("split", 1)
    elif (each := 1 if split is None else node.scalar(1)) < 1:
        raise InputError(f"it cannot split into parts of {each}")
    elif int(total) > each * MAX_UNROLLED:
        raise UnsupportedError(f"it splits into at most {MAX_UNROLLED} parts")
    else:
        sizes = [min(each, int(total) - start) for start in range(0, int(total), each)]
    misfit = f"cannot split {total} elements into parts of sizes {sizes}"
    require(x, misfit, sum(sizes) - total, total - sum(sizes), *sizes)
    parts = [cut(x, axis, end - n, n) for n, end in zip(sizes, accumulate(sizes), strict=True)]
    return Structure(
        node.builder, (y if keeps_axis else y[(*[slice(None)] * axis, 0)] for y in parts)
    )


@converts("SequenceMap")
def sequence_map(node: Node) -> list[Tensor]:
    node.ignore("body")
    count = len(_items(node))
    columns = [(x.items or []) if isinstance(x, Structure) else [x] * count for x in node.inputs]
    if any(len(column) != count for column in columns):
        raise InputError("its sequences must have one length")
    rows = [
        node.subgraph("body", *row, step=node.builder.constant(number))
        for number, row in enumerate(zip(*columns, strict=True))
    ]
    if any(len(row) != node.output_count for row in rows):
        raise InputError(f"its body must give {node.output_count} outputs")
    return [Structure(node.builder, (row[n] for row in rows)) for n in range(node.output_count)]


@converts("Optional")
def optional(node: Node) -> Tensor:
    node.ignore("type")
    return Structure(node.builder, None) if node.optional(0) is None else node[0]


def _has_element(node: Node) -> bool:
    x = node.optional(0)
    return x.items is not None if isinstance(x, Structure) else x is not None


@converts("OptionalHasElement")
def optional_has_element(node: Node) -> Tensor:
    return node.builder.constant(_has_element(node))


@converts("OptionalGetElement")
def optional_get_element(node: Node) -> Tensor:
    if not _has_element(node):
        raise InputError("the optional is empty")
    return node[0]
