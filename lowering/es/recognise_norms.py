"""RMS and layer normalisation, which exporters spell out in six ops or more."""

import math
from typing import Any

import numpy as np

from milliner.dialects.es import shapes
from milliner.dialects.es.shapes import Axes
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.size import product
from milliner.lowering.es.algebra import restored_axes
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.patterns import named, number, one_of, pattern
from milliner.lowering.framework.scope import constant_of, es


@pattern(lambda x, axes, keep, count: es.ReduceSum(x, axes, keep) / number(count))
def mean(x: Tensor, axes: Axes, keep: bool, count: float) -> Tensor | None:
    """A sum over the number of its terms."""
    is_mean = x.dtype.is_float and 0 < count == product(x.shape[axis] for axis in axes)
    return es.ReduceMean(x, axes, keep) if is_mean else None


def _radicand(x: Any, axes: Any, epsilon: Any) -> Tensor:
    offset = number(epsilon.where(lambda value: 0 <= value < math.inf))
    return es.ReduceMean(one_of(x * x, x**2), axes, keepdims=True) + offset


def _root(x: Any) -> Tensor:
    return one_of(es.Sqrt(x), x**0.5)


def _inverse_root(x: Any) -> Tensor:
    return one_of(1 / _root(x), x**-0.5)


def _over_its_rms(x: Any, axes: Any, epsilon: Any) -> Tensor:
    radicand = _radicand(x, axes, epsilon)
    return one_of(x / _root(radicand), x * _inverse_root(radicand))


@pattern(
    lambda x, axes, epsilon: _over_its_rms(x - es.ReduceMean(x, axes, keepdims=True), axes, epsilon)
)
def layer_norm(x: Tensor, axes: Axes, epsilon: float) -> Tensor | None:
    """`(x - mean) / sqrt(variance + epsilon)`, over the last axes."""
    return es.LayerNorm(x, axis=-len(axes), epsilon=epsilon) if _are_last(axes, x) else None


def _is_finite(x: Tensor) -> bool:
    return (array := constant_of(x)) is not None and bool(np.isfinite(array).all())


def _as_tensorflow_has_it(x: Any, axes: Any, epsilon: Any, scale: Any, bias: Any) -> Any:
    average = es.ReduceMean(x, axes, keepdims=True)
    factor = _inverse_root(_radicand(x - average, axes, epsilon)) * scale.where(_is_finite)
    return x * factor + (bias - average * factor)


@pattern(_as_tensorflow_has_it)
def distributed_layer_norm(
    x: Tensor, axes: Axes, epsilon: float, scale: Tensor, bias: Tensor
) -> Tensor | None:
    """`x * factor + (bias - mean * factor)`, where `factor` is `scale / deviation`."""
    if _are_last(axes, x) and all(_is_one_row(each, x, axes[0]) for each in (scale, bias)):
        return es.LayerNorm(x, scale, bias, -len(axes), epsilon)
    return None


@pattern(_over_its_rms)
def rms_norm(x: Tensor, axes: Axes, epsilon: float) -> Tensor | None:
    """`x / sqrt(mean(x * x) + epsilon)`, over the last axes."""
    return es.RmsNorm(x, axis=-len(axes), epsilon=epsilon) if _are_last(axes, x) else None


@pattern(
    lambda x, axis, epsilon, scale, centred: (
        scale
        * one_of(
            named(centred, es.LayerNorm(x, axis=axis, epsilon=epsilon)),
            es.RmsNorm(x, axis=axis, epsilon=epsilon),
        )
    )
)
def scale_into_norm(
    x: Tensor, axis: int, epsilon: float, scale: Tensor, centred: Tensor | None
) -> Tensor | None:
    """A norm takes in a scale that is the same for each of its rows."""
    norm = es.RmsNorm if centred is None else es.LayerNorm
    fits = _is_one_row(scale, x, axis)
    return norm(x, scale, axis=axis - x.ndim, epsilon=epsilon) if fits else None


@pattern(lambda x, scale, axis, epsilon, bias: es.LayerNorm(x, scale, None, axis, epsilon) + bias)
def bias_into_norm(
    x: Tensor, scale: Tensor | None, axis: int, epsilon: float, bias: Tensor
) -> Tensor | None:
    """A layer norm takes in a bias that is the same for each of its rows."""
    fits = _is_one_row(bias, x, axis)
    return es.LayerNorm(x, scale, bias, axis - x.ndim, epsilon) if fits else None


def _are_last(axes: Axes, x: Tensor) -> bool:
    return bool(axes) and axes == tuple(range(x.ndim - len(axes), x.ndim))


def _is_one_row(other: Tensor, x: Tensor, axis: int) -> bool:
    return shapes.broadcasts_to(other.shape, shapes.padded(x.shape[axis:], x.ndim))


rule_pass(
    "es-recognise-norms",
    "Replace the formulas for normalisation by es.layer_norm and es.rms_norm.",
    *(mean, restored_axes, layer_norm, distributed_layer_norm, rms_norm),
    *(scale_into_norm, bias_into_norm),
)
