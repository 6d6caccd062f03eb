"""Resize, one axis at a time: a few gathers, each times constant weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.types import Array
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.common import counting, filled, precise

_TRANSFORMS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
)  # fmt: skip

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}

_FEW_TAPS = 4


@dataclass
class _Axis:
    number: int
    old: int
    new: int
    exact: float  # The new size, before it is rounded.
    region: tuple[float, float]

    def sources(self, transform: str) -> Any:
        """The place in the old axis of each new element."""
        at, last = counting(self.new).astype(float), self.old - 1
        centres = (at + 0.5) * self.old / self.exact
        start, end = self.region
        match transform:
            case "half_pixel_symmetric":
                return centres - 0.5 + self.old / 2 * (1 - self.new / self.exact)
            case "pytorch_half_pixel" | "align_corners" if self.new == 1:
                return at
            case "align_corners":
                return at * last / (self.new - 1)
            case "asymmetric":
                return at * self.old / self.exact
            case "tf_half_pixel_for_nn":
                return centres
            case "tf_crop_and_resize" if self.new == 1:
                return at + (start + end) / 2 * last
            case "tf_crop_and_resize":
                return start * last + at * (end - start) * last / (self.new - 1)
        return centres - 0.5


@converts("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    mode, is_old = node.choice("mode", "nearest", "linear", "bilinear", "cubic"), node.version < 11
    transform = node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    transform = "asymmetric" if is_old else transform
    rounding = node.choice("nearest_mode", *_ROUNDINGS)
    node.ignore("antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value")
    crops = transform == "tf_crop_and_resize"
    x = node[0] if mode == "nearest" else precise(node[0])
    axes, inside = _axes(node, crops), []
    if any(axis.new == 0 for axis in axes):
        new = {axis.number: axis.new for axis in axes}
        return filled(node[0], tuple(new.get(at, size) for at, size in enumerate(x.shape)))
    for axis in sorted(axes, key=_precedence):
        if axis.exact == axis.old and axis.region == (0, 1):
            continue  # Even `tf_half_pixel_for_nn` leaves it alone.
        places = axis.sources(transform)
        if crops:
            inside.append(_along((places >= 0) & (places <= axis.old - 1), axis, x))
        if np.array_equal(places, counting(axis.old)):
            continue
        if mode == "nearest":
            rounding = ("ceil" if axis.exact < axis.old else "floor") if is_old else rounding
            # In float32, as runtimes have it, an inexact scale does not tip a place over.
            x = _take(x, _ROUNDINGS[rounding](places.round(9).astype(np.float32)), axis)
        else:
            x = _blend(x, *_taps(node, places, axis), axis)
    for each in inside:
        outside = node.attribute("extrapolation_value")
        x = es.Where(each, x, outside if x.dtype.is_float else np.rint(outside))
    rounds = x.dtype.is_float and not node[0].dtype.is_float
    return (es.Round(x) if rounds else x).astype(node[0].dtype)


def _precedence(axis: _Axis) -> tuple[bool, int]:
    """Shrink first. The last axis is gathered element by element, so it gets the smallest image."""
    grows = axis.new > axis.old
    return grows, -axis.number if grows else axis.number


def _axes(node: Node, crops: bool) -> list[_Axis]:
    shape = node[0].shape
    numbers = [shapes.axis(n, len(shape)) for n in node.attribute("axes") or range(len(shape))]
    olds, count = [shape[number] for number in numbers], len(shapes.axes(numbers, len(shape)))
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")

    def numbers_in(position: int, wanted: int, *, decides_shape: bool = True) -> list[float]:
        if (given := node.optional(position)) is None or 0 in given.shape:
            return []
        if given.shape != (wanted,):
            raise InputError(f"input {position} must hold {wanted} numbers")
        found = node.known(position, decides_shape=decides_shape).astype(float)
        if not np.isfinite(found).all():
            raise InputError(f"input {position} must hold finite numbers")
        return list(found)

    scales = node.attribute("scales") or numbers_in(1 if node.version < 11 else 2, count)
    if node.version == 1:
        scales = [1, 1, node.attribute("height_scale"), node.attribute("width_scale")]
    sizes = numbers_in(3, count)
    if len(scales) + len(sizes) != count or not all(0 <= x < math.inf for x in scales + sizes):
        raise InputError(f"needs either {count} scales or {count} sizes, none negative")
    if 0 in olds and (
        policy != "stretch" or any(n and not o for n, o in zip(sizes, olds, strict=False))
    ):
        raise InputError("cannot stretch an empty axis")
    region = numbers_in(1, 2 * count, decides_shape=not sizes) if crops else []
    region = region or [0.0] * count + [1.0] * count
    if scales:
        exact = [old * scale for old, scale in zip(olds, scales, strict=True)]
        news = [int(np.float32(min(size, shapes.MAX_ELEMENTS))) for size in exact]
    elif policy == "stretch":
        exact, news = sizes, list(map(int, sizes))
    else:
        choose = min if policy == "not_larger" else max
        scale = choose(size / old for size, old in zip(sizes, olds, strict=True))
        exact = [old * scale for old in olds]
        news = [int(size + 0.5) for size in exact]
    regions = zip(region, region[count:], strict=False)
    return list(map(_Axis, numbers, olds, news, exact, regions))


def _taps(node: Node, places: Array, axis: _Axis) -> tuple[Array, Array]:
    """The neighbours of each place and their weights, both [taps, new]."""
    cubic, a = node.attribute("mode") == "cubic", node.attribute("cubic_coeff_a")
    squeeze = min(axis.exact / axis.old, 1) if node.attribute("antialias") else 1
    reach = math.ceil((2 if cubic else 1) / squeeze)
    neighbours = np.floor(places) + counting(2 * reach)[:, None] - (reach - 1)
    d = abs(neighbours - places) * squeeze
    if cubic:
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2
        weights = np.where(d <= 1, near, np.where(d < 2, far, 0))
    else:
        weights = np.maximum(1 - d, 0)
    if node.attribute("exclude_outside"):
        weights *= (neighbours >= 0) & (neighbours < axis.old)
    total = weights.sum(0)
    return neighbours, weights / np.where(total == 0, 1, total)


def _blend(x: Tensor, neighbours: Array, weights: Array, axis: _Axis) -> Tensor:
    weights = weights.astype(x.dtype.numpy)
    if len(weights) > _FEW_TAPS:
        return es.ReduceSum(_take(x, neighbours, axis) * _along(weights, axis, x), axis.number)
    pairs = zip(neighbours, weights, strict=True)
    terms = [_take(x, places, axis) * _along(weight, axis, x) for places, weight in pairs]
    return sum(terms[1:], terms[0])


def _take(x: Tensor, places: Array, axis: _Axis) -> Tensor:
    """Places past an end repeat it. To repeat each element alike takes only a view."""
    indices, times = places.clip(0, axis.old - 1).astype(np.int32), axis.new // axis.old
    if np.array_equal(indices, counting(axis.old).repeat(times)):
        spaced = x[(*[slice(None)] * (axis.number + 1), None)]
        repeated = es.Expand(spaced, shapes.resized(spaced.shape, axis.number + 1, times))
        return repeated.reshape(shapes.resized(x.shape, axis.number, axis.new))
    return es.Gather(x, indices, axis.number)


def _along(table: Array, axis: _Axis, x: Tensor) -> Array:
    return table.reshape(table.shape + (1,) * (x.ndim - 1 - axis.number))
