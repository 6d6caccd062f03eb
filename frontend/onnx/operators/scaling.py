"""Scales and zero points: their checks, and how they spread over a tensor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import numerics, shapes
from milliner.dialects.es.conditions import may_equal
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, ceil_divide
from milliner.es import Tensor
from milliner.importing.common import cut, padded_along, require, require_shape, shaped
from milliner.onnx import narrow
from milliner.onnx.narrow import ElementType, NarrowTensor, NarrowType, type_of, typed
from milliner.onnx.node import Node
from milliner.onnx.operators.minifloats import decoded, encoded


class Scaling(NamedTuple):
    scale: Tensor
    zero_point: Tensor | None

    def changed(self, change: Callable[[Tensor, str], Tensor]) -> "Scaling":
        """`change` takes each tensor, and what messages call it."""
        zero = self.zero_point
        return Scaling(
            change(self.scale, "the scale"),
            None if zero is None else typed(change(zero, "the zero point"), type_of(zero)),
        )


def scaling_at(node: Node, position: int, codes: Tensor | None = None) -> Scaling:
    """A scale and the zero point after it: those of `codes`, or else those to quantise with."""
    zero_point = node.optional(position + 1)
    if codes is not None:
        check_zero_point(zero_point, codes)
    return Scaling(checked_scale(node[position], divides=codes is None), zero_point)


def checked_scale(given: Tensor, *, divides: bool = False) -> Tensor:
    """ONNX allows a negative scale, and tools write 0 for a block of zeros."""
    scale = decoded(given)
    if not (scale.dtype.is_float or (divides and scale.dtype is ScalarType.int32)):
        raise InputError(f"a scale must be a float, not {type_of(given).name}")
    if (known := scale.known_value()) is not None:
        bad = ~np.isfinite(known) | ((known == 0) & divides)
        if bad.any():
            where = f" at {np.argwhere(bad)[0].tolist()}" if known.size > 1 else ""
            wanted = "finite and not 0" if divides else "finite"
            raise InputError(f"a scale must be {wanted}, but is {known[bad][0]}{where}")
    return scale


def check_zero_point(zero_point: Tensor | None, codes: Tensor) -> None:
    if zero_point is None:
        return
    if (own := type_of(zero_point)) != (wanted := type_of(codes)):
        raise InputError(f"the zero point must be {wanted.name} as its data is, not {own.name}")
    check_finite(zero_point)


def check_finite(zero_point: Tensor) -> None:
    known = decoded(zero_point).known_value() if type_of(zero_point).is_float else None
    if known is not None and not np.isfinite(known).all():
        raise InputError(f"a zero point must be finite, but is {known[~np.isfinite(known)][0]}")


def is_single(x: Tensor) -> bool:
    return all(size == 1 for size in x.shape)


def single(x: Tensor, subject: str) -> Tensor:
    """The one element of `x`, with rank 0."""
    require_shape(x, (1,) * x.ndim, f"{subject} must hold one element, not {list(x.shape)}")
    return x.reshape(()) if x.ndim else x


def spread(x: Tensor, subject: str, shape: shapes.Shape, axis: int) -> Tensor:
    """`x` in a shape that broadcasts to `shape`. A vector lies along `axis`."""
    if is_single(x) or not shape:
        return single(x, subject)
    is_vector = x.ndim == 1
    wanted = [shape[axis]] if is_vector else list(shape)
    misfit = f"{subject} must hold one element or have the shape {wanted}, not {list(x.shape)}"
    if x.ndim > len(shape):
        raise InputError(misfit)
    if is_vector and (behind := len(shape) - 1 - axis % len(shape)):
        x = x.reshape(x.shape + (1,) * behind)
    pairs = list(zip(x.shape, shape[len(shape) - x.ndim :], strict=True))
    if not all(may_equal(own, 1) or may_equal(own, size) for own, size in pairs):
        raise InputError(misfit)
    if not shapes.is_fixed(x.shape):
        x = es.Expand(x, [size if isinstance(own, Size) else own for own, size in pairs])
    require_shape(x, tuple(1 if own == 1 else size for own, size in pairs), misfit)
    return x


def in_blocks(
    convert: Callable[[Tensor, Scaling], Tensor], x: Tensor, how: Scaling, axis: int, block: int
) -> Tensor:
    """Apply `convert`, with a scale for each `block` elements along `axis`."""
    length = x.shape[axis]
    blocks = ceil_divide(length, block)
    if how.scale.shape[axis : axis + 1] == (1,) and isinstance(length, Size):
        require(x, f"one block of {block} is too few for {list(x.shape)}", block - length)
        blocks = 1
    wanted = shapes.resized(x.shape, axis, blocks)

    def fitted(given: Tensor, subject: str) -> Tensor:
        misfit = (
            f"with blocks of {block} along axis {axis} of {list(x.shape)}, {subject} must have "
            f"the shape {list(wanted)}, not {list(given.shape)}"
        )
        return shaped(given, wanted, misfit)

    how = how.changed(fitted)
    if blocks == 1:
        return convert(x, how)
    whole = shapes.resized(x.shape, axis, blocks * block)
    split = _lengthened(x, axis, whole[axis] - length).reshape(_split(wanted, axis, block))
    how = how.changed(lambda given, _: given.reshape(_split(wanted, axis, 1)))
    y = convert(typed(split, type_of(x)), how)
    return typed(cut(y.reshape(whole), axis, 0, length), type_of(y))


def _split(shape: shapes.Shape, axis: int, size: int) -> shapes.Shape:
    return *shape[: axis + 1], size, *shape[axis + 1 :]


def _lengthened(x: Tensor, axis: int, spare: Dim) -> Tensor:
    """Weights are padded now, so that they stay a constant."""
    if spare == 0 or (known := x.known_value()) is None:
        return padded_along(x, axis, 0, spare)
    known = np.pad(known, [(0, int(spare) * (at == axis)) for at in range(x.ndim)])
    return narrow.constant(
        x.builder, narrow.from_codes(known, x.kind) if isinstance(x, NarrowTensor) else known
    )


def dequantized(x: Tensor, how: Scaling) -> Tensor:
    zero_point = _unless_zero(how.zero_point)
    return es.Dequantize(decoded(x), how.scale, None if zero_point is None else decoded(zero_point))


def quantized(
    x: Tensor, how: Scaling, kind: ElementType, *, saturates: bool = True, opset: int = 21
) -> Tensor:
    """`x` and the scale have one type, in which they are divided."""
    if isinstance(kind, NarrowType) and kind.is_float:
        ratio = x / how.scale
        if (offset := _unless_zero(how.zero_point)) is not None:
            ratio += decoded(offset).astype(x.dtype)
        return encoded(ratio, kind, saturates, opset)
    zero_point = how.zero_point
    if zero_point is None:
        zero_point = x.builder.constant(0, narrow.storage_of(kind))
    limits = kind.limits if isinstance(kind, NarrowType) else ()
    return typed(es.Quantize(x, how.scale, zero_point, limits), kind)


def _unless_zero(x: Tensor | None) -> Tensor | None:
    known = None if x is None else x.known_value()
    return x if known is None or numerics.wide(known).any() else None
