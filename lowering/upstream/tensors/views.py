"""Tensors whose axes are named by loops, so that one op can broadcast them against each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from milliner.dialects.analysis.index import Index
from milliner.dialects.es import ops
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.values import shape_of, tensor_op
from milliner.dialects.size import Dim
from milliner.lowering.framework.scope import es
from milliner.lowering.upstream.tensors.conversion import NoMatchError

CHANNELS_FIRST = 0, 3, 1, 2  # The axes of an image [N, H, W, C], as `es` orders them.
CHANNELS_LAST = 0, 2, 3, 1


class Along(NamedTuple):
    """A tensor, and the loop along each of its axes."""

    x: Tensor
    order: list[int]


@dataclass
class Indexed:
    """`x[subscripts]`. A loop goes by its position, and one of a single trip is 0."""

    x: Tensor
    subscripts: list[Index]

    @staticmethod
    def along(x: Tensor, order: Sequence[int]) -> Indexed:
        """The last axes of `x` follow the last loops in `order`."""
        axes = zip(x.shape, order[len(order) - x.ndim :], strict=True)
        return Indexed(x, [Index() if size == 1 else Index.variable(n) for size, n in axes])

    @property
    def loops(self) -> list[int]:
        return [loop for each in self.subscripts for loop in each.variables()]

    def peeled(self) -> Indexed:
        """The same elements, from behind broadcasts, transposes and axes of length 1."""
        op, at = tensor_op(self.x.ir_value), self.subscripts
        if not isinstance(op, ops.Transpose | ops.Expand | ops.Reshape):
            return self
        old, new = shape_of(op.x), self.x.shape
        if isinstance(op, ops.Transpose):
            at = [at[op.perm.index(axis)] for axis in range(len(old))]
        elif isinstance(op, ops.Expand):
            axes = list(
                zip(old, new[len(new) - len(old) :], at[len(new) - len(old) :], strict=True)
            )
            if any(size not in (1, grown) for size, grown, _ in axes):
                return self
            at = [Index() if size == 1 else each for size, _, each in axes]
        elif _long(old) == _long(new):
            kept = (each for size, each in zip(new, at, strict=True) if size != 1)
            at = [Index() if size == 1 else next(kept) for size in old]
        else:
            return self
        return Indexed(Tensor(self.x.builder, op.x), at).peeled()

    def aligned(self, order: Sequence[int], extents: Sequence[Dim]) -> Tensor:
        """A view that broadcasts to the loops in `order`. Each loop may move one axis."""
        source = self.peeled()
        x, loops = source._sliced(extents), source.loops
        shape = tuple(extents[loop] if loop in loops else 1 for loop in order)
        perm = list(range(x.ndim))
        moved = [axis for axis, each in enumerate(source.subscripts) if each.terms]
        if x.ndim == len(order):  # Then one transpose does it all.
            still = (axis for axis in perm if axis not in moved)
            perm = [moved[loops.index(loop)] if loop in loops else next(still) for loop in order]
        else:
            for axis, loop in zip(moved, sorted(loops, key=order.index), strict=True):
                perm[axis] = moved[loops.index(loop)]
        x = transposed(x, perm)
        return x if (1,) * (len(shape) - x.ndim) + x.shape == shape else x.reshape(shape)

    def _sliced(self, extents: Sequence[Dim]) -> Tensor:
        if len(set(self.loops)) < len(self.loops):
            raise NoMatchError
        starts, sizes, steps = [], list[Dim](), []
        for each in self.subscripts:
            (loop, step), *others = each.terms.items() or [(None, 1)]
            if others or not isinstance(loop, int | None):
                raise NoMatchError
            starts.append(each.constant)
            sizes.append(1 if loop is None else extents[loop])
            steps.append(step)
        if tuple(sizes) == self.x.shape and not any(starts):
            return self.x
        return es.Slice(self.x, starts, sizes, steps)


def transposed(x: Tensor, perm: Sequence[int]) -> Tensor:
    """Padding comes last, where a convolution or a pool can take it."""
    if list(perm) == sorted(perm):
        return x
    op = tensor_op(x.ir_value)
    if isinstance(op, ops.Transpose):
        return transposed(Tensor(x.builder, op.x), [op.perm[axis] for axis in perm])
    if isinstance(op, ops.Pad):
        before, after = ([ends[axis] for axis in perm] for ends in (op.before, op.after))
        return es.Pad(transposed(Tensor(x.builder, op.x), perm), before, after, op.value)
    return x.transpose(perm)


def reshaped(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    return x if x.shape == tuple(shape) else x.reshape(shape)


def single(x: Tensor) -> Tensor | None:
    """The one element that `x` repeats, at rank 0."""
    source = Indexed.along(x, range(x.ndim)).peeled().x
    return reshaped(source, ()) if not _long(source.shape) else None


def is_all(x: Tensor, number: float) -> bool:
    element = single(x)
    return element is not None and bool(element.known_value() == number)


def _long(shape: Sequence[Dim]) -> list[Dim]:
    return [size for size in shape if size != 1]
