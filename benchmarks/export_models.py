"""Exports the networks that Milliner is checked and timed on, as FOLDER/NAME.EXPORTER.onnx.

Needs torch, transformers and onnxscript, which Milliner itself does not:

    python benchmarks/export_models.py FOLDER [--models bert vit] [--exporters dynamo]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from torch import nn

TOKENS = 128
OPSETS = {"torchscript": 14, "dynamo": 18}

Inputs = dict[str, torch.Tensor]


class FirstOutput(nn.Module):
    """A Hugging Face model that takes its inputs by position and returns one tensor."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=None))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        expand = [conv(inputs, wide, 1), nn.ReLU6()] if expansion > 1 else []
        depthwise = [conv(wide, wide, 3, stride, groups=wide), nn.ReLU6()]
        self.body = nn.Sequential(*expand, *depthwise, conv(wide, outputs, 1))
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.body(x) if self.residual else self.body(x)


def mobilenet() -> nn.Module:
    layers, width = [conv(3, 32, 3, 2), nn.ReLU6()], 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, blocks, stride in stages:
        for block in range(blocks):
            expansion = 1 if outputs == 16 else 6
            layers.append(InvertedResidual(width, outputs, 1 if block else stride, expansion))
            width = outputs
    head = [nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    return nn.Sequential(*layers, conv(width, 1280, 1), *head)


def double_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs, 3), nn.ReLU(), conv(outputs, outputs, 3), nn.ReLU())


class Level(nn.Module):
    """One level of a U-Net, around the levels below. Each enlarges the image in its own way."""

    def __init__(self, inputs: int, width: int, enlarge: list[str]) -> None:
        super().__init__()
        mode, *deeper = enlarge
        below = Level(width, 2 * width, deeper) if deeper else double_conv(width, 2 * width)
        if mode == "transposed":
            up = [nn.ConvTranspose2d(2 * width, width, 2, 2)]
        else:
            up = [nn.Upsample(scale_factor=2, mode=mode), conv(2 * width, width, 1)]
        self.before = double_conv(inputs, width)
        self.below = nn.Sequential(nn.MaxPool2d(2), below, *up)
        self.after = double_conv(2 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skip = self.before(x)
        return self.after(torch.cat([skip, self.below(skip)], 1))


def unet() -> nn.Module:
    return nn.Sequential(Level(3, 32, ["transposed", "bilinear", "nearest"]), nn.Conv2d(32, 2, 1))


def untrained(network: nn.Module, size: int) -> tuple[nn.Module, Inputs]:
    # One pass sets the batch statistics, without which the signal fades layer by layer.
    with torch.no_grad():
        network.train()(torch.randn(4, 3, size, size))
    return network, {"pixel_values": torch.randn(1, 3, size, size)}


def vision(name: str, batch: int = 1) -> tuple[nn.Module, Inputs]:
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return FirstOutput(model, ["pixel_values"]), {"pixel_values": torch.randn(batch, 3, 224, 224)}


def segformer() -> tuple[nn.Module, Inputs]:
    config = transformers.SegformerConfig(num_labels=150)  # The defaults are those of b0.
    network = FirstOutput(transformers.SegformerForSemanticSegmentation(config), ["pixel_values"])
    return untrained(network, 512)


def language(model: nn.Module) -> tuple[nn.Module, Inputs]:
    model.config.use_cache = False
    # A mask of all ones would let the tracer leave the masking out.
    mask = (torch.arange(TOKENS) < TOKENS - 8).long()[None]
    inputs = {"input_ids": torch.randint(1000, (1, TOKENS)), "attention_mask": mask}
    return FirstOutput(model, list(inputs)), inputs


MODELS: dict[str, Callable[[], tuple[nn.Module, Inputs]]] = {
    "resnet-18": lambda: vision("microsoft/resnet-18"),
    "mobilenet": lambda: untrained(mobilenet(), 224),
    "vit": lambda: vision("google/vit-base-patch16-224"),
    "bert": lambda: language(
        transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    ),
    "distilgpt2": lambda: language(
        transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    ),
    "unet": lambda: untrained(unet(), 128),
    "segformer": segformer,
    "resnet-50": lambda: vision("microsoft/resnet-50"),
    "resnet-50-batch8": lambda: vision("microsoft/resnet-50", batch=8),
}


# Each is also exported as NAME-open, with the axes that an application varies left open.
OPEN = ("resnet-50", "mobilenet", "unet", "bert", "distilgpt2")
OPEN_AXES = {2: {0: "batch", 1: "sequence"}, 4: {0: "batch", 2: "height", 3: "width"}}
MODELS |= {f"{name}-open": MODELS[name] for name in OPEN}


def opened(model: nn.Module, inputs: Inputs, exporter: str) -> tuple[Inputs, dict[str, object]]:
    """Inputs for tracing, and the exporter's option that names their open axes."""
    doubled = {name: torch.cat([x, x]) for name, x in inputs.items()}  # A size of 1 is kept fixed.
    axes = {name: OPEN_AXES[x.ndim] for name, x in inputs.items()}
    if exporter == "torchscript":
        return doubled, {"dynamic_axes": axes}
    listed = tuple(axes.values())
    return doubled, {"dynamic_shapes": (listed,) if isinstance(model, FirstOutput) else listed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--exporters", nargs="+", choices=OPSETS, default=list(OPSETS))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        torch.manual_seed(0)
        model, inputs = MODELS[name]()
        for exporter in options.exporters:
            path = options.folder / f"{name}.{exporter}.onnx"
            is_open = name.endswith("-open")
            traced, sizes = opened(model, inputs, exporter) if is_open else (inputs, {})
            torch.onnx.export(
                model.eval(),
                tuple(traced.values()),
                str(path),
                input_names=list(inputs),
                output_names=["output"],
                dynamo=exporter == "dynamo",
                opset_version=OPSETS[exporter],
                verbose=False,
                **sizes,
            )
            print(path, flush=True)


if __name__ == "__main__":
    main()
