"""Resize, one axis at a time: a few gathers, each times weights.

The tables of places and weights are built as tensors, and are constants at fixed sizes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.size import (
    Dim,
    Size,
    exact_quotient,
    maximum,
    typical,
)
from milliner.es import Tensor
from milliner.importing.common import (
    MAX_KNOWN_ELEMENTS,
    counting,
    filled,
    iota,
    precise,
    require,
    table,
)
from milliner.onnx.node import Node, converts

_TRANSFORMS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
)  # fmt: skip

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: es.Ceil(x - 0.5),
    "round_prefer_ceil": lambda x: es.Floor(x + 0.5),
    "floor": es.Floor,
    "ceil": es.Ceil,
}

_DRIFTING = "align_corners", "tf_crop_and_resize"
_FEW_TAPS = 4


@dataclass
class _Axis:
    number: int
    old: Dim
    new: Dim
    exact: Tensor  # The new size in float64, before it is rounded.
    scale: float | None  # If it is the same at every call.
    region: tuple[float, float]

    def real(self, size: Dim | float) -> Tensor:
        return self.exact.builder.constant(size, "float64")

    def sources(self, transform: str) -> Tensor:
        """The place in the old axis of each new element."""
        at = iota(self.exact.builder, self.new).astype("float64")
        old, new = self.real(self.old), self.real(self.new)
        centres, last = (at + 0.5) * old / self.exact, old - 1
        start, end = self.region
        match transform:
            case "half_pixel_symmetric":
                return centres - 0.5 + old / 2 * (1 - new / self.exact)
            case "pytorch_half_pixel":
                return es.Where(new == 1, at, centres - 0.5)
            case "align_corners":
                return es.Where(new == 1, at, at * last / (new - 1))
            case "asymmetric":
                return at * old / self.exact
            case "tf_half_pixel_for_nn":
                return es.Where(self.exact == old, at, centres)
            case "tf_crop_and_resize":
                spread = start * last + at * (end - start) * last / (new - 1)
                return es.Where(new == 1, at + (start + end) / 2 * last, spread)
        return centres - 0.5

    def nearest(self, transform: str, rounding: str) -> Tensor:
        # In float32, as runtimes have it, an inexact scale does not tip a place over.
        places = (es.Round(self.sources(transform) * 1e9) / 1e9).astype("float32")
        if rounding:
            return self.clipped(_ROUNDINGS[rounding](places))
        shrinks = self.exact < self.real(self.old)
        return self.clipped(es.Where(shrinks, es.Ceil(places), es.Floor(places)))

    def clipped(self, places: Tensor) -> Tensor:
        """Places past an end repeat it."""
        return table(es.Min(es.Relu(places.astype("int32")), self.old - 1))

    def repeats(self, transform: str, rounding: str) -> int | None:
        """How often the nearest elements repeat each old one, if it is the same for all."""
        if isinstance(self.old, Size):  # A short axis shows the pattern, unless that drifts.
            times = exact_quotient(self.new, self.old)
            if not isinstance(times, int) or times != self.scale or transform in _DRIFTING:
                return None
            short = replace(self, old=3, new=3 * times, exact=self.real(3 * times))
            return short.repeats(transform, rounding)
        return _repeats_in(self.nearest(transform, rounding), self)


@converts("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    mode, is_old = node.choice("mode", "nearest", "linear", "bilinear", "cubic"), node.version < 11
    transform = node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    transform = "asymmetric" if is_old else transform
    rounding = "" if is_old else node.choice("nearest_mode", *_ROUNDINGS)
    node.ignore("antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value")
    crops = transform == "tf_crop_and_resize"
    x = node[0] if mode == "nearest" else precise(node[0])
    axes, inside = _axes(node, crops), []
    if any(axis.new == 0 for axis in axes):
        new = {axis.number: axis.new for axis in axes}
        return filled(node[0], tuple(new.get(at, size) for at, size in enumerate(x.shape)))
    for axis in sorted(axes, key=_precedence):
        if axis.scale == 1 and axis.region == (0, 1):
            continue  # Even `tf_half_pixel_for_nn` leaves it alone.
        if isinstance(axis.new, int) and axis.new > MAX_KNOWN_ELEMENTS:
            raise UnsupportedError(f"a table of {axis.new} indices is past the limit of 2**24")
        places = axis.sources(transform)
        if crops:
            inside.append(_along((places >= 0) & (places <= axis.old - 1), axis, x))
        known = places.known_value()
        if known is not None and len(known) == axis.old and (known == counting(len(known))).all():
            continue
        if mode != "nearest":
            x = _blend(x, *_taps(node, places, axis), axis)
        elif times := axis.repeats(transform, rounding):
            x = _repeated(x, times, axis)
        else:
            x = es.Gather(x, axis.nearest(transform, rounding), axis.number)
    for each in inside:
        outside = node.attribute("extrapolation_value")
        x = es.Where(each, x, outside if x.dtype.is_float else np.rint(outside))
    rounds = x.dtype.is_float and not node[0].dtype.is_float
    return (es.Round(x) if rounds else x).astype(node[0].dtype)


def _precedence(axis: _Axis) -> tuple[bool, int]:
    """Shrink first. The last axis is gathered element by element, so it gets the smallest image."""
    grows = typical(axis.new) > typical(axis.old)
    return grows, -axis.number if grows else axis.number


def _axes(node: Node, crops: bool) -> list[_Axis]:
    shape = node[0].shape
    numbers = [shapes.axis(n, len(shape)) for n in node.attribute("axes") or range(len(shape))]
    olds, count = [shape[number] for number in numbers], len(shapes.axes(numbers, len(shape)))
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")

    def is_given(position: int, wanted: int) -> bool:
        if (given := node.optional(position)) is None or 0 in given.shape:
            return False
        if shapes.fixed(given.shape) != (wanted,):
            raise InputError(f"input {position} must hold {wanted} numbers")
        if (known := given.known_value()) is not None and not np.isfinite(known).all():
            raise InputError(f"input {position} must hold finite numbers")
        return True

    def real(number: Dim | float | Tensor) -> Tensor:
        if isinstance(number, Tensor):
            return number.astype("float64")
        return node.builder.constant(number, "float64")

    def whole(size: Tensor) -> Dim:
        return node.sizes.size(es.Min(size, shapes.MAX_ELEMENTS).astype("int64"), "size")

    position = 1 if node.version < 11 else 2
    scales = node.attribute("scales") or []
    if node.version == 1:
        scales = [1, 1, node.attribute("height_scale"), node.attribute("width_scale")]
    elif not scales and is_given(position, count):
        scales = node.sizes.floats(node[position])
    sizes = node.dims("sizes", 3) if is_given(3, count) else []
    misfit = f"needs either {count} scales or {count} sizes, none negative"
    numeric = [scale for scale in scales if not isinstance(scale, Tensor)]
    if len(scales) + len(sizes) != count or not all(0 <= x < math.inf for x in numeric):
        raise InputError(misfit)
    require(node[0], misfit, *sizes)
    stretched = [-size if policy == "stretch" else -1 for size in sizes]
    filled_axes = (maximum(old - 1, idle) for old, idle in zip(olds, stretched, strict=False))
    require(node[0], "cannot stretch an empty axis", *filled_axes)
    region = [0.0] * count + [1.0] * count
    if crops and is_given(1, 2 * count):
        region = list(node.known(1, decides_shape=not sizes).astype(float))
    if scales:
        exact = [real(old) * real(scale) for old, scale in zip(olds, scales, strict=True)]
        news = [whole(size.astype("float32")) for size in exact]
    elif policy == "stretch":
        exact, news = list(map(real, sizes)), sizes
    else:
        ratios = [real(size) / real(old) for size, old in zip(sizes, olds, strict=True)]
        ratio = reduce(es.Min if policy == "not_larger" else es.Max, ratios)
        exact = [real(old) * ratio for old in olds]
        news = [whole(size + 0.5) for size in exact]

    def scale_of(at: int) -> float | None:
        if (ratio := (exact[at] / real(olds[at])).known_value()) is not None:
            return float(ratio)
        if scales:
            return None if isinstance(scales[at], Tensor) else float(scales[at])
        is_whole = policy == "stretch" and olds[at] != 0
        times = exact_quotient(news[at], olds[at]) if is_whole else None
        return times if isinstance(times, int) else None

    regions = zip(region, region[count:], strict=False)
    return list(map(_Axis, numbers, olds, news, exact, map(scale_of, range(count)), regions))


def _taps(node: Node, places: Tensor, axis: _Axis) -> tuple[Tensor, Tensor]:
    """The neighbours of each place and their weights, both [taps, new]."""
    cubic, a = node.attribute("mode") == "cubic", node.attribute("cubic_coeff_a")
    squeeze: float | Tensor = 1
    reach: Dim = 2 if cubic else 1
    if node.attribute("antialias"):
        squeeze = es.Min(axis.exact / axis.real(axis.old), 1)
        squeeze = squeeze if axis.scale is None else axis.real(min(axis.scale, 1))
        most = es.Where(axis.real(axis.new) == 0, 1, es.Ceil(axis.real(reach) / squeeze))
        reach = node.sizes.size(most.astype("int64"), "taps")
    offsets = iota(places.builder, 2 * reach).astype("float64")[:, None]
    neighbours = es.Floor(places) + offsets - (reach - 1)
    d = abs(neighbours - places) * squeeze
    if cubic:
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * ((d - 2) * (d - 2))
        weights = es.Where(d <= 1, near, es.Where(d < 2, far, 0))
    else:
        weights = es.Relu(1 - d)
    if node.attribute("exclude_outside"):
        weights *= ((neighbours >= 0) & (neighbours < axis.old)).astype("float64")
    total = es.ReduceSum(weights, 0)
    return neighbours, weights / es.Where(total == 0, 1, total)


def _blend(x: Tensor, neighbours: Tensor, weights: Tensor, axis: _Axis) -> Tensor:
    def term(places: Tensor, weight: Tensor) -> Tensor:
        indices = axis.clipped(places)
        times = _repeats_in(indices, axis)
        taken = _repeated(x, times, axis) if times else es.Gather(x, indices, axis.number)
        return taken * _along(weight.astype(x.dtype), axis, x)

    if isinstance(taps := weights.shape[0], Size) or taps > _FEW_TAPS:
        return es.ReduceSum(term(neighbours, weights), axis.number)
    return reduce(es.Add, map(term, neighbours, weights))


def _repeats_in(indices: Tensor, axis: _Axis) -> int | None:
    """How often `indices` take each element, if they are known and take all alike."""
    if isinstance(axis.old, Size) or (known := indices.known_value()) is None:
        return None
    times = known.size // axis.old
    return times if np.array_equal(known, counting(axis.old).repeat(times)) else None


def _repeated(x: Tensor, times: int, axis: _Axis) -> Tensor:
    """To repeat each element alike takes only a view."""
    spaced = x[(*[slice(None)] * (axis.number + 1), None)]
    repeated = es.Expand(spaced, shapes.resized(spaced.shape, axis.number + 1, times))
    return repeated.reshape(shapes.resized(x.shape, axis.number, axis.new))


def _along(values: Tensor, axis: _Axis, x: Tensor) -> Tensor:
    return table(values.reshape(values.shape + (1,) * (x.ndim - 1 - axis.number)))
