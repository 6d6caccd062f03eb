"""Strided memref types, and the ops that take views of them. None stands for a run-time number."""

from collections.abc import Iterable, Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index

Numbers = Sequence[int | None]


def memref_type(
    shape: Numbers, element: ir.Type, strides: Numbers | None = None, offset: int | None = 0
) -> ir.Type:
    """Without `strides`, the type is dense and in C's order."""
    if strides is None:
        return ir.MemRefType.get(_encoded(shape), element)
    layout = ir.StridedLayoutAttr.get(_encoded([offset])[0], _encoded(strides))
    return ir.MemRefType.get(_encoded(shape), element, layout)


def constants(indices: Iterable[Index]) -> list[int | None]:
    return [each.constant if each.is_constant else None for each in indices]


def shape_of(memref: ir.Type) -> list[int | None]:
    return _decoded(memref.shape)


def layout_of(memref: ir.Type) -> tuple[list[int | None], int | None]:
    """The strides and the offset."""
    strides, offset = memref.get_strides_and_offset()
    return _decoded(strides), _decoded([offset])[0]


def subview(
    source: ir.Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    steps: Sequence[Index],
    kept: Sequence[int],
) -> ir.Value:
    """The offsets stay operands, so that views which differ only in those have one type."""
    fixed = constants(sizes), constants(steps)
    groups = [offsets, *([n for n in group if not n.is_constant] for group in (sizes, steps))]
    return emit.value(
        "memref.subview",
        _subview_type(source.type, fixed[0], fixed[1], kept),
        source,
        *(each.emit() for group in groups for each in group),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, *map(len, groups)]),
        static_offsets=ir.DenseI64ArrayAttr.get([emit.DYNAMIC] * len(offsets)),
        static_sizes=ir.DenseI64ArrayAttr.get(_encoded(fixed[0])),
        static_strides=ir.DenseI64ArrayAttr.get(_encoded(fixed[1])),
    )


def transposed(source: ir.Value, order: Sequence[int]) -> ir.Value:
    if list(order) == sorted(order):
        return source
    permutation = ir.AffineMapAttr.get(ir.AffineMap.get_permutation(list(order)))
    result = _transposed_type(source.type, order)
    return emit.value("memref.transpose", result, source, permutation=permutation)


def update_type(view: ir.Operation) -> None:
    """Update the result of a `memref.subview` or `memref.transpose` whose source changed type."""
    source = view.operands[0].type
    if view.name == "memref.transpose":
        order = [each.position for each in view.attributes["permutation"].value.results]
        view.result.set_type(_transposed_type(source, order))
        return
    sizes, steps = (_decoded(view.attributes[f"static_{name}"]) for name in ("sizes", "strides"))
    # Only axes of length 1 are dropped, and it makes no difference which of those.
    remaining = iter(enumerate(sizes))
    shape = shape_of(view.result.type)
    kept = [next(axis for axis, size in remaining if size == wanted) for wanted in shape]
    view.result.set_type(_subview_type(source, sizes, steps, kept))


def _subview_type(source: ir.Type, sizes: Numbers, steps: Numbers, kept: Sequence[int]) -> ir.Type:
    strides, offset = layout_of(source)
    scaled = [times(strides[axis], steps[axis]) for axis in kept]
    moves = any(stride != 0 for stride in strides)
    shape = [sizes[axis] for axis in kept]
    return memref_type(shape, source.element_type, scaled, None if moves else offset)


def _transposed_type(source: ir.Type, order: Sequence[int]) -> ir.Type:
    (strides, offset), shape = layout_of(source), shape_of(source)
    return memref_type(
        [shape[axis] for axis in order], source.element_type, [strides[a] for a in order], offset
    )


def times(left: int | None, right: int | None) -> int | None:
    return 0 if 0 in (left, right) else None if left is None or right is None else left * right


def _encoded(numbers: Numbers) -> list[int]:
    return [emit.DYNAMIC if number is None else number for number in numbers]


def _decoded(numbers: Sequence[int]) -> list[int | None]:
    return [None if number == emit.DYNAMIC else number for number in numbers]
