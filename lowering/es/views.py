"""Chains of reshapes, transposes, slices, joins and pads."""

from collections.abc import Sequence
from itertools import accumulate
from operator import add

import numpy as np

from milliner.dialects.es import shapes
from milliner.dialects.es.shapes import Axes, Shape
from milliner.dialects.es.slicing import Span, window_of
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array
from milliner.dialects.size import always
from milliner.lowering.framework.patterns import constant, pattern, shared
from milliner.lowering.framework.rules import rule
from milliner.lowering.framework.scope import Node, es, has_one_user, producer

_UNARY = es.Neg, es.Abs, es.Exp, es.Log, es.Sqrt, es.Erf, es.Tanh, es.Relu, es.Sigmoid, es.Silu
_MAX_PARTS = 64  # Flattening a long chain of joins would take quadratic time.


@rule(es.Reshape, es.Expand, es.Pad)
def same_shape(op: Node) -> Tensor | None:
    """These change nothing if they do not change the shape."""
    return op.x if op.x.shape == op.y.shape else None


@rule(es.Reshape, es.Expand)
def merge_shape_changes(op: Node) -> Tensor | None:
    """Of two reshapes in a row, or two expansions, only the last matters."""
    inner = producer(op.x, op.function)
    return op.function(inner.x, op.shape) if inner else None


@pattern(lambda x, perm: es.Transpose(x, perm))
def transpose_in_order(x: Tensor, perm: Axes, y: Tensor) -> Tensor | None:
    """Moving only axes of size 1 is a reshape."""
    moved = [axis for axis in perm if x.shape[axis] != 1]
    if moved != sorted(moved):
        return None
    return x if x.shape == y.shape else x.reshape(y.shape)


@pattern(lambda x, first, second: es.Transpose(shared(es.Transpose(x, first)), second))
def merge_transposes(x: Tensor, first: Axes, second: Axes) -> Tensor:
    """Two permutations in a row are one."""
    return es.Transpose(x, [first[axis] for axis in second])


@pattern(lambda x, flat, perm, shape: es.Reshape(es.Transpose(es.Reshape(x, flat), perm), shape))
def regrouped_transpose(x: Tensor, flat: Shape, perm: Axes, y: Tensor) -> Tensor | None:
    """To transpose a stack of matrices, there is no need to regroup its leading axes."""
    if min(x.ndim, len(flat)) < 2 or flat[-2:] != x.shape[-2:]:
        return None
    swap = shapes.swap_last_axes(x.ndim)
    fits = perm == shapes.swap_last_axes(len(flat)) and y.shape == shapes.transpose(x.shape, swap)
    return es.Transpose(x, swap) if fits else None


@rule(es.Transpose)
def transposes_around_unary(op: Node) -> Tensor | None:
    """Two transposes merge across an op on single elements."""
    middle = producer(op.x, *_UNARY) if has_one_user(op.x) else None
    if middle and (inner := producer(middle.x, es.Transpose)):
        return middle.function(es.Transpose(inner.x, [inner.perm[axis] for axis in op.perm]))
    return None


@pattern(lambda a, b, perm: es.Transpose(a @ b, perm))
def transposed_product(a: Tensor, b: Tensor, perm: Axes, y: Tensor) -> Tensor | None:
    """`(a @ b)^T` is `b^T @ a^T`, which is better if `b` is itself a transpose."""
    if min(a.ndim, b.ndim) < 2 or perm != shapes.swap_last_axes(len(perm)):
        return None
    inner = producer(b, es.Transpose)
    if not inner or inner.perm != shapes.swap_last_axes(b.ndim):
        return None
    with y.ir_value.owner.operands[0].location:  # The product keeps its name.
        return es.MatMul(inner.x, es.Transpose(a, shapes.swap_last_axes(a.ndim)))


@rule(es.Slice)
def whole_slice(op: Node) -> Tensor | None:
    """A slice of everything, in order."""
    return op.x if window_of(_spans(op)) == window_of(_whole(op.x)) else None


@rule(es.Slice)
def merge_slices(op: Node) -> Tensor | None:
    """A slice of a slice is one."""
    if not (inner := producer(op.x, es.Slice)):
        return None
    return _sliced(inner.x, [*map(Span.then, _spans(inner), _spans(op))])


@rule(es.Slice)
def slice_of_one_part(op: Node) -> Tensor | None:
    """A slice that lies within one part of a join needs no join."""
    if not (join := producer(op.x, es.Concat)) or 0 in op.y.shape:
        return None
    spans = _spans(op)
    taken, sizes = spans[join.axis], [part.shape[join.axis] for part in join.xs]
    ends = taken.start, taken.start + (taken.size - 1) * taken.step
    least, greatest = ends if taken.step > 0 else ends[::-1]
    for part, size, stop in zip(join.xs, sizes, accumulate(sizes), strict=True):
        start = stop - size
        if always(least - start) and always(stop - 1 - greatest):
            spans[join.axis] = taken._replace(start=taken.start - start)
            return _sliced(part, spans)
    return None


@pattern(lambda x, indices, axis: es.Gather(x, constant(indices), axis))
def evenly_spaced_gather(x: Tensor, indices: Array, axis: int, y: Tensor) -> Tensor | None:
    """Known indices that are in range, and a fixed step apart, take a slice."""
    size = x.shape[axis]
    if not indices.size or not -size <= int(indices.min()) <= int(indices.max()) < size:
        return None
    taken = indices.reshape(-1).astype(np.int64)
    from_end = taken.max() < 0
    taken = taken if from_end or taken.min() >= 0 else taken % int(size)
    step = int(taken[1] - taken[0]) if taken.size > 1 else 1
    if step == 0 or (np.diff(taken) != step).any():
        return None
    spans = _whole(x)
    spans[axis] = Span(int(taken[0]) + (size if from_end else 0), taken.size, step)
    return _sliced(x, spans).reshape(y.shape)


@pattern(lambda xs, axis: es.Concat(xs, axis))
def needless_parts(xs: Sequence[Tensor], axis: int) -> Tensor | None:
    """Empty parts add nothing, and one part needs no joining."""
    parts = [x for x in xs if x.shape[axis] != 0] or [xs[0]]
    if len(parts) == 1:
        return parts[0]
    return es.Concat(parts, axis) if len(parts) < len(xs) else None


@pattern(lambda xs, axis: es.Concat(xs, axis))
def merge_joins(xs: Sequence[Tensor], axis: int) -> Tensor | None:
    """A part that is itself joined along the same axis is copied once, not twice."""
    parts: list[Tensor] = []
    for x in xs:
        inner = producer(x, es.Concat)
        parts += inner.xs if inner and inner.axis % x.ndim == axis and has_one_user(x) else [x]
    return es.Concat(parts, axis) if len(xs) < len(parts) <= _MAX_PARTS else None


@pattern(lambda xs, axis: es.Concat(xs, axis))
def rejoined_slices(xs: Sequence[Tensor], axis: int) -> Tensor | None:
    """Neighbouring slices of one tensor, joined again, are one slice."""
    slices = [found for x in xs if (found := producer(x, es.Slice))]
    if len(slices) < len(xs) or any(each.x is not slices[0].x for each in slices):
        return None
    spans = _spans(slices[0])
    start = stop = spans[axis].start
    for each in slices:
        spans[axis] = Span(stop, each.y.shape[axis])
        if window_of(_spans(each)) != window_of(spans):
            return None
        stop += spans[axis].size
    spans[axis] = Span(start, stop - start)
    return _sliced(slices[0].x, spans)


@rule(es.Pad)
def merge_pads(op: Node) -> Tensor | None:
    """Two frames of the same value are one."""
    inner = producer(op.x, es.Pad)
    if not inner or inner.value.hex() != op.value.hex():
        return None
    before, after = [*map(add, inner.before, op.before)], [*map(add, inner.after, op.after)]
    return es.Pad(inner.x, before, after, op.value)


def _spans(op: Node) -> list[Span]:
    return list(map(Span, op.starts, op.sizes, op.steps))


def _whole(x: Tensor) -> list[Span]:
    return [Span(0, size) for size in x.shape]


def _sliced(x: Tensor, spans: Sequence[Span]) -> Tensor:
    return es.Slice(x, *window_of(spans))


RULES = (
    *(same_shape, merge_shape_changes, merge_transposes, transpose_in_order, regrouped_transpose),
    *(transposes_around_unary, transposed_product, whole_slice, merge_slices, slice_of_one_part),
    *(evenly_spaced_gather, needless_parts, merge_joins, rejoined_slices, merge_pads),
)
