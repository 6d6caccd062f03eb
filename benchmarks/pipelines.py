"""Race automatically scheduled pipelines of nests against Halide's autoschedulers.

python benchmarks/pipelines.py [--threads N] [--only NAME ...] [--tune SECONDS]
"""

import argparse
import os
import statistics
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import halide as hl
import numpy as np
from image_pipelines import PIPELINES, Funcs, Nests
from timing import race

import milliner

HEIGHT, WIDTH = 1536, 2560
SCHEDULERS = ("Adams2019", "Mullapudi2016", "Li2018")
_USUAL_CORES = 16  # What they plan for unless told. Some do better so, on any machine.
_MARGIN = 16


def halide_versions(name: str, threads: int) -> dict[str, Callable[..., object]]:
    found, target = {}, hl.get_host_target()
    for scheduler, cores in product(SCHEDULERS, (threads, _USUAL_CORES)):
        (plugin,) = Path(hl.__file__).parent.glob(f"lib*/libautoschedule_{scheduler.lower()}.*")
        hl.load_plugin(str(plugin))
        PIPELINES[name](funcs := Funcs(), HEIGHT, WIDTH)
        pipeline = hl.Pipeline(funcs.output)
        settings = hl.AutoschedulerParams(scheduler, {"parallelism": str(cores)})
        pipeline.apply_autoscheduler(target, settings)
        found[f"{scheduler} for {cores}"] = pipeline.compile_to_callable([funcs.image], target)
    return found


def halide_input(image: np.ndarray) -> hl.Buffer:
    """With rows to spare on both sides, since some schedules read past what they need."""
    margins = [(0, 0)] * (image.ndim - 2) + [(_MARGIN, _MARGIN), (0, 0)]
    buffer = hl.Buffer(np.pad(image, margins))
    buffer.translate(1, -_MARGIN)
    return buffer


def times(name: str, options: argparse.Namespace) -> dict[str, float]:
    """All are first checked against each other."""
    PIPELINES[name](ours := Nests(), HEIGHT, WIDTH)
    target = milliner.Target(num_threads=options.threads)
    plans = {"automatic": milliner.autoschedule(ours.nests, target)}
    if options.tune:
        search = partial(milliner.tune, threads=options.threads, target=target, progress=False)
        plans["tuned"] = search(ours.nests, ours.args, options.tune).best
    image = np.random.default_rng(0).random(ours.args[0].shape, np.float32) + np.float32(0.1)
    result = np.zeros(ours.args[1].shape, np.float32)
    calls = {key: partial(milliner.jit(x, ours.args), image, result) for key, x in plans.items()}
    padded = halide_input(image)
    for key, function in halide_versions(name, options.threads).items():
        calls[key] = partial(function, padded, hl.Buffer(result))
    calls["automatic"]()
    wanted = result.copy()
    for call in calls.values():
        result.fill(0)
        call()
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5 * wanted.max())
    return race(calls, options.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=PIPELINES, default=list(PIPELINES))
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="also tune each")
    parser.add_argument("--seconds", type=float, default=1, help="for each contender")
    options = parser.parse_args()
    os.environ["HL_NUM_THREADS"] = os.environ["MILLINER_NUM_THREADS"] = str(options.threads)
    print("| Pipeline | Best of Halide | Its time | Automatic |" + " Tuned |" * bool(options.tune))
    print("|---|---|--:|--:|" + "--:|" * bool(options.tune))
    ratios = []
    for name in options.only:
        found = times(name, options)
        ours = [found.pop(key) for key in ("automatic", "tuned") if key in found]
        peer = min(found, key=found.__getitem__)
        ratios.append([found[peer] / time for time in ours])
        cells = " | ".join(f"{ratio:.2f}x" for ratio in ratios[-1])
        print(f"| {name} | {peer} | {found[peer] * 1e3:.2f} ms | {cells} |", flush=True)
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    print(f"| geometric mean | | | {' | '.join(f'{mean:.2f}x' for mean in means)} |")


if __name__ == "__main__":
    main()
