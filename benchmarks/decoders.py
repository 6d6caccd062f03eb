"""SmolLM2 in each engine's own form, and each engine as something that generates from a prompt."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Takes a prompt, and how many tokens will be asked for. Each takes a call; the first, the prompt's.
Engine = Callable[[list[int], int], Iterator[object]]


def built(folder: Path, precision: str) -> Path:
    """The model as ONNX Runtime GenAI's builder makes it."""
    if not (model := folder / f"smollm2-{precision}" / "model.onnx").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOLLM2]
        options = ["-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
        places = ["-o", model.parent, "-c", folder / "hub"]
        subprocess.run([*builder, *places, *options], check=True, capture_output=True)
    return model


def exported(folder: Path, name: str) -> Path:
    if not (model := folder / f"{name}.dynamo.onnx").exists():
        script = Path(__file__).with_name("export_decoders.py")
        options = ["--models", name, "--exporters", "dynamo"]
        subprocess.run([sys.executable, script, folder, *options], check=True, capture_output=True)
    return model


def _greedy(
    step: Callable[[dict[str, np.ndarray]], np.ndarray], names: list[str], ids: list[int]
) -> Iterator[int]:
    seen = 0
    while True:
        places = np.arange(seen, seen := seen + len(ids))
        inputs = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, seen), np.int64)}
        inputs |= {"position_ids": places[None]} if "position_ids" in names else {}
        ids = [int(step(inputs).argmax())]
        yield ids[0]


def milliner_engine(package: Path, threads: int) -> Engine:
    import milliner

    library = milliner.load(package)
    library.set_num_threads(threads)
    model = library.model

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        state = model.new_state(1, len(prompt) + count)
        names = [each.name for each in model.signature.arguments]
        return _greedy(lambda inputs: model(state, **inputs), names, prompt)

    return generate


def genai_engine(model: Path, threads: int) -> Engine:
    import onnxruntime_genai as genai

    config = genai.Config(str(model.parent))
    session = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": session}}))
    loaded = genai.Model(config)

    def generate(prompt: list[int], count: int) -> Iterator[None]:
        parameters, length = genai.GeneratorParams(loaded), len(prompt) + count + 1
        parameters.set_search_options(max_length=length, min_length=length)
        generator = genai.Generator(loaded, parameters)
        generator.append_tokens(prompt)
        while True:
            yield generator.generate_next_token()

    return generate


def onnx_runtime_engine(model: Path, threads: int) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options)
    shapes = {each.name: each.shape for each in session.get_inputs()}
    pasts = {name: x for name, x in shapes.items() if name.startswith("past")}

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        cache = {name: np.zeros((1, x[1], 0, x[3]), np.float32) for name, x in pasts.items()}

        def step(inputs: dict[str, np.ndarray]) -> np.ndarray:
            logits, *present = session.run(None, inputs | cache)
            cache.update(zip(pasts, present, strict=True))
            return logits[0, -1]

        return _greedy(step, list(shapes), prompt)

    return generate


ENGINES = {
    "Milliner": milliner_engine,
    "ONNX Runtime GenAI": genai_engine,
    "ONNX Runtime": onnx_runtime_engine,
}


def gguf_file(folder: Path) -> Path:
    """SmolLM2's shapes for llama.cpp, with random weights. Even the embeddings are Q4_0."""
    import gguf

    if (file := folder / "smollm2-q4_0.gguf").exists():
        return file
    words, width, hidden, layers, heads, shared = 49152, 576, 1536, 30, 9, 3
    writer, random = gguf.GGUFWriter(file, "llama"), np.random.default_rng(0)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(words)
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared)
    writer.add_layer_norm_rms_eps(1e-5)
    narrow = width // heads * shared
    layer = {"attn_q": (width, width), "attn_k": (narrow, width), "attn_v": (narrow, width)}
    layer |= {"attn_output": (width, width), "ffn_down": (width, hidden)}
    layer |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width)}
    matrices = {f"blk.{n}.{name}": x for n in range(layers) for name, x in layer.items()}
    for name, shape in {"token_embd": (words, width), **matrices}.items():
        kind, weights = gguf.GGMLQuantizationType.Q4_0, random.random(shape, np.float32) - 0.5
        writer.add_tensor(f"{name}.weight", gguf.quantize(weights / 10, kind), raw_dtype=kind)
    for name in "output", *(f"blk.{n}.{x}" for n in range(layers) for x in ("attn", "ffn")):
        writer.add_tensor(f"{name}_norm.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def llama_cpp_rates(
    program: str, file: Path, threads: int, prompt: int, count: int
) -> tuple[float, float]:
    """Tokens a second, for a prompt and for those after it."""

    def rate(*work: object) -> float:
        command = [program, "-m", file, "-t", threads, "-r", 1, "-o", "json", *work]
        printed = subprocess.run([*map(str, command)], check=True, capture_output=True).stdout
        return float(json.loads(printed)[0]["avg_ts"])

    return rate("-p", prompt, "-n", 0), rate("-p", 0, "-n", count, "-d", prompt)


if __name__ == "__main__":  # One token, from a process that imports no more than it needs.
    name, path, threads, length = sys.argv[1:]
    next(ENGINES[name](Path(path), int(threads))([*range(100, 100 + int(length))], 1))
