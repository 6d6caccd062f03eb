"""Operators that rearrange, cut or join tensors."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from milliner import es
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.es.slicing import Span, sliced
from milliner.dialects.size import Dim, maximum, product
from milliner.es import Tensor
from milliner.importing.common import (
    along,
    cut,
    filled,
    iota,
    padded_with,
    positions,
    require,
    table,
    window,
)
from milliner.pytorch.call import Call, Operand, converts
from milliner.pytorch.tensors import memory_order


@converts("view", "_unsafe_view", "squeeze", "squeeze.dim", "squeeze.dims", "unsqueeze")
def view(call: Call, x: Tensor, *how: Any) -> Tensor:
    return x if x.shape == call.shape else x.reshape(call.shape)


@converts("view.dtype")
def bitcast(call: Call, x: Tensor, dtype: Any) -> Tensor:
    if x.dtype.bytes != call.dtype.bytes:
        raise UnsupportedError("the two types must have the same width")
    return es.Bitcast(x, call.dtype)


def expanded(x: Tensor, shape: shapes.Shape) -> Tensor:
    return x if x.shape == shape else es.Expand(x, shape)


@converts("expand")
def expand(call: Call, x: Tensor, shape: Any) -> Tensor:
    return expanded(x, call.shape)


@converts("copy")
def copy(call: Call, target: Tensor, source: Tensor, non_blocking: bool) -> Tensor:
    return expanded(source.reshape(source.shape[max(source.ndim - target.ndim, 0) :]), call.shape)


@converts("permute")
def permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return x.transpose([axis % x.ndim for axis in order])


@converts("flip")
def flip(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes if x.ndim else ():
        x = along(x, axis % x.ndim, slice(None, None, -1))
    return x


@converts("repeat")
def repeat(call: Call, x: Tensor, counts: Sequence[Dim]) -> Tensor:
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    spaced = x.reshape([size for own in shape for size in (1, own)])
    pairs = zip(counts, shape, strict=True)
    return es.Expand(spaced, [size for pair in pairs for size in pair]).reshape(call.shape)


@converts("cat")
def cat(call: Call, xs: Sequence[Tensor], axis: int) -> Tensor:
    parts = [call.tensor(x) for x in xs if x.shape != (0,)] or xs  # That shape joins with any.
    return parts[0] if len(parts) == 1 else es.Concat(parts, axis)


@converts("split_with_sizes")
def split(call: Call, x: Tensor, sizes: Sequence[Dim], axis: int) -> list[Tensor]:
    ends = accumulate(sizes)
    return [cut(x, axis % x.ndim, end - n, n) for n, end in zip(sizes, ends, strict=True)]


@converts("select.int")
def select(call: Call, x: Tensor, axis: int, index: Dim) -> Tensor:
    return x[(*[slice(None)] * (axis % x.ndim), index)]


@converts("slice")
def slice_(call: Call, x: Tensor, axis: int, start: Dim, end: Dim, step: int) -> Tensor:
    spans, axis = [Span(0, size) for size in x.shape], axis % x.ndim
    span = sliced(x.shape[axis], start, end, int(step))
    call.sizes.define(traced := call.node.meta["val"].shape[axis], span.size)
    size = call.sizes.size(traced)  # It is simpler, since PyTorch knows more about the sizes.
    _require_equal(x, size, span.size)
    spans[axis] = Span(call.builder.emitter.knowledge.simplified(span.start), size, span.step)
    return window(x, spans)


def _require_equal(like: Tensor, traced: Dim, own: Dim) -> None:
    require(like, f"it was traced for a slice of {traced} elements", traced - own, own - traced)


@converts("slice_scatter")
def slice_scatter(
    call: Call, x: Tensor, part: Tensor, axis: int, start: Dim, end: Dim, step: int
) -> Tensor:
    part, axis = call.tensor(part), axis % x.ndim
    first, count = sliced(x.shape[axis], start, end, int(step)).start, part.shape[axis]
    if count in (0, x.shape[axis]):
        return x if count == 0 else part
    if step == 1:
        after = cut(x, axis, first + count, x.shape[axis] - first - count)
        return es.Concat([cut(x, axis, 0, first), part, after], axis)
    offsets = iota(call.builder, x.shape[axis]) - first
    is_new = (offsets >= 0) & (es.Rem(offsets, step) == 0) & (offsets < count * step)
    spread = es.Gather(part, es.Where(is_new, offsets / step, 0), axis)
    return es.Where(is_new.reshape(positions(x, axis).shape), spread, x)


@converts("constant_pad_nd")
def pad(call: Call, x: Tensor, pads: Sequence[Dim], value: Operand) -> Tensor:
    """`pads` has both ends of the last axis first. A negative one crops."""
    pads = [*pads, *[0] * (2 * x.ndim - len(pads))]
    begins, ends = ([maximum(n, 0) for n in pads[side::2][::-1]] for side in (0, 1))
    if set(begins + ends) != {0}:
        x = padded_with(call.tensor(value), x, begins, ends)
    starts = (added - n for added, n in zip(begins, pads[-2::-2], strict=True))
    return window(x, list(map(Span, starts, call.shape)))


@converts("unfold")
def unfold(call: Call, x: Tensor, axis: int, size: int, step: int) -> Tensor:
    if not x.ndim:
        return x[None][:size]
    axis %= x.ndim
    starts = iota(call.builder, call.shape[axis])[:, None] * step
    y = es.Gather(x, table(starts + iota(call.builder, size)), axis)
    return y.transpose([*range(axis + 1), *range(axis + 2, y.ndim), axis + 1])


@converts("as_strided")
def as_strided(
    call: Call, x: Tensor, shape: Any, strides: Sequence[Dim], offset: Dim | None
) -> Tensor:
    traced, order = call.traced(0), memory_order(call.traced(0))
    own = [call.sizes.size(traced.stride(axis)) for axis in order]
    if call.sizes.size(traced.storage_offset()) != 0 or not _is_dense(
        x.transpose(order).shape, own
    ):
        raise UnsupportedError("the tensor must be dense, and not part of a larger one")
    flat, start = x.transpose(order).reshape(product(x.shape)), 0 if offset is None else offset
    if _is_dense(call.shape, strides):
        return cut(flat, 0, start, product(call.shape)).reshape(call.shape)
    like = filled(x, call.shape)
    return es.Gather(flat, sum((positions(like, at) * n for at, n in enumerate(strides)), start))


def _is_dense(shape: shapes.Shape, strides: Sequence[Dim]) -> bool:
    return all(n == 1 or strides[at] == product(shape[at + 1 :]) for at, n in enumerate(shape))
