"""Race text generation against ONNX Runtime GenAI, ONNX Runtime and llama.cpp.

python benchmarks/generation.py FOLDER [--only NAME ...] [--llama-bench PROGRAM]

Each engine takes a prompt of 128 tokens, and then gives the likeliest token 64 times. llama.cpp
races if its `llama-bench` is on the path, or is named. Build it for this machine.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter, sleep

import decoders
import numpy as np
import processes
from cases import Case
from decoders import ENGINES, Engine
from timing import race

import milliner

_PROMPT, _COUNT, _LONG = 128, 64, 4096
_FLAGS = ["--state=past_key_values.*=present.*", "--output=logits[:, -1]"]
_GENAI, _ORT = "ONNX Runtime GenAI", "ONNX Runtime"


@dataclass
class Work:
    title: str
    model: Callable[[Path], Path]
    peer: str


WORKS = {
    "int4": Work("SmolLM2, int4", partial(decoders.built, precision="int4"), _GENAI),
    "float32": Work("SmolLM2, float32", partial(decoders.built, precision="fp32"), _GENAI),
    "smollm2": Work("SmolLM2 from PyTorch", partial(decoders.exported, name="smollm2"), _ORT),
    "distilgpt2": Work(
        "DistilGPT2 from PyTorch", partial(decoders.exported, name="distilgpt2-cached"), _ORT
    ),
}


def rates(engine: Engine, prompt: int = _PROMPT, count: int = _COUNT) -> tuple[float, float]:
    """Tokens a second, for a prompt and for those after it."""
    tokens, times = engine([*range(100, 100 + prompt)], count + 1), [perf_counter()]
    for length in 1, count:
        for _ in range(length):
            next(tokens)
        times.append(perf_counter())
    return prompt / (times[1] - times[0]), count / (times[2] - times[1])


def in_turns(
    contenders: Mapping[str, Callable[[], tuple[float, ...]]], rounds: int
) -> dict[str, np.ndarray]:
    """The medians of each one's figures."""
    found: dict[str, list[tuple[float, ...]]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            sleep(0.05)  # The last one's workers stop spinning.
            found[name].append(run())
    return {name: np.median(each, axis=0) for name, each in found.items()}


def bandwidth(size: int, threads: int) -> float:
    """Bytes a second, when the threads read their parts of one array of `size` again and again."""
    parts = np.array_split(np.ones(size // 4, np.int32), threads)
    with ThreadPoolExecutor(threads) as pool:
        return size / race({"read": lambda: [*pool.map(np.max, parts)]}, 0.25)["read"]


def speeds(work: Work, model: Path, package: Path, options: argparse.Namespace) -> Iterator[str]:
    size = _library_bytes(package)
    for threads in options.threads:
        files = {"Milliner": package, work.peer: model}
        engines = {name: ENGINES[name](file, threads) for name, file in files.items()}
        for engine in engines.values():
            rates(engine, count=2)
        runs = {name: partial(rates, engine) for name, engine in engines.items()}
        if work is WORKS["int4"] and options.llama_bench:
            ready = options.llama_bench, decoders.gguf_file(options.folder), threads
            runs["llama.cpp, Q4_0"] = partial(decoders.llama_cpp_rates, *ready, _PROMPT, _COUNT)
        found = in_turns(runs | {"memory": partial(_one, bandwidth, size, threads)}, options.rounds)
        ours, (memory,) = found.pop("Milliner"), found.pop("memory")
        share = f"{size * ours[1] / memory:.0%} of {memory / 1e9:.0f} GB/s"
        for peer, theirs in found.items():
            cells = (f"{a:.0f} / {b:.0f} = {a / b:.2f}x" for a, b in zip(ours, theirs, strict=True))
            yield f"| {work.title} | {peer} | {threads} | {' | '.join(cells)} | {share} |"


def _one(function: Callable[..., float], *arguments: object) -> tuple[float]:
    return (function(*arguments),)


def first_token(work: Work, model: Path, package: Path, options: argparse.Namespace) -> str:
    """Seconds and peak megabytes of whole processes: ours and the peer's in Python, ours in C."""
    script, threads = (sys.executable, decoders.__file__), max(options.threads)
    files = {"Milliner": package, work.peer: model}
    commands = {name: [*script, name, file, threads, _PROMPT] for name, file in files.items()}
    if work.peer == _GENAI:
        source, folder = Path(__file__).parents[1] / "examples/chat/generate.c", package.parent
        link = [f"-I{folder}", package.with_suffix(".so"), f"-Wl,-rpath,{folder}"]
        subprocess.run(["cc", "-O2", source, *link, "-o", folder / "generate"], check=True)
        commands["C"] = [folder / "generate", 1, *range(100, 100 + _PROMPT)]
    starts = {name: partial(processes.measure, *each) for name, each in commands.items()}
    seconds, peaks = zip(*in_turns(starts, options.rounds).values(), strict=True)
    return f"{_cell(seconds, 2)} | {_cell(peaks, 0)}"


def token_times(work: Work, model: Path, package: Path, options: argparse.Namespace) -> str:
    """Milliseconds, after a short context and after a long one."""
    files, threads, cells = {"Milliner": package, work.peer: model}, max(options.threads), []
    for context in (_PROMPT, _LONG) if work.peer == _GENAI and not options.short else ():
        engines = (ENGINES[name](file, threads) for name, file in files.items())
        cells.append(_cell([1e3 * x for x in _token_times(engines, context)], 1))
    return " | ".join(cells) or "|"


def _cell(figures: Sequence[float], digits: int) -> str:
    return " / ".join(f"{each:.{digits}f}" for each in figures)


def _token_times(engines: Iterator[Engine], context: int) -> list[float]:
    streams = [each([100 + n % 999 for n in range(context)], _COUNT + 1) for each in engines]
    times: list[list[float]] = [[] for _ in streams]
    for stream in streams:
        next(stream)
    for _ in range(_COUNT // 8):
        for stream, own in zip(streams, times, strict=True):
            sleep(0.05)
            for _ in range(8):
                start = perf_counter()
                next(stream)
                own.append(perf_counter() - start)
    return [*map(statistics.median, times)]


def _library_bytes(package: Path) -> int:
    return max(file.stat().st_size for file in package.parent.glob("model.*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="keep the models here")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--llama-bench", default=shutil.which("llama-bench"))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--short", action="store_true", help="leave out the long context")
    options = parser.parse_args()
    options.folder = options.folder.absolute()
    print(
        f"On a {milliner.Target.HOST.name} CPU. Each cell has Milliner's figure, then the peer's.\n"
    )
    print("| Model | Peer | Threads | Prompt, tokens/s | Generation, tokens/s | Of bandwidth |")
    print("|---|---" + "|--:" * 4 + "|")
    rows = []
    for work in map(WORKS.__getitem__, options.only):
        with tempfile.TemporaryDirectory() as scratch:
            model, package = work.model(options.folder), Path(scratch) / "model.hat"
            case = Case(work.title, model)
            seconds, peak = processes.compile_case(case, package.parent, flags=_FLAGS)
            for row in speeds(work, model, package, options):
                print(row, flush=True)
            stored = sum(file.stat().st_size for file in model.parent.glob(f"{model.name}*"))
            build = (
                f"{seconds:.0f} s, {peak / 1024:.1f} GB | {_library_bytes(package) / stored:.2f}"
            )
            cells = (each(work, model, package, options) for each in (first_token, token_times))
            rows.append(f"| {work.title} | {build} | {' | '.join(cells)} |")
    print("\n| Model | Compile | Library over file | First token, s | Peak, MB ", end="")
    print(f"| A token after {_PROMPT}, ms | After {_LONG:,} |")
    print("|---" + "|--:" * 6 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
