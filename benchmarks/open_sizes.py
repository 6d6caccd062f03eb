"""Compile each model once, and race it at several sizes: against the peers, given the same open
model, and against its own builds for those sizes.

python benchmarks/open_sizes.py FOLDER [--only minilm resnet-50 piper] [--no-fixed]
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cases
import numpy as np
import processes
from cases import Case, Inputs
from huggingface_hub import hf_hub_download
from peers import PEERS, versions
from timing import race

import milliner


@dataclass
class Work:
    title: str
    model: Path
    calls: dict[str, tuple[dict[str, int], Inputs]]  # The sizes of each, and its inputs.
    tolerance: float = 1e-4  # Of the largest output.


def _at(title: str, model: Path, names: list[str], sizes: list[tuple[int, ...]]) -> Work:
    dims = {"x".join(map(str, each)): dict(zip(names, each, strict=True)) for each in sizes}
    return Work(title, model, {x: (at, Case(x, model, at).inputs()) for x, at in dims.items()})


def minilm(folder: Path) -> Work:
    sizes = [*((1, tokens) for tokens in (7, 19, 45, 128, 301)), (8, 27)]
    return _at("MiniLM", cases.minilm(1).model, ["batch_size", "sequence_length"], sizes)


def resnet(folder: Path) -> Work:
    sizes = [(1, 224, 224), (1, 161, 333), (3, 128, 96)]
    model = cases.export("resnet-50-open", folder)
    return _at("ResNet-50", model, ["batch", "height", "width"], sizes)


def piper(folder: Path) -> Work:
    """With no noise, so that all three make the same sound."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

    def sentence(phonemes: int) -> Inputs:
        return {
            "input": np.random.default_rng(0).integers(1, 100, (1, phonemes)),
            "input_lengths": np.array([phonemes]),
            "scales": np.array([0, 1, 0], np.float32),
        }

    calls = {f"{count} phonemes": ({}, sentence(count)) for count in (21, 60, 150)}
    return Work("Piper", Path(hf_hub_download("rhasspy/piper-voices", voice)), calls, 5e-3)


WORK: dict[str, Callable[[Path], Work]] = {"minilm": minilm, "resnet-50": resnet, "piper": piper}


def compare(work: Work, scratch: Path, options: argparse.Namespace) -> Iterator[str]:
    def built(name: str, dims: dict[str, int]) -> tuple[milliner.Library, float]:
        seconds, _ = processes.compile_case(Case(name, work.model, dims), scratch / name)
        return milliner.load(scratch / name / "model.hat"), seconds

    library, seconds = built("open", {})
    fixed = {x: built(x, dims) for x, (dims, _) in work.calls.items() if dims and options.fixed}
    build = f"{seconds:.0f} s"
    if fixed:
        build += f", {seconds / statistics.mean(each for _, each in fixed.values()):.1f}x"
    for threads in options.threads:
        over_peers, over_fixed = [], []
        for size, (_, inputs) in work.calls.items():
            ours = {"open": library} | ({"fixed": fixed[size][0]} if fixed else {})
            calls = {name: partial(each.model, **inputs) for name, each in ours.items()}
            for each in ours.values():
                each.set_num_threads(threads)
            peers = {
                x: peer(work.model, inputs, threads, is_open=True) for x, peer in PEERS.items()
            }
            expected, found = peers["ONNX Runtime"](), calls["open"]()
            error = np.abs(found - expected).max() / np.abs(expected).max()
            if not error <= work.tolerance:
                sys.exit(f"{work.title} at {size} is off by {error:.1e} of its largest output")
            times = race(calls | peers, options.seconds)
            over_peers.append(min(times[name] for name in peers) / times["open"])
            over_fixed += [times["fixed"] / times["open"]] if fixed else []
            listed = ", ".join(f"{name} {1e3 * each:.1f}" for name, each in times.items())
            print(f"{work.title}, {size}, {threads} threads, in ms: {listed}", file=sys.stderr)
        speeds = f"{summary(over_peers)} | {summary(over_fixed)}"
        yield f"| {work.title} | {threads} | {speeds} | {build} |"


def summary(ratios: list[float]) -> str:
    if not ratios:
        return ""
    return f"{statistics.geometric_mean(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="keep PyTorch's exports here")
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--fixed", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="for each contender and size")
    options = parser.parse_args()
    print(f"On a {milliner.Target.HOST.name} CPU, with {versions()}.\n")
    print("| Work | Threads | Against the peers | Against fixed builds | Compile |")
    print("|---|--:|--:|--:|--:|")
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            for row in compare(WORK[name](options.folder.absolute()), Path(scratch), options):
                print(row, flush=True)


if __name__ == "__main__":
    main()
