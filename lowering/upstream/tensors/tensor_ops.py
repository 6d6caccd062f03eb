"""The `tensor` dialect, and constants."""

from collections.abc import Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.navigate import body, defined_within, defining_op, producer, users
from milliner.dialects.size import Dim, always, product
from milliner.lowering.framework.scope import es
from milliner.lowering.upstream.elements import dtype_in
from milliner.lowering.upstream.functions import is_tensor
from milliner.lowering.upstream.tensors.conversion import Source, conversion, size_in
from milliner.lowering.upstream.tensors.generic import picked_rows
from milliner.lowering.upstream.tensors.views import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    reshaped,
    single,
    transposed,
)


@conversion("arith.constant")
def constant_to_es(op: Source) -> Tensor | None:
    """A tensor's elements move to the store of constants. A scalar waits for those that read it."""
    return op[op.operation.result] if is_tensor(op.operation.result.type) else None


@conversion("tensor.empty", "tensor.splat")
def fill_to_es(op: Source) -> Tensor:
    """Any elements will do for an empty tensor, so it is zeros."""
    operands, found = list(op.operation.operands), op.operation.result.type
    is_empty = op.operation.name == "tensor.empty"
    element = op.constant(0, dtype_in(found)) if is_empty else op[operands.pop(0)]
    return op.expanded(element, shape_from(op, found, operands))


@conversion("tensor.cast", "tensor.bitcast")
def cast_to_es(op: Source) -> Tensor:
    """The call tests any size that a cast fixes."""
    dtype = dtype_in(op.operation.result.type)
    return op[0] if op[0].dtype is dtype else es.Bitcast(op[0], dtype)


@conversion("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")
def reshape_to_es(op: Source) -> Tensor:
    """Each of these keeps the order of the elements."""
    x, operation = op[0], op.operation
    if operation.name == "tensor.collapse_shape":
        groups = operation.attributes["reassociation"]
        return reshaped(x, [product(x.shape[axis.value] for axis in each) for each in groups])
    if operation.name == "tensor.expand_shape":
        return reshaped(x, op.mixed("static_output_shape", operation.operands[1:], op.length))
    if not shapes.is_fixed(op[1].shape):
        raise UnsupportedError(f"the rank of a {operation.result.type} is not known: give it one")
    joined = producer(op[1].ir_value, ops.Concat)
    parts = [producer(each, ops.Reshape) for each in joined.xs] if joined else [None]
    sizes = [op.borrowed(each.x) for each in parts if each] if all(parts) else list(op[1])
    return reshaped(x, [op.measure(n) if (size := size_in(n)) is None else size for n in sizes])


@conversion("tensor.from_elements")
def elements_to_es(op: Source) -> Tensor:
    """Scalars are joined."""
    parts = [op[each].reshape(1) for each in op.operation.operands]
    return reshaped(es.Concat(parts, 0), op.operation.result.type.shape)


@conversion("tensor.extract")
def extract_to_es(op: Source) -> Tensor:
    """One element is a tensor of rank 0."""
    return picked_rows(op[0], [op[each] for each in op.operation.operands[1:]])


@conversion("tensor.extract_slice")
def slice_to_es(op: Source) -> Tensor | None:
    """A slice whose place follows from shapes is a view."""
    starts, sizes, steps = window_of(op)
    if not shapes.is_fixed(steps) or 0 in steps:
        return None
    order = _order_of(op[0])
    x = es.Slice(transposed(op[0], order), *([x[n] for n in order] for x in (starts, sizes, steps)))
    return reshaped(_restored(x, order), kept_sizes(op, sizes))


@conversion("tensor.insert_slice")
def insertion_to_es(op: Source) -> Tensor | None:
    """A box within one repeated element is padding, and one that spans all axes but one a join."""
    starts, sizes, steps = window_of(op)
    whole = op[1]
    if {*steps} - {1}:
        return None
    part = op[0].reshape(sizes) if op[0].ndim < len(sizes) else op.shaped(op[0], sizes)
    ends = [n - start - size for n, start, size in zip(whole.shape, starts, sizes, strict=True)]
    short = [axis for axis, pair in enumerate(zip(starts, ends, strict=True)) if pair != (0, 0)]
    goes_on = any(each.name == op.operation.name for each in users(op.operation.result))
    if (element := single(whole)) is not None and not (goes_on and len(short) == 1):
        return _padded(part, starts, ends, element)
    if len(short) != 1:
        return None if short else part
    order = _order_of(part, whole)
    axis, start = order.index(short[0]), starts[short[0]]
    parts = _inserted(transposed(part, order), transposed(whole, order), axis, start)
    return op.shaped(_restored(es.Concat(parts, axis), order), whole.shape)


def _inserted(part: Tensor, whole: Tensor, axis: int, start: Dim) -> list[Tensor]:
    """The parts to join. A join is often written as one insertion after another."""

    def cut(start: Dim, size: Dim) -> Tensor:
        shape = shapes.resized(whole.shape, axis, size)
        if (element := single(whole)) is not None:
            return es.Expand(element, shape)
        return es.Slice(
            whole, shapes.resized((0,) * whole.ndim, axis, start), shape, [1] * whole.ndim
        )

    if (join := producer(whole.ir_value, ops.Concat)) and join.axis == axis:
        *done, last = (Tensor(whole.builder, each) for each in join.xs)
        if always(rest := start - sum(each.shape[axis] for each in done)):
            return [*done, *_inserted(part, last, axis, rest)]
    stop = start + part.shape[axis]
    parts = cut(0, start), part, cut(stop, whole.shape[axis] - stop)
    return [each for each in parts if each is part or each.shape[axis] != 0]


@conversion("tensor.pad")
def pad_to_es(op: Source) -> Tensor | None:
    """Padding with one value."""
    value = body(op.operation).operations[-1].operands[0]
    if defined_within(value, op.operation) and not defining_op(value, "arith.constant"):
        return None
    return _padded(op[0], *padding_of(op), op[value])


@conversion("tensor.concat")
def concat_to_es(op: Source) -> Tensor:
    """It is the same op."""
    parts, axis = [op[x] for x in op.operation.operands], op.operation.attributes["dim"].value
    order = _order_of(*parts)
    return _restored(es.Concat([transposed(x, order) for x in parts], order.index(axis)), order)


def shape_from(op: Source, found: ir.Type, sizes: Sequence[ir.Value]) -> list[Dim]:
    """The shape of a type, with one of `sizes` for each `?`."""
    rest = iter(sizes)
    return [op.length(next(rest)) if size == emit.DYNAMIC else size for size in found.shape]


def window_of(op: Source) -> list[list[Dim]]:
    """The offsets, sizes and strides of a slice."""
    names = "static_offsets", "static_sizes", "static_strides"
    groups = zip(names, op.segments()[-3:], (op.size, op.length, op.size), strict=True)
    return [op.mixed(*each) for each in groups]


def kept_sizes(op: Source, sizes: Sequence[Dim]) -> list[Dim]:
    """A slice may drop axes of length 1."""
    axes = iter(zip(op.operation.attributes["static_sizes"], sizes, strict=True))
    return [next(x for n, x in axes if n == wanted) for wanted in op.operation.result.type.shape]


def padding_of(op: Source) -> tuple[list[Dim], list[Dim]]:
    _, low, high = op.segments()
    return op.mixed("static_low", low, op.length), op.mixed("static_high", high, op.length)


def _order_of(*parts: Tensor) -> Sequence[int]:
    """The channels of an image stay first if they were, so that its transposes meet and cancel."""
    found = (producer(each.ir_value, ops.Transpose) for each in parts)
    is_image = any(each and tuple(each.perm) == CHANNELS_LAST for each in found)
    return CHANNELS_FIRST if is_image else range(parts[0].ndim)


def _restored(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.transpose(CHANNELS_LAST) if order == CHANNELS_FIRST else x


def _padded(x: Tensor, before: list[Dim], after: list[Dim], value: Tensor) -> Tensor:
    if {*before, *after} <= {0}:
        return x
    if (known := value.known_value()) is not None and float(known) == known.item():
        order = _order_of(x)
        ends = ([each[axis] for axis in order] for each in (before, after))
        return _restored(es.Pad(transposed(x, order), *ends, float(known)), order)
    inside = es.Pad(es.Expand(x.builder.constant(True), x.shape), before, after)
    return es.Where(inside, es.Pad(x, before, after), value)
