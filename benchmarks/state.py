"""Race Silero's voice detector, one chunk at a time, against ONNX Runtime, both from Python.

pip install --no-deps silero-vad
python benchmarks/state.py [--threads 1 2] [--only fixed]
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.metadata import distribution
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from timing import race

import milliner

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

RATE, CHUNK, CONTEXT = 16_000, 512, 64  # Each chunk comes with the end of the one before.
TOLERANCE = 1e-4  # Of a probability.

BUILDS: dict[str, dict[str, Any]] = {
    "fixed": {
        "shapes": {"input": (1, CONTEXT + CHUNK), "state": (2, 1, 128)},
        "constants": {"sr": RATE},
    },
    "fixed, either rate": {"shapes": {"input": (1, CONTEXT + CHUNK), "state": (2, 1, 128)}},
    "open": {},
}

Detector = Callable[[np.ndarray[Any, Any]], np.ndarray[Any, Any]]


def chunks(seconds: int = 8) -> list[np.ndarray[Any, Any]]:
    """Noise, and every other second a buzz whose pitch and vowel glide, which passes for speech."""
    time = np.arange(seconds * RATE) / RATE
    pitch = 130 + 30 * np.sin(2 * np.pi * 1.3 * time)
    phase, formant = 2 * np.pi * np.cumsum(pitch) / RATE, 600 + 300 * np.sin(2 * np.pi * 4 * time)
    buzz = sum(np.sin(n * phase) / (1 + ((n * pitch - formant) / 150) ** 2) for n in range(1, 30))
    sound = 0.1 * buzz * (time % 2 > 1) + np.random.default_rng(0).normal(0, 0.003, len(time))
    windows = np.lib.stride_tricks.sliding_window_view(sound, CONTEXT + CHUNK)[::CHUNK]
    return [window[None].astype(np.float32) for window in windows]


def ours(function: Any) -> Detector:
    state = function.new_state(*[1] * len(function.state_sizes))
    rate = [np.array(RATE)] * (len(function.inputs) - 1)
    return lambda chunk: function(state, chunk, *rate)


def onnx_runtime(model: Path, threads: int) -> Detector:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feed = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(RATE)}

    def detect(chunk: np.ndarray[Any, Any]) -> Any:
        feed["input"] = chunk
        probability, feed["state"] = session.run(None, feed)
        return probability

    return detect


def streaming(detect: Detector, sound: list[np.ndarray[Any, Any]]) -> Callable[[], object]:
    following = cycle(sound)
    return lambda: detect(next(following))


def compare(model: Path, build: str, options: argparse.Namespace) -> Iterator[str]:
    package, sound = milliner.Package(), chunks()
    graph = milliner.from_onnx(model, state={"state": "stateN"}, **BUILDS[build])
    package.add(graph, base_name="model")
    with tempfile.TemporaryDirectory() as scratch:
        package.build("model", milliner.Package.Format.HAT_DYNAMIC, output_dir=scratch)
        library = milliner.load(Path(scratch, "model.hat"))
    for threads in options.threads:
        library.set_num_threads(threads)
        detectors = {"Milliner": ours(library.model), "ONNX Runtime": onnx_runtime(model, threads)}
        found, expected = (np.ravel([*map(detect, sound)]) for detect in detectors.values())
        if not (error := np.abs(found - expected).max()) <= TOLERANCE:
            sys.exit(f"the {build} build is off by {error:.1e}")
        span = f"probabilities from {expected.min():.3f} to {expected.max():.3f}"
        print(f"{build}: {span}, off by {error:.1e} at most", file=sys.stderr)
        times = race({name: streaming(x, sound) for name, x in detectors.items()}, options.seconds)
        own, peer = (1e6 * each for each in times.values())
        yield f"| {build} | {threads} | {own:.1f} | {peer:.1f} | {peer / own:.2f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=BUILDS, default=list(BUILDS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="for each contender")
    options = parser.parse_args()
    silero = distribution("silero-vad")  # Importing it would need PyTorch.
    model = Path(silero.locate_file("silero_vad/data/silero_vad.onnx"))
    versions = f"silero-vad {silero.version} and ONNX Runtime {onnxruntime.__version__}"
    print(f"On a {milliner.Target.HOST.name} CPU, with {versions}, in microseconds a chunk.\n")
    print("| Build | Threads | Milliner | ONNX Runtime | Speed-up |")
    print("|---|--:|--:|--:|--:|")
    for build in options.only:
        for row in compare(model, build, options):
            print(row, flush=True)


if __name__ == "__main__":
    main()
