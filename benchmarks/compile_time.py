"""Race the compiler against an earlier commit of itself, with a cold and a warm cache of kernels.

python benchmarks/compile_time.py FOLDER [--base COMMIT] [--only NAME ...]

Each figure is the least wall time of a few runs of `milliner compile`, which take turns.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cases
import networks

import milliner

MODELS: dict[str, tuple[str, Callable[[Path], Path]]] = {
    "resnet-50": ("ResNet-50", partial(cases.export, "resnet-50")),
    "lstm": ("Unrolled LSTM, 1,200 nodes", lambda x: networks.unrolled_lstm(x / "lstm.onnx")),
    "detector": ("YOLOv8n-style", lambda x: networks.detector(x / "detector.onnx")),
}


def install(commit: str, folder: Path) -> Path:
    """Returns the folder that holds its package."""
    root = Path(__file__).parent.parent
    archive = subprocess.check_output(["git", "archive", commit], cwd=root)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*pip, folder / "site", folder], check=True)
    return folder / "site"


def timed(model: Path, script: Path, scratch: Path, **settings: object) -> tuple[float, float]:
    """The seconds of the clock, and of all the cores together."""
    command = [script, "compile", model, "-o", scratch]
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="keep the models here")
    parser.add_argument("--base", default="49fd832", help="default: the first release")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=[*MODELS])
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print(f"On a {milliner.Target.HOST.name} CPU with {os.cpu_count()} cores.\n")
    print(
        f"| Model | {options.base} | Cold | Cold, in processor time | Again, with other weights |"
    )
    print("|---" + "|--:" * 4 + "|")
    with tempfile.TemporaryDirectory() as private:
        scratch = Path(private)
        run = partial(timed, scratch=scratch / "out", MILLINER_CACHE_DIR=scratch / "cache")
        site = install(options.base, scratch)
        ours = partial(run, script=Path(sys.executable).with_name("milliner"))
        theirs = partial(run, script=site / "bin" / "milliner", PYTHONPATH=site)
        for compiler in ours, theirs:  # Each builds its runtime once.
            compiler(networks.unrolled_lstm(scratch / "short.onnx", steps=2))
        for title, make in map(MODELS.get, options.only):
            model = make(options.folder.absolute())
            retrained, runs = networks.retrained(model, scratch / "retrained.onnx"), []
            for _ in range(options.runs):
                shutil.rmtree(scratch / "cache" / "kernels")
                runs.append((*theirs(model), *ours(model), ours(retrained)[0]))
            old, old_work, cold, work, warm = map(min, zip(*runs, strict=True))
            pairs = (old, cold), (old_work, work), (old, warm)
            cells = " | ".join(f"{new:.1f} s, {before / new:.1f}x" for before, new in pairs)
            print(f"| {title} | {old:.1f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main()
