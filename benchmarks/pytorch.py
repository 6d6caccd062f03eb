"""Race `from_torch` against the same model through ONNX, and the backend against PyTorch's own.

python benchmarks/pytorch.py FOLDER [--only NAME ...]

Each race of the backends has a process of its own, in which both caches are empty. Milliner
goes first, and so pays for starting PyTorch's tracer.
"""

import argparse
import copy
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cases
import numpy as np
import torch
from export_models import MODELS
from timing import race

import milliner
from milliner.pytorch.backend import FallbackWarning

TITLES = {"bert": "BERT-base, 128 tokens", "vit": "ViT-B/16", "resnet-50": "ResNet-50"}


def check(title: str, actual: np.ndarray, expected: np.ndarray) -> None:
    if not abs(actual - expected).max() <= 1e-3 * abs(expected).max():
        sys.exit(f"{title} gives a wrong result")


def timed(
    title: str, contenders: dict[str, Callable[[], object]], seconds: float
) -> dict[str, float]:
    times = race(contenders, seconds)
    listed = ", ".join(f"{name} {1e3 * each:.1f}" for name, each in times.items())
    print(f"{title}, in ms: {listed}", file=sys.stderr)
    return times


def against_onnx(name: str, scratch: Path, options: argparse.Namespace) -> Iterator[float]:
    """At each number of threads."""
    model, inputs = MODELS[name]()
    expected = model.eval()(*inputs.values()).detach().numpy()
    graphs = {
        "from_torch": milliner.from_torch(model, tuple(inputs.values())),
        "from_onnx": milliner.from_onnx(cases.export(name, options.folder.absolute())),
    }
    libraries, calls = [], {}
    for route, graph in graphs.items():
        (package := milliner.Package()).add(graph, base_name="model")
        package.build(route, milliner.Package.Format.HAT_DYNAMIC, output_dir=scratch)
        libraries.append(milliner.load(scratch / f"{route}.hat"))
        calls[route] = partial(libraries[-1].model, *(x.numpy() for x in inputs.values()))
        check(f"{name} by {route}", calls[route](), expected)
    for threads in options.threads:
        for library in libraries:
            library.set_num_threads(threads)
        times = timed(f"{name}, {threads} threads", calls, options.seconds)
        yield times["from_onnx"] / times["from_torch"]


@torch.no_grad()
def against_pytorch(name: str, threads: int, seconds: float) -> str:
    """The cells from the speed against the faster peer on."""
    torch.set_num_threads(threads)
    warnings.simplefilter("error", FallbackWarning)
    model, inputs = MODELS[name]()
    calls = {"eager": partial(model.eval(), *inputs.values())}
    expected, first = calls["eager"]().numpy(), {}
    for backend in "milliner", "inductor":
        torch_compiled = torch.compile(copy.deepcopy(model), backend=backend)
        calls[backend] = partial(torch_compiled, *inputs.values())
        start, spent = time.perf_counter(), sum(os.times()[:4])
        check(f"{name} by {backend}", calls[backend]().numpy(), expected)
        first[backend], spent = time.perf_counter() - start, sum(os.times()[:4]) - spent
        print(f"{name}: {backend}'s first call took {spent:.1f} s of a core", file=sys.stderr)
    times = timed(f"{name}, {threads} threads", calls, seconds)
    speeds = [times[peer] / times["milliner"] for peer in ("eager", "inductor")]
    ratios = min(speeds), *speeds, first["inductor"] / first["milliner"]
    return " | ".join([*(f"{each:.2f}x" for each in ratios), f"{first['milliner']:.0f} s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="keep the ONNX exports here")
    parser.add_argument("--only", nargs="+", choices=TITLES, default=[*TITLES])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="for each contender")
    options = parser.parse_args()
    print(f"On a {milliner.Target.HOST.name} CPU, with PyTorch {torch.__version__}.\n")
    print(
        "| Model | Threads | `from_torch` against ONNX | `torch.compile` against the faster "
        "| Against eager | Against Inductor | First call against Inductor's | First call |"
    )
    print("|---" + "|--:" * 7 + "|")
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            speeds = list(against_onnx(name, Path(scratch), options))
            for threads, speed in zip(options.threads, speeds, strict=True):
                os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor{threads}"
                os.environ["MILLINER_CACHE_DIR"] = f"{scratch}/milliner{threads}"
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    cells = process.submit(against_pytorch, name, threads, options.seconds).result()
                print(f"| {TITLES[name]} | {threads} | {speed:.2f}x | {cells} |", flush=True)


if __name__ == "__main__":
    main()
