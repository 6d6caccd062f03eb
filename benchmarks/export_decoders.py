"""Exports text decoders with their caches as inputs and outputs, as FOLDER/NAME.EXPORTER.onnx.

Needs torch, transformers and onnxscript, which Milliner itself does not:

    python benchmarks/export_decoders.py FOLDER [--models tiny-llama] [--exporters dynamo]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from torch import nn

OPSETS = {"torchscript": 14, "dynamo": 18, "opset23": 23}
_load = transformers.AutoModelForCausalLM.from_pretrained


def tiny_llama() -> nn.Module:
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 99}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=0.2)
    return transformers.LlamaForCausalLM(config)


def tiny_gpt2() -> nn.Module:
    sizes = {"n_embd": 48, "n_layer": 2, "n_head": 3, "vocab_size": 99}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, initializer_range=0.2))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "tiny-llama": tiny_llama,
    "tiny-gpt2": tiny_gpt2,
    "distilgpt2-cached": lambda: _load("distilbert/distilgpt2"),
    "smollm2": lambda: _load("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32),
}


class Step(nn.Module):
    """A decoder whose cache is a flat list of each layer's keys and values."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        output = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return output.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def export(model: nn.Module, path: Path, exporter: str) -> None:
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    depth = config.hidden_size // config.num_attention_heads
    parts = [f"{n}.{x}" for n in range(config.num_hidden_layers) for x in ("key", "value")]
    # No size is 1, which the tracer would keep fixed, and the mask is not all ones.
    mask = torch.ones(2, 8, dtype=torch.int64)
    mask[0, 0] = 0
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (2, 3)),
        "attention_mask": mask,
        "position_ids": torch.arange(5, 8).repeat(2, 1),
        **{f"past_key_values.{part}": torch.randn(2, heads, 5, depth) for part in parts},
    }
    batch = {0: "batch_size"}
    tokens = [batch | {1: name} for name in ("sequence", "total_sequence", "sequence")]
    caches = [batch | {2: "past_sequence"} for _ in parts]
    if exporter == "torchscript":
        sizes = {"dynamic_axes": dict(zip(inputs, tokens + caches, strict=True))}
    else:
        sizes = {"dynamic_shapes": (*tokens, tuple(caches))}
    torch.onnx.export(
        Step(model).eval(),
        tuple(inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamo=exporter != "torchscript",
        opset_version=OPSETS[exporter],
        verbose=False,
        **sizes,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--exporters", nargs="+", choices=OPSETS, default=list(OPSETS))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        torch.manual_seed(0)
        model = MODELS[name]()
        for exporter in options.exporters:
            export(model, path := options.folder / f"{name}.{exporter}.onnx", exporter)
            print(path, flush=True)


if __name__ == "__main__":
    main()
