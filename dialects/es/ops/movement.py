"""Ops that hold or move elements, and compute nothing."""

from collections.abc import Sequence

import numpy as np
from mlir import ir
from mlir.ir import Attribute, Type, Value

from milliner.dialects.constants import constant_array
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.ops.base import TensorOp, family
from milliner.dialects.es.shapes import Shape
from milliner.dialects.es.slicing import Span
from milliner.dialects.es.types import INDICES, TENSOR, Array, rank_of, shape_of, tensor_type
from milliner.dialects.kit import op, operand, result_type
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim


class IndexOutOfRangeError(InputError):
    """What evaluation raises where compiled code returns an error code."""


def check_indices(indices: Array, size: int) -> None:
    if (outside := indices[(indices < -size) | (indices >= size)]).size:
        raise IndexOutOfRangeError(f"index {outside[0]} is out of range for an axis of {size}")


@op("es")
class Constant(TensorOp):
    """A tensor known at compile time. `value` holds its elements, or names them by digest."""

    value: Attribute
    type: Type = result_type()

    def check(self) -> None:
        if not TENSOR.accepts(self.type) or not self.type.has_static_shape:
            raise InputError(f"a constant is a tensor of fixed shape, not {self.type}")
        shape, dtype = self.result_shape(), self.result_dtype()
        stored = tensor_type(shape, ScalarType.int16 if dtype is ScalarType.bfloat16 else dtype)
        if isinstance(self.value, ir.DenseElementsAttr) and self.value.type != stored:
            raise InputError(f"'value' must be a {stored}, not a {self.value.type}")
        self.evaluate()

    def result_shape(self) -> tuple[int, ...]:
        return tuple(self.type.shape)

    def result_dtype(self) -> ScalarType:
        return ScalarType.from_mlir(self.type.element_type)

    def evaluate(self) -> Array:
        return constant_array(self.value, self.result_shape(), self.result_dtype())


@family
class View(TensorOp):
    """Each element of the result is an element of `x`, at a place known at compile time."""

    x: Value = operand(TENSOR)


@op("es")
class Reshape(View):
    """The elements of `x`, in row-major order, in another shape. One size may be given as -1."""

    shape: Sequence[Dim]

    def normalise(self) -> None:
        self.shape = shapes.reshape(shape_of(self.x), self.shape)

    def result_shape(self) -> Shape:
        return shapes.reshape(shape_of(self.x), shapes.checked(self.shape))

    def evaluate(self, x: Array) -> Array:
        return x.reshape(shapes.fixed(self.shape))


@op("es")
class Transpose(View):
    """Axis `i` of the result is axis `perm[i]` of `x`."""

    perm: Sequence[int]

    def normalise(self) -> None:
        self.perm = tuple(shapes.axis(axis, rank_of(self.x)) for axis in self.perm)

    def result_shape(self) -> Shape:
        return shapes.transpose(shape_of(self.x), self.perm)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.perm)


@op("es")
class Expand(View):
    """Broadcast `x` to `shape`."""

    shape: Sequence[Dim]

    def result_shape(self) -> Shape:
        return shapes.expand(shape_of(self.x), self.shape)

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, shapes.fixed(self.shape))


@op("es")
class Slice(View):
    """Along each axis `i`, take `sizes[i]` elements from `starts[i]` on, `steps[i]` apart."""

    starts: Sequence[Dim]
    sizes: Sequence[Dim]
    steps: Sequence[int]

    def spans(self) -> list[Span]:
        """The positions taken along each axis."""
        return list(map(Span, self.starts, self.sizes, self.steps))

    def ranges(self) -> list[range]:
        """As `spans`, where they are fixed."""
        return [range(start, start + size * step, step) for start, size, step in self.spans()]

    def result_shape(self) -> Shape:
        return shapes.window(shape_of(self.x), self.starts, self.sizes, self.steps)

    def evaluate(self, x: Array) -> Array:
        for axis, taken in enumerate(self.ranges()):
            before = (slice(None),) * axis
            x = x[(*before, slice(taken.start, None, taken.step))][(*before, slice(len(taken)))]
        return x


@op("es")
class Concat(TensorOp):
    """Join `xs` along `axis`."""

    xs: Sequence[Value] = operand(TENSOR, packed=True)
    axis: int

    def result_shape(self) -> Shape:
        if not self.xs:
            raise InputError("needs at least one tensor")
        return shapes.concat([shape_of(x) for x in self.xs], self.axis)

    def evaluate(self, xs: Sequence[Array]) -> Array:
        return np.concatenate(xs, self.axis)


@op("es")
class Extend(TensorOp):
    """`x`, longer by `new` along `axis`. Each index of the first axis has `new` at its own start.

    What neither fills is zero. A start that is not from 0 to the length of `x` fails the call.
    """

    x: Value = operand(TENSOR)
    new: Value = operand(TENSOR)
    starts: Value = operand(INDICES)
    axis: int

    def result_shape(self) -> Shape:
        _check_starts(self.starts, self.x, self.axis)
        return shapes.concat([shape_of(self.x), shape_of(self.new)], self.axis)

    def evaluate(self, x: Array, new: Array, starts: Array) -> Array:
        y = np.concatenate([x, np.zeros_like(new)], self.axis)
        return _placed(y, new, self.axis, starts, x.shape[self.axis])


def _check_starts(starts: Value, x: Value, axis: int) -> None:
    if not 0 < axis < len(shape_of(x)):
        raise InputError(f"cannot have a start for each row along axis {axis}")
    shapes.alike(lambda: "needs a start for each row", shape_of(starts), shape_of(x)[:1])


def _placed(y: Array, new: Array, axis: int, starts: Array, most: int) -> Array:
    check_indices(np.where(starts < 0, most + 1, starts), most + 1)
    for row, added, start in zip(y.swapaxes(1, axis), new.swapaxes(1, axis), starts, strict=True):
        row[start:][: len(added)] = added
    return y


@op("es")
class Append(TensorOp):
    """`x`, with `new` in it from `start` on along `axis`.

    `x` is a part of a state, and is written in place: nothing else may read it from `start` on.
    With `starts`, it stands for an `es.extend`, and nothing else may read `x` at all.
    """

    x: Value = operand(TENSOR)
    new: Value = operand(TENSOR)
    axis: int
    start: Dim
    starts: Value | None = operand(INDICES, default=None)

    def result_shape(self) -> Shape:
        if self.starts is not None:
            _check_starts(self.starts, self.x, self.axis)
        shapes.concat([shape_of(self.x), shape_of(self.new)], self.axis)
        return shape_of(self.x)

    def evaluate(self, x: Array, new: Array, starts: Array | None) -> Array:
        y = x.copy()
        added = y.swapaxes(0, self.axis)[self.start :][: new.shape[self.axis]]
        added[...] = new.swapaxes(0, self.axis) if starts is None else 0
        return y if starts is None else _placed(y, new, self.axis, starts, int(self.start))


@op("es")
class Gather(TensorOp):
    """The slices of `x` at `indices` along `axis`, as `np.take`.

    A negative index counts from the end. One out of range makes the call return an error code.
    """

    x: Value = operand(TENSOR)
    indices: Value = operand(INDICES)
    axis: int = 0

    def result_shape(self) -> Shape:
        return shapes.gather(shape_of(self.x), shape_of(self.indices), self.axis)

    def evaluate(self, x: Array, indices: Array) -> Array:
        check_indices(indices, x.shape[self.axis])
        return np.take(x, indices, self.axis)
