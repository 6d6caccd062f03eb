"""Shape arithmetic: all that `es` knows about sizes and axes.

A rule raises `InputError` for sizes that can never fit, and demands the rest (`conditions.py`).
Only the int 1 broadcasts here. Where an open size may be 1, the builder has put an `Expand`.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.conditions import Complaint, agreed, demand, equality
from milliner.dialects.size import Dim, Size, UndecidedError, maximum, product

Shape: TypeAlias = tuple[Dim, ...]
Axes: TypeAlias = tuple[int, ...]

MAX_RANK = 32
MAX_ELEMENTS = 2**40


def checked(shape: Sequence[Dim]) -> Shape:
    demand(lambda: f"the shape {list(shape)} has a negative size", *shape)
    if len(shape) > MAX_RANK:
        raise UnsupportedError(f"a tensor has at most {MAX_RANK} axes, not {len(shape)}")
    if math.prod(size for size in shape if not isinstance(size, Size) and size) > MAX_ELEMENTS:
        raise UnsupportedError(f"the shape {list(shape)} is past the limit of 2**40 elements")
    return tuple(shape)


def is_fixed(sizes: Sequence[Dim]) -> bool:
    return not any(isinstance(size, Size) for size in sizes)


def fixed(sizes: Sequence[Dim]) -> tuple[int, ...]:
    """Raises `UndecidedError` if one of `sizes` is open."""
    return tuple(map(int, sizes))


def alike(complaint: Complaint, *shapes: Shape) -> Shape:
    """The shape of tensors that must all have the same one."""
    if len(set(map(len, shapes))) > 1:
        raise InputError(complaint())
    return tuple(agreed(complaint, *sizes) for sizes in zip(*shapes, strict=True))


def axis(position: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= position < rank:
        raise InputError(f"axis {position} is out of range for a tensor of rank {rank}")
    return position % rank


def axes(positions: Sequence[int], rank: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in ascending order."""
    found = sorted(axis(position, rank) for position in positions)
    if len(set(found)) != len(found):
        raise InputError(f"the axes {list(positions)} repeat")
    return tuple(found)


def broadcast(*shapes: Shape) -> Shape:
    def complaint() -> str:
        return f"the shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast"

    rank = max(map(len, shapes))
    columns = zip(*(padded(shape, rank) for shape in shapes), strict=True)
    return tuple(agreed(complaint, *([x for x in sizes if x != 1] or [1])) for sizes in columns)


def padded(shape: Shape, rank: int) -> Shape:
    """`shape` with ones in front, as broadcasting reads it."""
    return (1,) * (rank - len(shape)) + shape


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether it does at all sizes."""
    return len(shape) <= len(target) and all(
        size in (1, full) for size, full in zip(padded(shape, len(target)), target, strict=True)
    )


def expand(shape: Shape, target: Sequence[Dim]) -> Shape:
    """Unlike the other rules, this one stretches an open size that turns out to be 1."""

    def complaint() -> str:
        return f"the shape {list(shape)} does not broadcast to {list(target)}"

    if len(shape) > len(checked(target)):
        raise InputError(complaint())
    for size, full in zip(padded(shape, len(target)), target, strict=True):
        if size not in (1, full):
            demand(complaint, maximum(equality(size, full), equality(size, 1)))
    return tuple(target)


def fitted(shape: Shape, target: Shape) -> Shape:
    """`target`, to which an operand of `shape` must broadcast."""

    def complaint() -> str:
        return f"the shape {list(shape)} does not broadcast to {list(target)}"

    if len(shape) > len(target):
        raise InputError(complaint())
    for size, full in zip(padded(shape, len(target)), target, strict=True):
        if size != 1:
            agreed(complaint, size, full)
    return target


def reshape(shape: Shape, target: Sequence[Dim]) -> Shape:
    """`target`, where one size may be -1 for whatever is left."""

    def complaint() -> str:
        return f"cannot reshape {list(shape)} to {list(target)}"

    count, result = product(shape), tuple(target)
    if result.count(-1) == 1 and (known := -product(result)) != 0:
        result = tuple(count // known if size == -1 else size for size in result)
    demand(complaint, *result)
    agreed(complaint, product(result), count)
    return result


def transpose(shape: Shape, perm: Sequence[int]) -> Shape:
    if sorted(perm) != list(range(len(shape))):
        raise InputError(f"{list(perm)} is not a permutation of {len(shape)} axes")
    return tuple(shape[position] for position in perm)


def swap_last_axes(rank: int) -> tuple[int, ...]:
    """The permutation that transposes each matrix of a stack."""
    return (*range(rank - 2), rank - 1, rank - 2)


def window(
    shape: Shape, starts: Sequence[Dim], sizes: Sequence[Dim], steps: Sequence[int]
) -> Shape:
    if not len(shape) == len(starts) == len(sizes) == len(steps):
        raise InputError(f"needs a start, a size and a step for each of {len(shape)} axes")
    for along in zip(shape, starts, sizes, steps, strict=True):
        _stay_inside(*along)
    return checked(sizes)


def _stay_inside(full: Dim, start: Dim, size: Dim, step: int) -> None:
    if step == 0:
        raise InputError("a step cannot be 0")
    least, greatest = (start, start + (size - 1) * step)[:: 1 if step > 0 else -1]
    demand(
        lambda: f"{size} elements from {start} by {step} leave an axis of {full}",
        maximum(least, -size),
        maximum(full - 1 - greatest, -size),
    )


def concat(shapes: Sequence[Shape], position: int) -> Shape:
    along = axis(position, len(shapes[0]))

    def joined(shape: Shape, rest: Shape) -> Shape:
        def complaint() -> str:
            return f"cannot join {list(shapes[0])} and {list(shape)} along axis {position}"

        if len(shape) != len(rest):
            raise InputError(complaint())
        return alike(complaint, rest, resized(shape, along, 0))

    rest = resized(shapes[0], along, 0)
    for shape in shapes[1:]:
        rest = joined(shape, rest)
    return resized(rest, along, sum(shape[along] for shape in shapes))


def resized(shape: Shape, along: int, size: Dim) -> Shape:
    return (*shape[:along], size, *shape[along + 1 :])


def gather(shape: Shape, indices: Shape, position: int) -> Shape:
    along = axis(position, len(shape))
    return shape[:along] + indices + shape[along + 1 :]


def reduce(shape: Shape, positions: Sequence[int], keepdims: bool) -> Shape:
    reduced = axes(positions, len(shape))
    if keepdims:
        return tuple(1 if along in reduced else size for along, size in enumerate(shape))
    return tuple(size for along, size in enumerate(shape) if along not in reduced)


def matmul(a: Shape, b: Shape) -> Shape:
    def complaint() -> str:
        return f"cannot multiply matrices of shapes {list(a)} and {list(b)}"

    if not a or not b:
        raise InputError(complaint())
    agreed(complaint, a[-1], b[-2:][0])
    columns = b[-1:] if len(b) > 1 else ()
    return broadcast(a[:-2], b[:-2]) + a[-2:-1] + columns


def attention(q: Shape, k: Shape, v: Shape, *masks: Shape) -> Shape:
    def complaint() -> str:
        return (
            "needs q [..., Sq, D], k [..., Sk, D] and v [..., Sk, Dv], "
            f"not {list(q)}, {list(k)} and {list(v)}"
        )

    if not len(q) == len(k) == len(v) >= 2:
        raise InputError(complaint())
    stack = alike(complaint, q[:-2], k[:-2], v[:-2])
    _, keys = alike(complaint, (q[-1], k[-2]), (k[-1], v[-2]))
    for mask in masks:
        fitted(mask, (*stack, q[-2], keys))
    return (*stack, q[-2], v[-1])


def pad(shape: Shape, before: Sequence[Dim], after: Sequence[Dim]) -> Shape:
    def complaint() -> str:
        return f"needs two pads, 0 or more, for each of {len(shape)} axes"

    if not len(shape) == len(before) == len(after):
        raise InputError(complaint())
    demand(complaint, *before, *after)
    return tuple(a + size + b for size, a, b in zip(shape, before, after, strict=True))


def span(window: int, dilation: int) -> int:
    """How many elements lie from a window's first to its last."""
    return (window - 1) * dilation + 1


def pool(
    shape: Shape, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Shape:
    sizes = shape[2:]
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"an image is [N, C] and 1 to 3 more axes, not {list(shape)}")
    for name, numbers in {"window": window, "strides": strides, "dilations": dilations}.items():
        if len(numbers) != len(sizes) or min(numbers) < 1:
            raise InputError(
                f"needs {len(sizes)} positive numbers for '{name}', not {list(numbers)}"
            )
    spare = [size - reach for size, reach in zip(sizes, map(span, window, dilations), strict=True)]
    demand(lambda: f"the window {list(window)} does not fit in {list(sizes)}", *spare)
    return shape[:2] + tuple(room // step + 1 for room, step in zip(spare, strides, strict=True))


def image_pads(pads: Sequence[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The pads before and after every axis, from the begins and then ends of the spatial ones."""
    half = len(pads) // 2
    return (0, 0, *pads[:half]), (0, 0, *pads[half:])


def conv(
    x: Shape,
    w: Shape,
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    group: int,
) -> Shape:
    def complaint() -> str:
        return f"weights {list(w)} in {group} groups do not fit the image {list(x)}"

    if not is_fixed(w):
        raise UndecidedError(f"its weights need a fixed shape, not {list(w)}")
    if len(x) != len(w) or len(x) < 3 or group < 1 or w[0] % group:
        raise InputError(complaint())
    agreed(complaint, x[1], w[1] * group)
    return resized(pool(pad(x, *image_pads(pads)), fixed(w[2:]), strides, dilations), 1, w[0])
