"""Race automatically scheduled reductions against the best of NumPy and Numba.

python benchmarks/reductions.py [--threads N] [--megabytes N ...]
"""

import argparse
import os
from collections.abc import Callable
from functools import partial

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--megabytes", type=int, nargs="+", default=[1, 16, 256])
parser.add_argument("--seconds", type=float, default=1, help="for each contender and size")
parser.add_argument("--only", nargs="+")
OPTIONS = parser.parse_args()
for _name in "OPENBLAS", "NUMBA", "MILLINER":
    os.environ[f"{_name}_NUM_THREADS"] = str(OPTIONS.threads)

import numba  # noqa: E402
import numpy as np  # noqa: E402
from timing import race  # noqa: E402

import milliner as acc  # noqa: E402

_ROW = 1024

# The nest's shape, its logic, its arrays with the result last, NumPy's way, and a loop for Numba.
Work = tuple[tuple[int, ...], Callable[..., None], list[np.ndarray], Callable, Callable]


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def total(size: int) -> Work:
    def logic(A, S, i):
        S[0] += A[i]

    def loops(a, out):
        found = np.float32(0)
        for i in numba.prange(a.size):
            found += a[i]
        out[0] += found

    return (size // 4,), logic, [floats(size // 4), floats(1)], lambda a, _: a.sum(), loops


def dot(size: int) -> Work:
    def logic(A, B, S, i):
        S[0] += A[i] * B[i]

    def loops(a, b, out):
        found = np.float32(0)
        for i in numba.prange(a.size):
            found += a[i] * b[i]
        out[0] += found

    arrays = [floats(size // 8), floats(size // 8), floats(1)]
    return (size // 8,), logic, arrays, lambda a, b, _: a @ b, loops


def row_sums(size: int) -> Work:
    def logic(A, S, i, j):
        S[i] += A[i, j]

    def loops(a, out):
        for i in numba.prange(a.shape[0]):
            found = np.float32(0)
            for j in range(_ROW):
                found += a[i, j]
            out[i] += found

    shape = size // 4 // _ROW, _ROW
    return shape, logic, [floats(*shape), floats(shape[0])], lambda a, _: a.sum(1), loops


def histogram(size: int) -> Work:
    def logic(A, H, i):
        H[A[i]] += 1

    threads = OPTIONS.threads

    def loops(a, out):
        counts = np.zeros((threads, 256), np.int32)
        for part in numba.prange(threads):
            own = counts[part]
            for value in a[a.size * part // threads : a.size * (part + 1) // threads]:
                own[value] += 1
        for part in range(threads):
            out += counts[part]

    arrays = [np.random.default_rng(0).integers(0, 256, size, np.uint8), np.zeros(256, np.int32)]
    return (size,), logic, arrays, lambda a, _: np.bincount(a, minlength=256), loops


def speed(work: Work) -> tuple[str, float]:
    """The fastest peer, and its time over ours."""
    shape, logic, arrays, with_numpy, loops = work
    roles = [acc.Role.INPUT] * (len(arrays) - 1) + [acc.Role.INPUT_OUTPUT]
    args = [
        acc.Array(role, element_type=acc.ScalarType[x.dtype.name], shape=x.shape)
        for role, x in zip(roles, arrays, strict=True)
    ]
    nest = acc.Nest(shape)
    nest.iteration_logic(partial(logic, *args, *nest.get_indices()))
    ours = acc.jit(acc.autoschedule(nest, acc.Target(num_threads=OPTIONS.threads)), args)
    arrays[-1].fill(0)
    ours(*arrays)
    np.testing.assert_allclose(arrays[-1], with_numpy(*arrays), rtol=1e-2)
    contenders = {"ours": ours, "NumPy": with_numpy, "Numba": numba.njit(fastmath=True)(loops)}
    if OPTIONS.threads > 1:
        contenders["Numba, parallel"] = numba.njit(fastmath=True, parallel=True)(loops)
    found = race({key: partial(f, *arrays) for key, f in contenders.items()}, OPTIONS.seconds)
    own = found.pop("ours")
    return min(found, key=found.__getitem__), min(found.values()) / own


def main() -> None:
    print("| Reduction |" + "".join(f" {size} MB |" for size in OPTIONS.megabytes))
    print("|---|" + "--:|" * len(OPTIONS.megabytes))
    for make in total, dot, row_sums, histogram:
        if make.__name__ in (OPTIONS.only or [make.__name__]):
            found = (speed(make(size << 20)) for size in OPTIONS.megabytes)
            cells = " | ".join(f"{ratio:.2f}x {peer}" for peer, ratio in found)
            print(f"| {make.__name__} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
