"""Shape arithmetic: all that `es` knows about sizes and axes."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from milliner.dialects.errors import InputError, UnsupportedError

Shape: TypeAlias = tuple[int, ...]

MAX_RANK = 32
MAX_ELEMENTS = 2**40


def checked(shape: Sequence[int]) -> Shape:
    if any(size < 0 for size in shape):
        raise InputError(f"the shape {list(shape)} has a negative size")
    if len(shape) > MAX_RANK:
        raise UnsupportedError(f"a tensor has at most {MAX_RANK} axes, not {len(shape)}")
    if math.prod(size for size in shape if size) > MAX_ELEMENTS:
        raise UnsupportedError(f"the shape {list(shape)} is past the limit of 2**40 elements")
    return tuple(shape)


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
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*(padded(shape, rank) for shape in shapes), strict=True):
        others = set(sizes) - {1}
        if len(others) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise InputError(f"the shapes {listed} do not broadcast")
        result.append(others.pop() if others else 1)
    return tuple(result)


def padded(shape: Shape, rank: int) -> Shape:
    """`shape` with ones in front, as broadcasting reads it."""
    return (1,) * (rank - len(shape)) + shape


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(
        size in (1, full) for size, full in zip(padded(shape, len(target)), target, strict=True)
    )


def expand(shape: Shape, target: Sequence[int]) -> Shape:
    if not broadcasts_to(shape, checked(target)):
        raise InputError(f"the shape {list(shape)} does not broadcast to {list(target)}")
    return tuple(target)


def reshape(shape: Shape, target: Sequence[int]) -> Shape:
    """`target`, where one size may be -1 for whatever is left."""
    count, result = math.prod(shape), tuple(target)
    if result.count(-1) == 1 and (known := -math.prod(result)) > 0:
        result = tuple(count // known if size == -1 else size for size in result)
    if math.prod(result) != count or any(size < 0 for size in result):
        raise InputError(f"cannot reshape {list(shape)} to {list(target)}")
    return result


def transpose(shape: Shape, perm: Sequence[int]) -> Shape:
    if sorted(perm) != list(range(len(shape))):
        raise InputError(f"{list(perm)} is not a permutation of {len(shape)} axes")
    return tuple(shape[position] for position in perm)


def swap_last_axes(rank: int) -> tuple[int, ...]:
    """The permutation that transposes each matrix of a stack."""
    return (*range(rank - 2), rank - 1, rank - 2)


def window(
    shape: Shape, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int]
) -> Shape:
    if not len(shape) == len(starts) == len(sizes) == len(steps):
        raise InputError(f"needs a start, a size and a step for each of {len(shape)} axes")
    for full, start, size, step in zip(shape, starts, sizes, steps, strict=True):
        if step == 0:
            raise InputError("a step cannot be 0")
        if size > 0 and not (0 <= start < full and 0 <= start + (size - 1) * step < full):
            raise InputError(f"{size} elements from {start} by {step} leave an axis of {full}")
    return checked(sizes)


def window_of(ranges: Sequence[range]) -> tuple[Shape, Shape, Shape]:
    """The starts, sizes and steps that take these positions of each axis."""
    return (
        tuple(each.start if each else 0 for each in ranges),
        tuple(len(each) for each in ranges),
        tuple(each.step if len(each) > 1 else 1 for each in ranges),
    )


def concat(shapes: Sequence[Shape], position: int) -> Shape:
    first = shapes[0]
    along = axis(position, len(first))
    for shape in shapes:
        if len(shape) != len(first) or resized(shape, along, 0) != resized(first, along, 0):
            raise InputError(f"cannot join {list(first)} and {list(shape)} along axis {position}")
    return resized(first, along, sum(shape[along] for shape in shapes))


def resized(shape: Shape, along: int, size: int) -> Shape:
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
    if not a or not b or a[-1] != b[-2:][0]:
        raise InputError(f"cannot multiply matrices of shapes {list(a)} and {list(b)}")
    columns = b[-1:] if len(b) > 1 else ()
    return broadcast(a[:-2], b[:-2]) + a[-2:-1] + columns


def attention(q: Shape, k: Shape, v: Shape, *masks: Shape) -> Shape:
    ranks_agree = len(q) == len(k) == len(v) >= 2
    if not ranks_agree or q[:-2] != k[:-2] or q[-1] != k[-1] or k[:-1] != v[:-1]:
        raise InputError(
            "needs q [..., Sq, D], k [..., Sk, D] and v [..., Sk, Dv], "
            f"not {list(q)}, {list(k)} and {list(v)}"
        )
    for mask in masks:
        expand(mask, (*q[:-1], k[-2]))
    return (*q[:-1], v[-1])


def pad(shape: Shape, before: Sequence[int], after: Sequence[int]) -> Shape:
    if not len(shape) == len(before) == len(after) or min([0, *before, *after]) < 0:
        raise InputError(f"needs two pads, 0 or more, for each of {len(shape)} axes")
    return tuple(map(sum, zip(shape, before, after, strict=True)))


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
    if min(spare) < 0:
        raise InputError(f"the window {list(window)} does not fit in {list(sizes)}")
    return shape[:2] + tuple(room // step + 1 for room, step in zip(spare, strides, strict=True))


def image_pads(pads: Sequence[int]) -> tuple[Shape, Shape]:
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
    if len(x) != len(w) or len(x) < 3 or group < 1 or x[1] != w[1] * group or w[0] % group:
        raise InputError(f"weights {list(w)} in {group} groups do not fit the image {list(x)}")
    return resized(pool(pad(x, *image_pads(pads)), w[2:], strides, dilations), 1, w[0])
