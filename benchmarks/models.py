"""Compile whole models, check them against ONNX Runtime, and race them against the peers.

python benchmarks/models.py                       # MiniLM, from Hugging Face
python benchmarks/models.py model.onnx --dim batch=1
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from peers import PEERS, Inputs
from timing import race

import milliner

TOLERANCE = 1e-4  # Of the largest output.


@dataclass
class Case:
    title: str
    model: Path
    dims: dict[str, int]


def minilm_cases() -> Iterator[Case]:
    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for tokens in (37, 128, 512):
        yield Case(f"MiniLM, {tokens} tokens", model, {"batch_size": 1, "sequence_length": tokens})


def compile_case(case: Case, folder: Path) -> tuple[float, float]:
    """Run `milliner compile`; returns its seconds and its peak memory in MB."""
    command = [Path(sys.executable).with_name("milliner"), "compile", case.model, "-o", folder]
    command += ["--name=model", *(f"--dim={name}={size}" for name, size in case.dims.items())]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{case.title} does not compile")
    return time.perf_counter() - start, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def random_inputs(case: Case) -> Inputs:
    """Token ids, a mask whose last fifth is padding, and normal floats."""
    random, inputs = np.random.default_rng(0), {}
    for port in milliner.from_onnx(case.model, dims=case.dims).inputs:
        if port.dtype.is_float:
            values = random.standard_normal(port.shape)
        elif "mask" in port.name:
            values = np.broadcast_to(np.arange(port.shape[-1]) < port.shape[-1] * 0.8, port.shape)
        else:
            values = random.integers(0, 2 if "type" in port.name else 500, port.shape)
        inputs[port.name] = np.ascontiguousarray(values, port.dtype.numpy)
    return inputs


def rows(case: Case, threads: list[int], seconds: float) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        build_seconds, build_megabytes = compile_case(case, Path(folder))
        library = milliner.load(Path(folder) / "model.hat")
    function, inputs = library.model, random_inputs(case)
    for count in threads:
        library.set_num_threads(count)
        peers = {name: peer(case.model, inputs, count) for name, peer in PEERS.items()}
        expected, outputs = peers["ONNX Runtime"](), function(**inputs)
        found = outputs[0] if isinstance(outputs, tuple) else outputs
        error = np.abs(found - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            sys.exit(f"{case.title} is off by {error:.1e} of its largest output")
        times = race({"Milliner": lambda: function(**inputs), **peers}, seconds)
        speed = min(times[name] for name in peers) / times["Milliner"]
        yield [
            *(case.title, str(count), *(f"{1e3 * each:.1f}" for each in times.values())),
            *(f"{speed:.2f}x", f"{error:.0e}", f"{build_seconds:.0f} s, {build_megabytes:.0f} MB"),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=3, help="for each contender and row")
    options = parser.parse_args()
    dims = {name: int(size) for name, size in (each.split("=") for each in options.dim)}
    header = ["Model", "Threads", *(f"{name}, ms" for name in ("Milliner", *PEERS))]
    header += ["Speed", "Error", "Compile"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for case in [Case(path.stem, path, dims) for path in options.models] or minilm_cases():
        for row in rows(case, options.threads, options.seconds):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
