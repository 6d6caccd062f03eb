"""The models that the benchmarks run, and inputs for them."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

import milliner

Inputs = dict[str, np.ndarray[Any, Any]]

_EXPORTED = {
    "bert": "BERT-base, 128 tokens",
    "vit": "ViT-B/16",
    "resnet-50": "ResNet-50",
    "resnet-50-batch8": "ResNet-50, batch 8",
    "resnet-18": "ResNet-18",
    "mobilenet": "MobileNetV2-style",
    "segformer": "SegFormer-b0, 512x512",
}
_ROWS = "(float[512, 1024] x) => (float[512, 1024] y)"


def _recurrent(kind: str, gates: int, width: int) -> tuple[dict[str, tuple[int, ...]], str, str]:
    weights = {"w": (1, gates * width, width), "r": (1, gates * width, width)}
    options = ", linear_before_reset = 1" if kind == "GRU" else ""  # As PyTorch has it.
    return (
        weights | {"b": (1, 2 * gates * width)},
        f"(float[100, 1, {width}] x) => (float[100, 1, 1, {width}] y)",
        f"y = {kind}<hidden_size = {width}{options}>(x, w, r, b)",
    )


def _top_k(rows: int, length: int, k: int) -> tuple[dict[str, tuple[int, ...]], str, str]:
    return (
        {},
        f"(float[{rows}, {length}] x) => (float[{rows}, {k}] y, int64[{rows}, {k}] i)",
        f"k = Constant<value_ints = [{k}]>() y, i = TopK(x, k)",
    )


# Each has its weights' shapes, then its signature and body in ONNX's text form.
_SMALL = {
    "MLP 64-128-128-10": (
        {"w": (64, 128), "a": (128,), "u": (128, 128), "b": (128,), "v": (128, 10), "c": (10,)},
        "(float[1, 64] x) => (float[1, 10] y)",
        "p = Gemm(x, w, a) q = Relu(p) r = Gemm(q, u, b) s = Relu(r) y = Gemm(s, v, c)",
    ),
    "Softmax, 512x1024": ({}, _ROWS, "y = Softmax(x)"),
    "Layer norm, 512x1024": (
        {"a": (1024,), "b": (1024,)},
        _ROWS,
        "y = LayerNormalization(x, a, b)",
    ),
    "Six-op chain, 512x1024": (
        {"a": (1024,), "b": (1024,)},
        _ROWS,
        "p = Mul(x, a) q = Add(p, b) r = Relu(q) s = Sub(r, x) t = Tanh(s) y = Mul(t, x)",
    ),
    **{f"LSTM of {width}, 100 steps": _recurrent("LSTM", 4, width) for width in (128, 512)},
    **{f"GRU of {width}, 100 steps": _recurrent("GRU", 3, width) for width in (128, 512)},
    "Channels-last depthwise 3x3": (
        {"w": (128, 1, 3, 3)},
        "(float[1, 128, 128, 128] x) => (float[1, 128, 128, 128] y)",
        "p = Transpose<perm = [0, 3, 1, 2]>(x) q = Conv<group = 128, pads = [1, 1, 1, 1]>(p, w)"
        " y = Transpose<perm = [0, 2, 3, 1]>(q)",
    ),
    "Top 50 of 1x50257": _top_k(1, 50257, 50),
    "Top 300 of 32x8400": _top_k(32, 8400, 300),
}


@dataclass
class Case:
    title: str
    model: Path
    dims: dict[str, int] = field(default_factory=dict)

    def inputs(self) -> Inputs:
        """Token ids, a mask whose last fifth is padding, and normal floats."""
        random, inputs = np.random.default_rng(0), {}
        for port in milliner.from_onnx(self.model, dims=self.dims).inputs:
            if port.dtype.is_float:
                values = random.standard_normal(port.shape)
            elif "mask" in port.name:
                kept = np.arange(port.shape[-1]) < port.shape[-1] * 0.8
                values = np.broadcast_to(kept, port.shape)
            else:
                values = random.integers(0, 2 if "type" in port.name else 500, port.shape)
            inputs[port.name] = np.ascontiguousarray(values, port.dtype.numpy)
        return inputs


def minilm(tokens: int) -> Case:
    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return Case(f"MiniLM, {tokens} tokens", model, {"batch_size": 1, "sequence_length": tokens})


def export(name: str, folder: Path) -> Path:
    """A model that comes from PyTorch. If `folder` lacks it, it is exported into it."""
    if not (model := folder / f"{name}.dynamo.onnx").exists():
        script = Path(__file__).with_name("export_models.py")
        command = [sys.executable, script, folder, "--models", name, "--exporters", "dynamo"]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return model


def exported(folder: Path) -> Iterator[Case]:
    return (Case(title, export(name, folder)) for name, title in _EXPORTED.items())


def small(folder: Path) -> Iterator[Case]:
    random = np.random.default_rng(0)
    for number, (title, (weights, signature, body)) in enumerate(_SMALL.items()):
        header = '<ir_version: 10, opset_import: ["" : 18]>'
        model = onnx.parser.parse_model(f"{header} small {signature} {{ {body} }}")
        scale = 0.03 if "hidden_size" in body else 1  # Larger weights make a recurrence chaotic.
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(scale * random.standard_normal(shape, np.float32), name)
            for name, shape in weights.items()
        )
        onnx.save(model, path := folder / f"small{number}.onnx")
        yield Case(title, path)
