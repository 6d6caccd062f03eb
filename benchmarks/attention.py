"""Race attention written as plain nests against the kernel that graphs use.

python benchmarks/attention.py [--threads N]
"""

import argparse
import math
import os
from collections.abc import Callable
from functools import partial

import numpy as np
from timing import race

import milliner as acc
from milliner import Array, Role, es

SIZES = [(12, 128, 32), (12, 512, 64), (8, 1024, 128), (6, 197, 64)]  # Heads, length and width.


def plain_nests(heads: int, length: int, width: int) -> tuple[list[acc.Nest], list[Array]]:
    rows, square = (heads, length), (heads, length, length)
    Q, K, V = (Array(Role.INPUT, name, shape=(*rows, width)) for name in "QKV")
    Y = Array(Role.OUTPUT, "Y", shape=(*rows, width))
    scores, weights = (Array(Role.TEMP, name, shape=square) for name in ("scores", "weights"))
    peak, total = (Array(Role.TEMP, name, shape=rows) for name in ("peak", "total"))
    mixed, nests = Array(Role.TEMP, "mixed", shape=(*rows, width)), []

    def over(*shape: int) -> Callable[[Callable[..., None]], None]:
        nests.append(nest := acc.Nest(shape))
        return lambda logic: nest.iteration_logic(partial(logic, *nest.get_indices()))

    @over(*square, width)
    def _(h, i, j, d):
        scores[h, i, j] += Q[h, i, d] * K[h, j, d]

    @over(*rows)
    def _(h, i):
        peak[h, i] = -math.inf

    @over(*square)
    def _(h, i, j):
        peak[h, i] = acc.max(peak[h, i], scores[h, i, j])

    @over(*square)
    def _(h, i, j):
        weights[h, i, j] = weight = acc.exp((scores[h, i, j] - peak[h, i]) * width**-0.5)
        total[h, i] += weight

    @over(*rows, width, length)
    def _(h, i, d, j):
        mixed[h, i, d] += weights[h, i, j] * V[h, j, d]

    @over(*rows, width)
    def _(h, i, d):
        Y[h, i, d] = mixed[h, i, d] / total[h, i]

    return nests, [Q, K, V, Y]


def built_in(shape: tuple[int, int, int]) -> es.Graph:
    builder = es.GraphBuilder("attention")
    q, k, v = (builder.input(name, shape, "float32") for name in "qkv")
    return builder.build({"y": es.Attention(q, k, v, scale=shape[-1] ** -0.5)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each contender and size")
    options = parser.parse_args()
    os.environ["MILLINER_NUM_THREADS"] = str(options.threads)
    print("| Heads, length, width | Built in | Plain nests |\n|---|--:|--:|")
    for shape in SIZES:
        nests, args = plain_nests(*shape)
        plain = acc.jit(acc.autoschedule(nests, acc.Target(num_threads=options.threads)), args)
        kernel = acc.jit(built_in(shape))
        q, k, v, y = np.random.default_rng(0).standard_normal((4, *shape), np.float32)
        plain(q, k, v, y)
        np.testing.assert_allclose(y, kernel(q, k, v), atol=1e-5)
        calls = {"plain": partial(plain, q, k, v, y), "kernel": partial(kernel, q, k, v)}
        found = race(calls, options.seconds)
        ratio = found["kernel"] / found["plain"]
        print(f"| {shape} | {found['kernel'] * 1e3:.2f} ms | {ratio:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
