"""Plain nests, each with the other ways to compute it that a Python programmer has.

Numba is at its best: sizes are constants, sums may be reordered, and the loops are in a good order.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numba
import numpy as np
import scipy.ndimage
import scipy.signal
import scipy.spatial
from numpy.lib.stride_tricks import sliding_window_view

import milliner
from milliner import Array, Nest, Role

jit = numba.njit(fastmath=True)


@dataclass
class Problem:
    """The last of `args` is the result. A peer takes such arrays, and fills or returns it."""

    nest: Nest
    args: tuple[Array, ...]
    peers: dict[str, Callable[..., object]]
    sizes: dict[milliner.Dimension, int] = field(default_factory=dict)  # Known only at the call.


def _arrays(*shapes: tuple[int, ...], dtype: type = np.float32) -> tuple[Array, ...]:
    roles = [Role.INPUT] * (len(shapes) - 1) + [Role.INPUT_OUTPUT]
    element = milliner.ScalarType[np.dtype(dtype).name]
    return tuple(
        Array(r, element_type=element, shape=s) for r, s in zip(roles, shapes, strict=True)
    )


def matmul(m: int, n: int, depth: int, turned: str = "", dtype: type = np.float32) -> Problem:
    """`turned` names the operands that are stored transposed."""
    a, b = (-1 if name in turned else 1 for name in "AB")
    A, B, C = args = _arrays((m, depth)[::a], (depth, n)[::b], (m, n), dtype=dtype)
    nest = Nest((m, n, depth))
    i, j, k = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        C[i, j] += A[(i, k)[::a]] * B[(k, j)[::b]]

    def blas(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
        np.matmul(x.T if a < 0 else x, y.T if b < 0 else y, out)

    return Problem(nest, args, {"OpenBLAS": blas})


def open_matmul(*sizes: int) -> Problem:
    M, N, K = milliner.create_dimensions()
    return replace(matmul(M, N, K), sizes=dict(zip((M, N, K), sizes, strict=True)))


def batched_matmul(batch: int, m: int, n: int, depth: int) -> Problem:
    A, B, C = args = _arrays((batch, m, depth), (batch, depth, n), (batch, m, n))
    nest = Nest((batch, m, n, depth))
    b, i, j, k = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        C[b, i, j] += A[b, i, k] * B[b, k, j]

    return Problem(nest, args, {"OpenBLAS": np.matmul})


def filter_2d(m: int, n: int, taps: int) -> Problem:
    A, W, B = args = _arrays((m + taps - 1, n + taps - 1), (taps, taps), (m, n))
    nest = Nest((m, n, taps, taps))
    i, j, y, x = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        B[i, j] += A[i + y, j + x] * W[y, x]

    @jit
    def by_points(a, w, out):
        for i in range(m):
            for j in range(n):
                total = np.float32(0)
                for y in range(taps):
                    for x in range(taps):
                        total += a[i + y, j + x] * w[y, x]
                out[i, j] += total

    @jit
    def by_rows(a, w, out):
        for i in range(m):
            for y in range(taps):
                for x in range(taps):
                    for j in range(n):
                        out[i, j] += a[i + y, j + x] * w[y, x]

    edge = slice(taps // 2, -(taps // 2))
    peers = {
        "SciPy": lambda a, w, _: scipy.ndimage.correlate(a, w)[edge, edge],
        "SciPy FFT": lambda a, w, _: scipy.signal.oaconvolve(a, w[::-1, ::-1], "valid"),
        "Numba": by_points,
        "Numba by rows": by_rows,
    }
    return Problem(nest, args, peers)


def convolution(channels: int, filters: int, m: int, n: int, taps: int) -> Problem:
    image, weights = (channels, m + taps - 1, n + taps - 1), (filters, channels, taps, taps)
    A, W, B = args = _arrays(image, weights, (filters, m, n))
    nest = Nest((filters, m, n, channels, taps, taps))
    f, i, j, c, y, x = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        B[f, i, j] += A[c, i + y, j + x] * W[f, c, y, x]

    def as_matmul(a: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
        patches = sliding_window_view(a, (m, n), (1, 2)).reshape(-1, m * n)
        np.matmul(w.reshape(filters, -1), patches, out.reshape(filters, -1))

    @jit
    def loops(a, w, out):
        for f in range(filters):
            for c in range(channels):
                for i in range(m):
                    for j in range(n):
                        total = np.float32(0)
                        for y in range(taps):
                            for x in range(taps):
                                total += a[c, i + y, j + x] * w[f, c, y, x]
                        out[f, i, j] += total

    return Problem(nest, args, {"NumPy": as_matmul, "Numba": loops})


def stencil(m: int, n: int) -> Problem:
    A, B = args = _arrays((m + 2, n + 2), (m, n))
    nest = Nest((m, n))
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        around = A[i, j + 1] + A[i + 1, j] + A[i + 1, j + 2] + A[i + 2, j + 1]
        B[i, j] = 0.2 * (A[i + 1, j + 1] + around)

    def slices(a: np.ndarray, out: np.ndarray) -> None:
        np.add(a[1:-1, 1:-1], a[:-2, 1:-1], out)
        for each in a[1:-1, :-2], a[1:-1, 2:], a[2:, 1:-1]:
            out += each
        out *= 0.2

    @jit
    def loops(a, out):
        for i in range(m):
            for j in range(n):
                around = a[i, j + 1] + a[i + 1, j] + a[i + 1, j + 2] + a[i + 2, j + 1]
                out[i, j] = np.float32(0.2) * (a[i + 1, j + 1] + around)

    return Problem(nest, args, {"NumPy": slices, "Numba": loops})


def transpose(m: int, n: int) -> Problem:
    A, B = args = _arrays((m, n), (n, m))
    nest = Nest((m, n))
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        B[j, i] = A[i, j]

    @jit
    def loops(a, out):
        for j in range(n):
            for i in range(m):
                out[j, i] = a[i, j]

    @jit
    def tiled(a, out):
        for top in range(0, n, 32):
            for left in range(0, m, 32):
                for j in range(np.uint64(top), np.uint64(min(top + 32, n))):
                    for i in range(np.uint64(left), np.uint64(min(left + 32, m))):
                        out[j, i] = a[i, j]

    peers = {"NumPy": lambda a, out: np.copyto(out, a.T), "Numba": loops, "Numba tiled": tiled}
    return Problem(nest, args, peers)


def row_sums(m: int, n: int) -> Problem:
    A, B = args = _arrays((m, n), (m,))
    nest = Nest((m, n))
    i, j = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        B[i] += A[i, j]

    @jit
    def loops(a, out):
        for i in range(m):
            total = np.float32(0)
            for j in range(n):
                total += a[i, j]
            out[i] += total

    return Problem(nest, args, {"NumPy": lambda a, out: a.sum(1, out=out), "Numba": loops})


def distances(m: int, n: int, depth: int) -> Problem:
    """The squares of the distances from each of some points to each of some others."""
    X, Y, D = args = _arrays((m, depth), (n, depth), (m, n))
    nest = Nest((m, n, depth))
    i, j, k = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        difference = X[i, k] - Y[j, k]
        D[i, j] += difference * difference

    def as_matmul(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
        np.matmul(x * -2, y.T, out)
        out += np.einsum("ik,ik->i", x, x)[:, None]
        out += np.einsum("jk,jk->j", y, y)

    @jit
    def loops(x, y, out):
        for i in range(m):
            for j in range(n):
                total = np.float32(0)
                for k in range(depth):
                    difference = x[i, k] - y[j, k]
                    total += difference * difference
                out[i, j] += total

    def cdist(x: np.ndarray, y: np.ndarray, _: np.ndarray) -> np.ndarray:
        return scipy.spatial.distance.cdist(x, y, "sqeuclidean")

    return Problem(nest, args, {"NumPy": as_matmul, "SciPy": cdist, "Numba": loops})
