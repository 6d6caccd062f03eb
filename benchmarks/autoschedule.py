"""Race automatically scheduled nests against OpenBLAS, NumPy, SciPy and Numba, on one thread.

python benchmarks/autoschedule.py [--only NAME ...] [--tune SECONDS] [--verbose]
"""

import argparse
import os
import statistics
import timeit
from collections.abc import Callable
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MILLINER_NUM_THREADS"] = "1"

import nests
import numpy as np
from nests import Problem
from timing import race

import milliner

# In each list, the sizes are square, then skinny, then odd.
_PRODUCTS = [
    *[(n, n, n) for n in (256, 512, 1024)],
    *[(64, 1024, 1024), (1024, 64, 1024), (1024, 1024, 64), (8, 1024, 1024), (1024, 8, 1024)],
    *[(127, 129, 131), (511, 509, 513), (1000, 997, 1003)],
]
_OPEN = [(n, n, n) for n in (96, 127, 160, 200, 256, 333, 512, 777, 1024)]
_BATCHES = [(256, 16, 16, 16), (8, 256, 256, 256), (16, 512, 16, 64), (7, 127, 129, 131)]
_GRIDS = [
    *[(n, n) for n in (512, 1024, 4096)],
    *[(16, 65536), (16384, 64)],
    *[(1001, 999), (1999, 2003)],
]
_FILTERS = [(1024, 1024, 3), (512, 512, 5), (16, 16384, 3), (16384, 16, 3), (511, 509, 7)]
_LAYERS = [(64, 64, 56, 56, 3), (256, 256, 14, 14, 3), (16, 16, 8, 512, 3), (13, 29, 61, 67, 5)]
_POINTS = [(256, 256, 256), (1024, 1024, 128), (2000, 2000, 3), (16, 4096, 64), (511, 509, 67)]

WORK: dict[str, tuple[Callable[..., Problem], list]] = {
    "matmul": (nests.matmul, _PRODUCTS),
    "matmul, A transposed": (partial(nests.matmul, turned="A"), _PRODUCTS),
    "matmul, B transposed": (partial(nests.matmul, turned="B"), _PRODUCTS),
    "matmul, float64": (partial(nests.matmul, dtype=np.float64), _PRODUCTS),
    "matmul, run-time sizes": (nests.open_matmul, _OPEN),
    "matmul, batched": (nests.batched_matmul, _BATCHES),
    "convolution, one channel": (nests.filter_2d, _FILTERS),
    "convolution, many channels": (nests.convolution, _LAYERS),
    "5-point stencil": (nests.stencil, _GRIDS),
    "transpose": (nests.transpose, _GRIDS),
    "row sums": (nests.row_sums, _GRIDS),
    "pairwise distances": (nests.distances, _POINTS),
}


def speeds(problem: Problem, plans: list[milliner.Plan], seconds: float) -> tuple[str, list[float]]:
    """The fastest peer, and its time over each plan's. All are first checked against each other."""
    random = np.random.default_rng(0)
    *inputs, out = (
        random.random([problem.sizes.get(n, n) for n in each.shape], each.element_type.numpy)
        for each in problem.args
    )
    built = (milliner.jit(plan, (*problem.sizes, *problem.args)) for plan in plans)
    ours = {str(n): partial(function, *problem.sizes.values()) for n, function in enumerate(built)}
    results = []
    for function in [*ours.values(), *problem.peers.values()]:
        returned = function(*inputs, filled := np.zeros_like(out))
        results.append(filled if returned is None else returned)
        np.testing.assert_allclose(results[-1], results[0], rtol=1e-4, atol=1e-5 * results[0].max())
    calls = {name: partial(each, *inputs, out) for name, each in (ours | problem.peers).items()}
    trial = {name: min(timeit.repeat(calls[name], number=1, repeat=2)) for name in problem.peers}
    close = [name for name in trial if trial[name] < 3 * min(trial.values())]
    times = race({name: calls[name] for name in [*ours, *close]}, seconds)
    peer = min(close, key=times.__getitem__)
    return peer, [times[peer] / times[name] for name in ours]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK), metavar="NAME")
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="also tune each size")
    parser.add_argument("--seconds", type=float, default=1, help="for each contender and size")
    parser.add_argument("--verbose", action="store_true", help="print each size")
    options = parser.parse_args()
    target = milliner.Target(num_threads=1)
    print("| Nest | Fastest peers | Automatic |" + " Tuned |" * bool(options.tune))
    print("|---|---|--:|" + "--:|" * bool(options.tune))
    for name in options.only:
        make, sizes = WORK[name]
        rows = []
        for size in sizes:
            problem = make(*size)
            plans = [milliner.autoschedule(problem.nest, target)]
            if options.tune:
                search = partial(milliner.tune, threads=1, target=target, progress=False)
                plans.append(search(problem.nest, problem.args, options.tune).best)
            rows.append(speeds(problem, plans, options.seconds))
            if options.verbose:
                ratios = " | ".join(f"{ratio:.2f}x" for ratio in rows[-1][1])
                print(f"| {' x '.join(map(str, size))} | {rows[-1][0]} | {ratios} |", flush=True)
        peers = ", ".join(sorted({peer.split()[0] for peer, _ in rows}))
        means = (
            f"{statistics.geometric_mean(column):.2f}x ({min(column):.2f} to {max(column):.2f})"
            for column in zip(*(ratios for _, ratios in rows), strict=True)
        )
        print(f"| {name} | {peers} | {' | '.join(means)} |", flush=True)


if __name__ == "__main__":
    main()
