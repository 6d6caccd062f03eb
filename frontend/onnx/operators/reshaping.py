"""Operators that rearrange, cut or join tensors."""

import math
from collections.abc import Callable
from itertools import accumulate

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.types import Array
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.common import along, counting, filled, padded_along, with_rank


@converts("Reshape")
def reshape(node: Node) -> Tensor:
    x, target = node[0], node.required_integers("shape", 1)
    if not node.attribute("allowzero"):
        if 0 in target[x.ndim :]:
            raise InputError(f"cannot reshape {list(x.shape)} to {target}")
        target = [size or x.shape[axis] for axis, size in enumerate(target)]
    return x.reshape(target)


@converts("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node[0], node.attribute("axis")
    axis = axis if axis == x.ndim else shapes.axis(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    x, axes = node[0], node.integers("axes", 1)
    if axes is None:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = list({shapes.axis(axis, x.ndim) for axis in axes})
    if any(x.shape[axis] != 1 for axis in axes):
        raise InputError(f"cannot squeeze the axes {axes} of the shape {list(x.shape)}")
    return x.reshape(shapes.reduce(x.shape, axes, keepdims=False))


@converts("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    sizes, axes = list(node[0].shape), node.required_integers("axes", 1)
    for axis in shapes.axes(axes, len(sizes) + len(axes)):
        sizes.insert(axis, 1)
    return node[0].reshape(sizes)


@converts("Transpose")
def transpose(node: Node) -> Tensor:
    perm = node.attribute("perm")
    return node[0].T if perm is None else node[0].transpose(perm)


@converts("Expand")
def expand(node: Node) -> Tensor:
    target = tuple(node.required_integers("shape", 1))
    return es.Expand(node[0], shapes.broadcast(node[0].shape, target))


@converts("Tile")
def tile(node: Node) -> Tensor:
    x, repeats = node[0], node.required_integers("repeats", 1)
    if len(repeats) != x.ndim:
        raise InputError(f"needs a count for each of {x.ndim} axes, not {repeats}")
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = x.reshape([size for own in x.shape for size in (1, own)])
    repeated = es.Expand(spaced, [size for pair in pairs for size in pair])
    return repeated.reshape([count * size for count, size in pairs])


@converts("Concat")
def concat(node: Node) -> Tensor:
    return es.Concat(node.inputs, node.attribute("axis", 1))


@converts("Split")
def split(node: Node) -> list[Tensor]:
    x, count = node[0], node.attribute("num_outputs", node.output_count)
    axis = shapes.axis(node.attribute("axis", 0), x.ndim)
    total = x.shape[axis]
    if not (sizes := node.integers("split", 1)):
        each = -(-total // node.output_count)
        sizes = [max(0, min(each, total - each * part)) for part in range(node.output_count)]
    if not len(sizes) == count == node.output_count or sum(sizes) != total or min(sizes) < 0:
        raise InputError(f"cannot split {total} elements into {count} parts of sizes {sizes}")
    ends = accumulate(sizes)
    return [along(x, axis, slice(end - size, end)) for size, end in zip(sizes, ends, strict=True)]


@converts("Slice")
def slice_(node: Node) -> Tensor:
    x = node[0]
    starts, ends = node.required_integers("starts", 1), node.required_integers("ends", 2)
    axes = node.integers("axes", 3) or list(range(len(starts)))
    steps = node.integers("steps", 4) or [1] * len(starts)
    if not len(starts) == len(ends) == len(shapes.axes(axes, x.ndim)) == len(steps):
        raise InputError("needs as many starts as ends, axes and steps")
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backward from before the first element, Python takes nothing and ONNX takes it.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]


@converts("Pad")
def pad(node: Node) -> Tensor:
    x, pads = node[0], node.required_integers("pads", 1)
    axes = node.integers("axes", 3) or range(x.ndim if pads else 0)
    mode = node.choice("mode", "constant", "edge", "reflect", "wrap")
    if (value := node.optional(2)) is None:
        value = filled(x, (), node.attribute("value", 0))
    if len(pads) != 2 * len(shapes.axes(axes, x.ndim)):
        raise InputError(f"needs two pads for each of {len(axes)} axes, not {pads}")
    begins, ends, kept = [0] * x.ndim, [0] * x.ndim, [slice(None)] * x.ndim
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if x.shape[axis] + before + after < 0:
            raise InputError(f"the pads {pads} remove more than there is")
        begins[axis], ends[axis] = max(before, 0), max(after, 0)
        kept[axis] = slice(max(-before, 0), after if after < 0 else None)
    if mode == "constant":
        return _pad_with(value.reshape(()), x, begins, ends)[tuple(kept)]
    x = x[tuple(kept)]
    for axis, widths in enumerate(zip(begins, ends, strict=True)):
        x = _repeat_edges(x, axis, widths, mode)
    return x


def _pad_with(value: Tensor, x: Tensor, begins: list[int], ends: list[int]) -> Tensor:
    if not any(begins + ends):
        return x
    if (known := value.known_value()) is not None and float(known) == known.item():
        return es.Pad(x, begins, ends, float(known))
    return es.Where(
        es.Pad(es.Expand(x.builder.constant(True), x.shape), begins, ends),
        es.Pad(x, begins, ends),
        value,
    )


def _repeat_edges(x: Tensor, axis: int, widths: tuple[int, int], mode: str) -> Tensor:
    if not any(widths):
        return x
    if not (size := x.shape[axis]):
        raise InputError(f"cannot pad an empty axis in the mode '{mode}'")
    before, after = (
        es.Gather(x, _FOLDS[mode](places, size), axis)
        for places in (counting(widths[0]) - widths[0], counting(widths[1]) + size)
    )
    return es.Concat([before, x, after], axis)


# The element that stands at each place outside an axis of `size`.
_FOLDS: dict[str, Callable[[Array, int], Array]] = {
    "edge": lambda at, size: at.clip(0, size - 1),
    "reflect": lambda at, size: abs((at + size - 1) % max(2 * size - 2, 1) - size + 1),
    "wrap": lambda at, size: at % size,
}


@converts("CenterCropPad")
def center_crop_pad(node: Node) -> Tensor:
    x, sizes = node[0], node.required_integers("shape", 1)
    axes = node.attribute("axes") or range(x.ndim)
    if len(sizes) != len(shapes.axes(axes, x.ndim)) or min(sizes, default=0) < 0:
        raise InputError(f"needs a size for each of {len(axes)} axes, not {sizes}")
    for axis, size in zip((each % x.ndim for each in axes), sizes, strict=True):
        lack = max(size - x.shape[axis], 0)
        x = padded_along(x, axis, lack // 2, lack - lack // 2)
        start = (x.shape[axis] - size) // 2
        x = along(x, axis, slice(start, start + size))
    return x


@converts("DepthToSpace", "SpaceToDepth")
def move_blocks(node: Node) -> Tensor:
    x, block = with_rank(node[0], 4, 4), node.attribute("blocksize")
    batch, depth, height, width = x.shape
    depth_first = node.choice("mode", "DCR", "CRD") == "CRD"
    if block < 1:
        raise InputError(f"the block size must be at least 1, not {block}")
    if node.op_type == "SpaceToDepth":
        height, width = height // block, width // block
        x = x.reshape(batch, depth, height, block, width, block)
        x = x.transpose((0, 1, 3, 5, 2, 4) if depth_first else (0, 3, 5, 1, 2, 4))
        return x.reshape(batch, depth * block**2, height, width)
    depth //= block**2
    if depth_first:
        x = x.reshape(batch, depth, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    else:
        x = x.reshape(batch, block, block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    return x.reshape(batch, depth, height * block, width * block)
