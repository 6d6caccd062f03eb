"""Operators that rearrange, cut or join tensors."""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.conditions import may_equal
from milliner.dialects.es.slicing import Span, sliced, wrapped
from milliner.dialects.size import (
    Dim,
    Size,
    UndecidedError,
    ceil_divide,
    maximum,
    minimum,
    product,
)
from milliner.es import Tensor, TensorLike
from milliner.importing.common import (
    common_shape,
    cut,
    filled,
    iota,
    padded_along,
    padded_with,
    require,
    shaped,
    table,
    window,
    with_rank,
)
from milliner.onnx.node import Node, converts

# Exporters write the greatest 32- or 64-bit integer for "to the end".
_ENDS = 2**31 - 1, 2**31


@converts("Reshape")
def reshape(node: Node) -> Tensor:
    x, target = node[0], node.operands("shape", 1)
    if not node.attribute("allowzero"):
        if any(_is(size, 0) for size in target[x.ndim :]):
            raise InputError(f"cannot reshape {list(x.shape)} to {target}")
        target[: x.ndim] = map(_or_own, target, x.shape)
    if any(isinstance(size, Tensor) for size in target):
        target = _with_rest(x, target)
    return x.reshape([node.sizes.size(size, "shape") for size in target])


def _is(operand: Dim | Tensor, number: int) -> bool:
    return isinstance(operand, int) and operand == number


def _or_own(size: Dim | Tensor, own: Dim) -> Dim | Tensor:
    """A 0 stands for the axis's own size, unless it is a size that has turned out to be 0."""
    if isinstance(size, Tensor):
        return es.Where(size == 0, own, size)
    return own if size == 0 else size


def _with_rest(x: Tensor, target: list[Dim | Tensor]) -> list[Dim | Tensor]:
    """Unless another size is -1, any that data decides may be."""
    if any(_is(size, -1) for size in target):
        return target
    rest = product(x.shape) / -reduce(es.Mul, target, x.builder.constant(1))
    return [es.Where(n == -1, rest, n) if isinstance(n, Tensor) else n for n in target]


@converts("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node[0], node.attribute("axis")
    axis = axis if axis == x.ndim else shapes.axis(axis, x.ndim)
    return x.reshape(product(x.shape[:axis]), product(x.shape[axis:]))


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    x, axes = node[0], node.integers("axes", 1)
    if axes is None:
        sizes = [node.sizes.simplest(size) for size in x.shape]
        if doubtful := [n for n in sizes if isinstance(n, Size) and may_equal(n, 1)]:
            raise UndecidedError(f"with no axes, its rank depends on whether {doubtful[0]} is 1")
        axes = [axis for axis, size in enumerate(sizes) if size == 1]
    axes = list({shapes.axis(axis, x.ndim) for axis in axes})
    ones = shapes.reduce(x.shape, axes, keepdims=True)
    x = shaped(x, ones, f"cannot squeeze the axes {axes} of the shape {list(x.shape)}")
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
    x = node[0]
    shape = common_shape(x, x.shape, tuple(node.dims("shape", 1)))
    return x if shape == x.shape and not shapes.is_fixed(shape) else es.Expand(x, shape)


@converts("Tile")
def tile(node: Node) -> Tensor:
    x, repeats = node[0], node.dims("repeats", 1)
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
    is_listed = node.optional(1) is not None or node.attribute("split")
    if not (sizes := node.dims("split", 1) if is_listed else []):
        each = ceil_divide(total, node.output_count)
        sizes = [maximum(0, minimum(each, total - each * n)) for n in range(node.output_count)]
    misfit = f"cannot split {total} elements into {count} parts of sizes {sizes}"
    if not len(sizes) == count == node.output_count:
        raise InputError(misfit)
    require(x, misfit, sum(sizes) - total, total - sum(sizes), *sizes)
    ends = accumulate(sizes)
    return [cut(x, axis, end - size, size) for size, end in zip(sizes, ends, strict=True)]


@converts("Slice")
def slice_(node: Node) -> Tensor:
    x, starts, ends = node[0], node.operands("starts", 1), node.operands("ends", 2)
    axes = node.integers("axes", 3) or list(range(len(starts)))
    steps = (node.optional(4) is not None and node.operands("steps", 4)) or [1] * len(starts)
    if not len(starts) == len(ends) == len(shapes.axes(axes, x.ndim)) == len(steps):
        raise InputError("needs as many starts as ends, axes and steps")
    spans = [Span(0, size) for size in x.shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = x.shape[axis]
        if not isinstance(step, int):
            x = es.Gather(x, _strided_places(node, size, start, end, step), axis)
            spans[axis] = Span(0, x.shape[axis])
            continue
        first, last = (_bound(node, bound, size) for bound in (start, end))
        # Going backward from before the first element, Python takes nothing and ONNX takes it.
        if step < 0:
            first = node.sizes.simplest(maximum(wrapped(first, size), 0))
        span = sliced(size, first, last, step)
        spans[axis] = Span(
            node.sizes.simplest(span.start), node.sizes.simplest(span.size), span.step
        )
    return window(x, spans)


def _bound(node: Node, bound: Dim | Tensor, size: Dim) -> Dim:
    if isinstance(bound, Tensor):  # Measured from one before the first element.
        after = node.sizes.size(_clamped(bound, size, -1, size) + 1, "bound", size + 1)
        return after - 1 - size * (1 - minimum(after, 1))
    if isinstance(bound, int) and isinstance(size, Size) and abs(bound) in _ENDS:
        return bound * shapes.MAX_ELEMENTS
    return bound


def _clamped(bound: Tensor, size: Dim, low: TensorLike, high: TensorLike) -> Tensor:
    return es.Min(es.Max(es.Where(bound < 0, bound + size, bound), low), high)


def _strided_places(node: Node, size: Dim, *operands: Dim | Tensor) -> Tensor:
    """The places that a slice takes, where not even its direction is known."""
    start, end, step = (x if isinstance(x, Tensor) else node.builder.constant(x) for x in operands)
    step = es.Min(es.Max(step, -shapes.MAX_ELEMENTS), shapes.MAX_ELEMENTS)
    low = -(step < 0).astype("int64")
    start, end = _clamped(start, size, 0, low + size), _clamped(end, size, low, low + size)
    distance = es.Max(es.Where(step < 0, start - end, end - start), 0)
    count = es.Where(step == 0, -1, (distance + abs(step) - 1) / abs(step))
    return start + iota(node.builder, node.sizes.size(count, "length", size)) * step


@converts("Pad")
def pad(node: Node) -> Tensor:
    x, pads = node[0], node.operands("pads", 1)
    axes = node.integers("axes", 3) or range(x.ndim if pads else 0)
    mode = node.choice("mode", "constant", "edge", "reflect", "wrap")
    if (value := node.optional(2)) is None:
        value = filled(x, (), node.attribute("value", 0))
    if len(pads) != 2 * len(shapes.axes(axes, x.ndim)):
        raise InputError(f"needs two pads for each of {len(axes)} axes, not {pads}")
    begins: list[Dim] = [0] * x.ndim
    ends, removed = list(begins), [(begin, begin) for begin in begins]
    for axis, *both in zip(axes, pads, pads[len(axes) :], strict=False):
        (begins[axis], front), (ends[axis], back) = (_added_and_removed(node, n) for n in both)
        left = x.shape[axis] + begins[axis] + ends[axis] - front - back
        require(x, f"the pads of axis {axis} remove more than there is", left)
        removed[axis] = front, back

    def cropped(x: Tensor) -> Tensor:
        pairs = zip(x.shape, removed, strict=True)
        return window(
            x, [Span(a, node.sizes.simplest(maximum(n - a - b, 0))) for n, (a, b) in pairs]
        )

    if mode == "constant":
        return cropped(padded_with(value.reshape(()), x, begins, ends))
    x = cropped(x)
    for axis, widths in enumerate(zip(begins, ends, strict=True)):
        x = _repeat_edges(x, axis, widths, mode)
    return x


def _added_and_removed(node: Node, width: Dim | Tensor) -> tuple[Dim, Dim]:
    if isinstance(width, Tensor):
        return node.sizes.size(es.Max(width, 0), "pad"), node.sizes.size(-es.Min(width, 0), "crop")
    added = node.sizes.simplest(maximum(width, 0))
    return added, added - width


def _repeat_edges(x: Tensor, axis: int, widths: tuple[Dim, Dim], mode: str) -> Tensor:
    if widths == (0, 0):
        return x
    size = x.shape[axis]
    require(x, f"cannot pad an empty axis in the mode '{mode}'", maximum(size - 1, -sum(widths)))
    before, after = (
        es.Gather(x, table(_FOLDS[mode](iota(x.builder, width) + start, size)), axis)
        for start, width in zip((-widths[0], size), widths, strict=True)
    )
    return es.Concat([before, x, after], axis)


def _modulo(x: Tensor, divisor: Dim) -> Tensor:
    rest = es.Rem(x, divisor)
    return es.Where(rest < 0, rest + divisor, rest)


# The element that stands at each place outside an axis of `size`.
_FOLDS: dict[str, Callable[[Tensor, Dim], Tensor]] = {
    "edge": lambda at, size: es.Min(es.Max(at, 0), size - 1),
    "reflect": lambda at, size: abs(_modulo(at + size - 1, maximum(2 * size - 2, 1)) - size + 1),
    "wrap": _modulo,
}


@converts("CenterCropPad")
def center_crop_pad(node: Node) -> Tensor:
    x, sizes = node[0], node.dims("shape", 1)
    axes = node.attribute("axes") or range(x.ndim)
    misfit = f"needs a size for each of {len(axes)} axes, not {sizes}"
    if len(sizes) != len(shapes.axes(axes, x.ndim)):
        raise InputError(misfit)
    require(x, misfit, *sizes)
    for axis, size in zip((each % x.ndim for each in axes), sizes, strict=True):
        lack = maximum(size - x.shape[axis], 0)
        x = padded_along(x, axis, lack // 2, lack - lack // 2)
        x = cut(x, axis, (x.shape[axis] - size) // 2, size)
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
