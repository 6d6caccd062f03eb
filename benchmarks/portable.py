"""What a portable library costs beside a build for this CPU, and the memory to compile 4 GB.

python benchmarks/portable.py FOLDER [--only NAME ...] [--avx2]

FOLDER keeps the exported models. The row `memory` needs 16 GB of disk, there and in TMPDIR.
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cases
import numpy as np
import onnx
import precision
import processes
from cases import Case
from huggingface_hub import hf_hub_download
from timing import race

import milliner

_AVX2 = "x86-64-v3"
_LAYERS, _WIDTH = 16, 8192


def minilm_file(folder: Path) -> Case:
    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    return Case("MiniLM, 128 tokens, the hub's int8 file", model, cases.minilm(128).dims)


def resnet(folder: Path) -> Case:
    return Case("ResNet-50", cases.export("resnet-50", folder))


def resnet_file(folder: Path) -> Case:
    return Case("ResNet-50, a QDQ file", precision.qdq_file(resnet(folder).model))


def int8(folder: Path, *, is_calibrated: bool = False) -> list[str]:
    calibration = [f"--calibrate={precision.calibration_file(folder)}"] if is_calibrated else []
    return ["--precision=int8", *calibration]


MODELS: dict[str, Callable[[Path], tuple[Case, Sequence[str]]]] = {
    "minilm": lambda folder: (cases.minilm(128), []),
    "minilm-file": lambda folder: (minilm_file(folder), []),
    "minilm-int8": lambda folder: (cases.minilm(128), int8(folder)),
    "resnet-50": lambda folder: (resnet(folder), []),
    "resnet-50-file": lambda folder: (resnet_file(folder), []),
    "resnet-50-int8": lambda folder: (resnet(folder), int8(folder, is_calibrated=True)),
}


def compare(case: Case, flags: Sequence[str], scratch: Path, options: argparse.Namespace) -> str:
    targets = {"native": _AVX2 if options.avx2 else "HOST", "portable": "portable"}
    sizes, libraries, inputs = {}, {}, case.inputs()
    for name, target in targets.items():
        processes.compile_case(case, scratch / name, flags=[*flags, f"--target={target}"])
        sizes[name] = (scratch / name / "model.so").resolve().stat().st_size
        libraries[name] = milliner.load(scratch / name / "model.hat")
    speeds = []
    for threads in options.threads:
        for library in libraries.values():
            library.set_num_threads(threads)
        seconds = race({x: partial(each.model, **inputs) for x, each in libraries.items()}, 2)
        speeds.append(f"{seconds['native'] / seconds['portable']:.2f}x")
    title = case.title + ", `--precision int8`" * bool(flags)
    size = f"{sizes['portable'] / sizes['native']:.3f}x"
    return f"| {title} | {libraries['portable'].target()} | {', '.join(speeds)} | {size} |"


def large_model(folder: Path) -> tuple[Path, np.ndarray, np.ndarray]:
    """A chain of products with 4 GiB of external data, and an input with its result."""
    random, nodes, weights = np.random.default_rng(0), [], []
    x = y = random.standard_normal((1, _WIDTH), np.float32)
    with (folder / "large.data").open("wb") as data:
        for layer in range(_LAYERS):
            matrix = (random.random((_WIDTH, _WIDTH), np.float32) - 0.5) * (12 / _WIDTH) ** 0.5
            tensor = onnx.TensorProto(name=f"w{layer}", dims=matrix.shape, raw_data=b"")
            tensor.data_type = onnx.TensorProto.FLOAT
            onnx.external_data_helper.set_external_data(tensor, "large.data", data.tell())
            tensor.ClearField("raw_data")
            matrix.tofile(data)
            y = y @ matrix
            weights.append(tensor)
            nodes.append(
                onnx.helper.make_node("MatMul", [f"x{layer}", tensor.name], [f"x{layer + 1}"])
            )
    first, last = (
        onnx.helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, x.shape)
        for n in (0, _LAYERS)
    )
    graph = onnx.helper.make_graph(nodes, "large", [first], [last], weights)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)])
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    return folder / "large.onnx", x, y


def memory(scratch: Path) -> str:
    model, x, expected = large_model(scratch)
    seconds, peak = processes.compile_case(Case("", model), scratch, flags=["--weights=external"])
    found = milliner.load(scratch / "model.hat").model(x)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    share = peak * 2**20 / (scratch / "large.data").stat().st_size
    return f"4 GiB of weights compile in {seconds:.0f} s and {peak:.0f} MB: {share:.2f}x of them"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=[*MODELS, "memory"], default=[*MODELS, "memory"]
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--avx2", action="store_true", help="as if this CPU had nothing better")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.avx2:
        os.environ["MILLINER_TARGET"] = _AVX2
    print("| Model | Version | Speed, by threads | Size |\n|---|---|--:|--:|")
    for name in options.only:
        with tempfile.TemporaryDirectory(dir=options.folder) as private:
            scratch = Path(private)
            is_model = name in MODELS
            print(
                compare(*MODELS[name](options.folder), scratch, options)
                if is_model
                else memory(scratch),
                flush=True,
            )


if __name__ == "__main__":
    main()
