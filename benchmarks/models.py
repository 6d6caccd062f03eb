"""Compile whole models, check them against ONNX Runtime, and race them against the peers.

python benchmarks/models.py                                  # MiniLM, from Hugging Face
python benchmarks/models.py model.onnx --dim batch=1
python benchmarks/models.py --all build/models --write docs/performance.md
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cases
import numpy as np
import processes
import report
from cases import Case
from peers import PEERS, versions
from timing import race

import milliner

TOLERANCE = 1e-4  # Of the largest output.


def compare(
    case: Case, folder: Path, threads: list[int], seconds: float
) -> Iterator[report.Result]:
    cost = processes.compile_case(case, folder)
    library, inputs = milliner.load(folder / "model.hat"), case.inputs()
    ours = partial(library.model, *inputs.values())
    for count in threads:
        library.set_num_threads(count)
        peers = {name: peer(case.model, inputs, count) for name, peer in PEERS.items()}
        expected, outputs = peers["ONNX Runtime"](), ours()
        found = outputs[0] if isinstance(outputs, tuple) else outputs
        error = np.abs(found - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            sys.exit(f"{case.title} is off by {error:.1e} of its largest output")
        yield report.Result(
            case.title, count, race({"Milliner": ours, **peers}, seconds), error, cost
        )


def start_up(folder: Path) -> str:
    case = cases.minilm(128)
    ours, *peers = (times := processes.first_results(case, folder)).values()
    listed = ", ".join(f"{name} {1e3 * seconds:.0f} ms" for name, seconds in times.items())
    return (
        f"From opening MiniLM to its first result: {listed}, or {min(peers) / ours:.1f}x.\n"
        "The C example peaks at {:.0f} MB in all; ONNX Runtime adds {:.0f} MB to its process."
    ).format(*processes.peak_memories(case, folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N")
    parser.add_argument("--all", type=Path, metavar="FOLDER", help="keep PyTorch's exports here")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the results in this page")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=2, help="for each contender and row")
    options = parser.parse_args()
    dims = {name: int(size) for name, size in (each.split("=") for each in options.dim)}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        chosen = [Case(path.stem, path.absolute(), dims) for path in options.models]
        chosen = chosen or [cases.minilm(tokens) for tokens in (32, 128, 512)]
        if options.all:
            chosen += [*cases.exported(options.all.absolute()), *cases.small(folder)]
        lines, results = (
            [
                f"Times are in ms, on a {milliner.Target.HOST.name} CPU, with {versions()}.",
                "",
                report.HEADER,
            ],
            [],
        )
        print(*lines, sep="\n")
        for case in chosen:
            for result in compare(case, folder, options.threads, options.seconds):
                results.append(result)
                lines.append(result.row())
                print(lines[-1], flush=True)
        if options.all:
            lines += ["", start_up(folder)]
            print(lines[-1])
    if options.write:
        report.write(options.write, "\n".join(lines), results)


if __name__ == "__main__":
    main()
