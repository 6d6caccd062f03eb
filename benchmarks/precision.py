"""Race int8 and bfloat16 against the peers' own. Each model is compiled once, with open sizes.

python benchmarks/precision.py FOLDER [--only NAME ...] [--avx2]

Error is one minus the cosine to the float32 result, on real inputs. Size is that of the library
over that of the peers' file.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import open_sizes
import processes
import samples
from cases import Case, Inputs
from huggingface_hub import hf_hub_download
from open_sizes import summary
from peers import PEERS, Runner, onnx_runtime, open_vino, versions
from timing import race

import milliner
from milliner import Array, Role, ScalarType

_MINILM = "Xenova/all-MiniLM-L6-v2"
_AVX2 = "x86-64-v3"
_PRODUCTS = [
    *[(n, n, n) for n in (96, 256, 512, 1024)],
    *[(128, 1536, 384), (8, 1024, 1024), (511, 509, 513)],
]


@dataclass
class Work:
    title: str
    original: open_sizes.Work  # In float32.
    real_inputs: list[Inputs]
    theirs: Path  # What the peers run.
    flags: Sequence[str] = ()  # With any, Milliner compiles the original, and else their file.
    yardstick: str = "ONNX Runtime"  # The peer whose error ours is held to.


def minilm_file(folder: Path) -> Work:
    quantised = Path(hf_hub_download(_MINILM, "onnx/model_quantized.onnx"))
    original = open_sizes.minilm(folder)
    return Work("MiniLM, the hub's int8 file", original, samples.sentences(_MINILM), quantised)


def resnet_file(folder: Path) -> Work:
    original, photographs = open_sizes.resnet(folder), samples.photographs(samples.MEASURING)
    return Work("ResNet-50, a QDQ file", original, photographs, qdq_file(original.model))


def minilm_int8(folder: Path) -> Work:
    flags = ["--precision=int8"]
    return replace(minilm_file(folder), title="MiniLM, `--precision int8`", flags=flags)


def resnet_int8(folder: Path) -> Work:
    flags = ["--precision=int8", f"--calibrate={calibration_file(folder)}"]
    return replace(resnet_file(folder), title="ResNet-50, `--precision int8`", flags=flags)


def minilm_bfloat16(folder: Path) -> Work:
    original, sentences = open_sizes.minilm(folder), samples.sentences(_MINILM)
    title, flags = "MiniLM, `--precision bfloat16`", ["--precision=bfloat16"]
    return Work(title, original, sentences, original.model, flags, "OpenVINO")


MODELS: dict[str, Callable[[Path], Work]] = {
    "minilm-file": minilm_file,
    "resnet-50-file": resnet_file,
    "minilm-int8": minilm_int8,
    "resnet-50-int8": resnet_int8,
    "minilm-bfloat16": minilm_bfloat16,
}


def calibration_file(folder: Path) -> Path:
    if not (file := folder / "photos.npz").exists():
        calls = samples.photographs(samples.CALIBRATING)
        np.savez(file, pixel_values=[call["pixel_values"] for call in calls])
    return file


def qdq_file(model: Path) -> Path:
    """The model as ONNX Runtime advises for x86: uint8 activations, int8 weights by channel."""
    from onnxruntime import quantization

    class Photographs(quantization.CalibrationDataReader):
        calls = iter(samples.photographs(samples.CALIBRATING))

        def get_next(self) -> Inputs | None:
            return next(self.calls, None)

    if not (file := model.with_name(model.name.replace(".dynamo.", ".qdq."))).exists():
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            model, file, Photographs(), per_channel=True, activation_type=unsigned
        )
    return file


def error(run: Runner, work: Work, expected: list[np.ndarray]) -> float:
    def distance(a: np.ndarray, b: np.ndarray) -> float:
        a, b = a.astype(np.float64).ravel(), b.astype(np.float64).ravel()
        return 1 - a @ b / np.sqrt((a @ a) * (b @ b))

    return statistics.mean(map(distance, map(run, work.real_inputs), expected))


def compare(work: Work, scratch: Path, options: argparse.Namespace) -> Iterator[str]:
    model = work.original.model if work.flags else work.theirs
    flags = [*work.flags, *[f"--target={_AVX2}"] * options.avx2]
    seconds, _ = processes.compile_case(Case(work.title, model), scratch, flags=flags)
    library = milliner.load(scratch / "model.hat")
    size = max(file.stat().st_size for file in scratch.glob("model.*"))  # The library.
    exact = onnx_runtime(work.original.model, {}, 1)
    expected = [exact(inputs) for inputs in work.real_inputs]
    # Held to AVX2, OpenVINO would still choose bfloat16, and then find no kernels for it.
    makers = PEERS | {"OpenVINO": partial(open_vino, in_float32=options.avx2)}
    ours = error(lambda inputs: library.model(**inputs), work, expected)
    theirs = error(makers[work.yardstick](work.theirs, {}, 1, is_open=True), work, expected)
    facts = f"{ours:.1e} | {theirs:.1e} | {size / work.theirs.stat().st_size:.2f} | {seconds:.0f} s"
    for threads in options.threads:
        library.set_num_threads(threads)
        peers = {x: peer(work.theirs, {}, threads, is_open=True) for x, peer in makers.items()}
        races = {
            size: {"Milliner": partial(library.model, **inputs)}
            | {name: partial(run, inputs) for name, run in peers.items()}
            for size, (_, inputs) in work.original.calls.items()
        }
        yield f"{_speeds(work.title, threads, races, options)} {facts} |"


def compare_nest(scratch: Path, options: argparse.Namespace) -> Iterator[str]:
    """Both operands are inputs, so neither side packs one in advance."""
    text = """<ir_version: 10, opset_import: ["" : 18]>
    product (uint8[m, k] a, int8[k, n] b) => (int32[m, n] c) { c = MatMulInteger(a, b) }"""
    onnx.save(onnx.parser.parse_model(text), model := scratch / "product.onnx")
    random = np.random.default_rng(0)
    for threads in options.threads:
        target = milliner.Target(_AVX2 if options.avx2 else "HOST", num_threads=threads)
        library = _nest_library(target, scratch / str(threads))
        library.set_num_threads(threads)
        peer, races = onnx_runtime(model, {}, threads), {}
        for m, n, k in _PRODUCTS:
            a = random.integers(0, 256, (m, k), np.uint8)
            b = random.integers(-128, 128, (k, n), np.int8)
            ours = partial(library.product, m, n, k, a, b, c := np.zeros((m, n), np.int32))
            ours()
            if not np.array_equal(c, a.astype(np.float64) @ b):
                sys.exit(f"the nest's product is wrong at {m}x{n}x{k}")
            theirs = partial(peer, {"a": a, "b": b})
            races[f"{m}x{n}x{k}"] = {"Milliner": ours, "ONNX Runtime": theirs}
        yield f"{_speeds('An int8 matmul nest', threads, races, options)} 0 | | | |"


def _nest_library(target: milliner.Target, folder: Path) -> milliner.Library:
    M, N, K = milliner.create_dimensions()
    A = Array(Role.INPUT, element_type=ScalarType.uint8, shape=(M, K))
    B = Array(Role.INPUT, element_type=ScalarType.int8, shape=(K, N))
    C = Array(Role.INPUT_OUTPUT, element_type=ScalarType.int32, shape=(M, N))
    nest = milliner.Nest((M, N, K))
    i, j, k = nest.get_indices()
    wide = partial(milliner.cast, type=ScalarType.int32)

    @nest.iteration_logic
    def _() -> None:
        C[i, j] += wide(A[i, k]) * wide(B[k, j])

    package = milliner.Package()
    package.add(milliner.autoschedule(nest, target), (M, N, K, A, B, C), "product")
    package.build("nest", milliner.Package.Format.HAT_DYNAMIC, output_dir=folder)
    return milliner.load(folder / "nest.hat")


def _speeds(
    title: str, threads: int, races: dict[str, dict[str, Runner]], options: argparse.Namespace
) -> str:
    """The cells up to the speeds: against the faster peer at each size, and against each."""
    ratios: list[dict[str, float]] = []
    for size, contenders in races.items():
        times = race(contenders, options.seconds)
        listed = ", ".join(f"{name} {1e3 * each:.2f}" for name, each in times.items())
        print(f"{title}, {size}, {threads} threads, in ms: {listed}", file=sys.stderr)
        ratios.append({x: times[x] / times["Milliner"] for x in PEERS if x in times})
    columns = [[min(each.values()) for each in ratios]]
    columns += ([each[name] for each in ratios if name in each] for name in PEERS)
    return f"| {title} | {threads} | {' | '.join(map(summary, columns))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="keep PyTorch's exports and the QDQ file here")
    parser.add_argument("--only", nargs="+", choices=[*MODELS, "nest"], default=[*MODELS, "nest"])
    parser.add_argument("--avx2", action="store_true", help="hold Milliner and OpenVINO to AVX2")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="for each contender and size")
    options = parser.parse_args()
    print(f"On a {milliner.Target.HOST.name} CPU, with {versions()}.\n")
    if options.avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"  # Read when OpenVINO first loads a model.
        print("Milliner and OpenVINO are held to AVX2. ONNX Runtime has no such setting.\n")
    speeds = " | ".join(f"Against {name}" for name in ("the faster", *PEERS))
    print(f"| Work | Threads | {speeds} | Error | The peer's error | Size | Compile |")
    print("|---" + "|--:" * 8 + "|")
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            if name == "nest":
                rows = compare_nest(Path(scratch), options)
            else:
                rows = compare(MODELS[name](options.folder.absolute()), Path(scratch), options)
            for row in rows:
                print(row, flush=True)


if __name__ == "__main__":
    main()
