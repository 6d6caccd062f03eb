"""Race a hand-scheduled matmul against OpenBLAS and Accera, and time its builds.

    python benchmarks/matmul.py [--accera PYTHON]

PYTHON is a Python 3.10 with accera 1.2.29, which builds the same program.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from matmul_program import scheduled_matmul
from timing import race

import milliner

SIZES = [
    (256, 256, 256),
    (512, 512, 512),
    (1024, 1024, 1024),
    (64, 1024, 1024),
    (1024, 64, 1024),
    (1024, 1024, 64),
    (127, 129, 131),
    (511, 509, 513),
    (1000, 997, 1003),
]

_BUILD_WITH_ACCERA = """
import sys, accera
from matmul_program import scheduled_matmul
package = accera.Package()
package.add(*scheduled_matmul(accera, *map(int, sys.argv[2:])), base_name="matmul")
package.build("peer", format=accera.Package.Format.HAT_DYNAMIC, output_dir=sys.argv[1])
"""


def build(folder: Path, size: tuple[int, int, int], parallel: bool = False) -> Path:
    package = milliner.Package()
    package.add(*scheduled_matmul(milliner, *size, parallel=parallel), base_name="matmul")
    package.build("ours", format=milliner.Package.Format.HAT_DYNAMIC, output_dir=folder)
    return folder / "ours.hat"


def build_with_accera(python: str, folder: Path, size: tuple[int, int, int]) -> Path:
    command = [python, "-c", _BUILD_WITH_ACCERA, str(folder), *map(str, size)]
    subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True)
    return folder / "peer.hat"


def checked(size: tuple[int, int, int], function: Callable[..., object]) -> Callable[[], object]:
    """A call of `function` on random matrices, once its result has been checked."""
    m, n, k = size
    random = np.random.default_rng(0)
    a, b = random.random((m, k), np.float32), random.random((k, n), np.float32)
    c = np.zeros((m, n), np.float32)
    function(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-4)
    return partial(function, a, b, c)


def one_thread(folder: Path, accera: str | None, seconds: float) -> None:
    peers = ["OpenBLAS", *(["Accera"] if accera else [])]
    print("| M x N x K | Build, s | GFLOP/s |", " | ".join(f"Against {p}" for p in peers), "|")
    print("|---" * (3 + len(peers)) + "|")
    speeds: dict[str, list[float]] = {peer: [] for peer in peers}
    for size in SIZES:
        start = time.perf_counter()
        header = build(folder, size)
        build_seconds = time.perf_counter() - start
        functions = {"Milliner": milliner.load(header).matmul, "OpenBLAS": np.matmul}
        if accera:
            functions["Accera"] = milliner.load(build_with_accera(accera, folder, size)).matmul
        times = race({name: checked(size, each) for name, each in functions.items()}, seconds)
        for peer in peers:
            speeds[peer].append(times[peer] / times["Milliner"])
        rate = 2e-9 * np.prod(size) / times["Milliner"]
        ratios = " | ".join(f"{speeds[peer][-1]:.2f}x" for peer in peers)
        print(f"| {' x '.join(map(str, size))} | {build_seconds:.2f} | {rate:.0f} | {ratios} |")
    means = " | ".join(f"{statistics.geometric_mean(speeds[peer]):.2f}x" for peer in peers)
    print(f"| Geometric mean | | | {means} |\n")


def two_threads(folder: Path, seconds: float) -> None:
    for size in [(512, 512, 512), (1024, 1024, 1024), (1000, 997, 1003)]:
        serial, parallel = (milliner.load(build(folder, size, each)) for each in (False, True))
        parallel.set_num_threads(2)
        calls = {"one": checked(size, serial.matmul), "two": checked(size, parallel.matmul)}
        times = race(calls, seconds)
        print(f"{size}: {times['one'] / times['two']:.2f}x faster on two threads")


def variants(folder: Path) -> None:
    panel, depth = milliner.create_parameters()
    steps = range(1, 11)
    grid = milliner.create_parameter_grid(
        {panel: [32 * n for n in steps], depth: [32 * n for n in steps]}
    )
    start = time.perf_counter()
    package = milliner.Package()
    plan, args = scheduled_matmul(milliner, 1024, 1024, 1024, panel, depth)
    package.add(plan, args, base_name="matmul", parameters=grid)
    package.build("grid", format=milliner.Package.Format.HAT_DYNAMIC, output_dir=folder)
    print(f"{len(grid)} variants build in {time.perf_counter() - start:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--accera", metavar="PYTHON")
    parser.add_argument("--seconds", type=float, default=2, help="for each contender and size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), (1, 1, 1))  # The first build on a machine also compiles the runtime.
        one_thread(Path(folder), options.accera, options.seconds)
        two_threads(Path(folder), options.seconds)
        variants(Path(folder))


if __name__ == "__main__":
    main()
