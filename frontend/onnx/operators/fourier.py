"""Fourier transforms, in n log n. They work in float64."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.types import Array
from milliner.es import Tensor
from milliner.importing.common import (
    counting,
    cut,
    filled,
    iota,
    padded_along,
    require,
    shaped,
    with_rank,
)
from milliner.onnx.node import Node, converts

_RADIX = 32  # Up to this length, a transform is one product with a matrix.


class _Complex(NamedTuple):
    real: Tensor
    imaginary: Tensor

    def times(self, z: Array) -> _Complex:
        a, b = self
        return _Complex(a * z.real - b * z.imag, a * z.imag + b * z.real)

    def conjugate(self) -> _Complex:
        return _Complex(self.real, -self.imaginary)

    def resized(self, length: int) -> _Complex:
        last = self.real.ndim - 1
        return _Complex(*(cut(padded_along(x, last, 0, length), last, 0, length) for x in self))


def _roots(exponents: Array, n: int) -> Array:
    """Those on the axes are exact."""
    z = np.exp(-2j * np.pi * (exponents % n) / n)
    return np.asarray(np.where(4 * exponents % n == 0, z.round(), z))


def _transform(x: _Complex) -> _Complex:
    """Along the last axis, by Cooley and Tukey's algorithm."""
    *outer, last = x.real.shape
    n, swap = int(last), shapes.swap_last_axes(x.real.ndim + 1)
    if n <= _RADIX:
        (a, b), matrix = x, _roots(np.outer(counting(n), counting(n)), n)
        return _Complex(a @ matrix.real - b @ matrix.imag, a @ matrix.imag + b @ matrix.real)
    if (radix := max(each for each in range(1, _RADIX + 1) if n % each == 0)) == 1:
        return _by_chirp(x, n)
    x = _transform(_Complex(*(y.reshape(*outer, radix, n // radix).transpose(swap) for y in x)))
    x = x.times(_roots(np.outer(counting(n // radix), counting(radix)), n))
    x = _transform(_Complex(*(y.transpose(swap) for y in x)))
    return _Complex(*(y.transpose(swap).reshape(*outer, n) for y in x))


def _by_chirp(x: _Complex, n: int) -> _Complex:
    """Bluestein's algorithm: a convolution, whose length may be a power of two."""
    length, chirp = 1 << (2 * n - 2).bit_length(), _roots(counting(n) ** 2, 2 * n)
    taps = np.concatenate([chirp, np.zeros(length - 2 * n + 1), chirp[:0:-1]]).conj()
    spectrum = _transform(x.times(chirp).resized(length)).times(np.fft.fft(taps) / length)
    return _transform(spectrum.conjugate()).conjugate().resized(n).times(chirp)


def _parts(x: Tensor) -> _Complex:
    if (count := int(x.shape[-1])) not in (1, 2):
        raise InputError(f"its last axis must have 1 or 2 elements, not {count}")
    real = (x := x.astype("float64"))[..., 0]
    return _Complex(real, x[..., 1] if count == 2 else filled(real, real.shape))


def _joined(parts: tuple[Tensor, ...]) -> Tensor:
    return es.Concat([x[..., None] for x in parts], -1)


def _length(length: int) -> int:
    if length < 1:
        raise InputError(f"a transform or a step cannot have the length {length}")
    return len(counting(length))


@converts("DFT")
def dft(node: Node) -> Tensor:
    x, is_inverse, is_half = (
        with_rank(node[0], 2),
        node.attribute("inverse"),
        node.attribute("onesided"),
    )
    axis = node.attribute("axis", -2) if node.optional(2) is None else node.scalar(2)
    if (axis := shapes.axis(axis, x.ndim)) == x.ndim - 1:
        raise InputError("the last axis holds the parts of a number, and has no transform")
    order = list(range(x.ndim))
    order[axis], order[-2] = order[-2], order[axis]
    if node.optional(1) is not None:
        n = _length(node.scalar(1))
    else:
        n = _length(2 * (int(x.shape[axis]) - 1) if is_inverse and is_half else int(x.shape[axis]))
    z, half = _parts(x.transpose(order)).resized(n), n // 2 + 1
    if not is_inverse:
        y = _joined(_transform(z).resized(half if is_half else n))
    elif is_half:  # A frequency stands for its mirror image too, unless it is its own.
        shares = np.where(2 * counting(n) % n == 0, 1.0, 2.0)[:half]
        z = z.resized(half).conjugate().times(shares).resized(n)
        y = _transform(z).real[..., None] / n
    else:
        y = _joined(_transform(z.conjugate()).conjugate()) / n
    return y.transpose(order).astype(x.dtype)


@converts("STFT")
def stft(node: Node) -> Tensor:
    x, step, window = with_rank(node[0], 2, 3), _length(node.scalar(1)), node.optional(2)
    x = x[..., None] if x.ndim == 2 else x  # PyTorch writes real signals so.
    whole = x.shape[1] if window is None else with_rank(window, 1, 1).shape[0]
    n = _length(int(whole) if node.optional(3) is None else node.scalar(3))
    require(x, f"the signal is shorter than a frame of {n}", x.shape[1] - n)
    places = iota(node.builder, (x.shape[1] - n) // step + 1)[:, None] * step + counting(n)
    frames = es.Gather(x, places, 1).astype("float64")
    if window is not None:
        frames *= shaped(window, (n,), "the window must be as long as a frame").astype("float64")[
            :, None
        ]
    kept = n // 2 + 1 if node.attribute("onesided") else n
    return _joined(_transform(_parts(frames)).resized(kept)).astype(x.dtype)
