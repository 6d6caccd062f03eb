"""Try `from_torch` on architectures from transformers, timm and torchvision.

python benchmarks/architectures.py [--only NAME ...] [--evaluate]

Each is small, with random weights. It is traced on one input, and compared with PyTorch on another.
Error is the greatest difference in any output, over that output's greatest magnitude.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import milliner

try:
    import torchvision
except RuntimeError:  # Its operators are built for another PyTorch. No model here calls them.
    for name in [name for name in sys.modules if name.startswith("torchvision")]:
        del sys.modules[name]
    for name in "nms", "qnms":
        torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    import torchvision

import timm
import transformers

TOLERANCE = 1e-4

Inputs = dict[str, torch.Tensor]


class Architecture(NamedTuple):
    source: str
    field: str
    model: Callable[[], nn.Module]
    inputs: Callable[[], Inputs]


def tokens() -> Inputs:
    mask = torch.arange(12) < torch.randint(6, 12, (2, 1))
    return {"input_ids": torch.randint(3, 99, (2, 12)), "attention_mask": mask.long()}


def decoded(inputs: Callable[[], Inputs]) -> Callable[[], Inputs]:
    return lambda: inputs() | {"decoder_input_ids": torch.randint(3, 99, (2, 5))}


def normal(name: str, *shape: int) -> Callable[[], Inputs]:
    return lambda: {name: torch.randn(2, *shape)}


def hugging_face(
    field: str, name: str, inputs: Callable[[], Inputs], **sizes: object
) -> Architecture:
    def model() -> nn.Module:
        kind = getattr(transformers, name)
        config = kind.config_class(**sizes)
        config.use_cache = False
        return kind(config)

    return Architecture("transformers", field, model, inputs)


def from_timm(name: str) -> Architecture:
    return Architecture("timm", "vision", partial(timm.create_model, name), IMAGE)


def from_torchvision(
    model: Callable[..., nn.Module], *args: object, **options: object
) -> Architecture:
    return Architecture("torchvision", "vision", partial(model, *args, **options), IMAGE)


class RetinaNet(nn.Module):
    """Up to the scores and boxes. What follows is not traceable, since it branches on the data."""

    def __init__(self) -> None:
        super().__init__()
        detection, resnet = torchvision.models.detection, torchvision.models.resnet
        body = resnet.ResNet(resnet.BasicBlock, [1] * 4)
        layers = {"layer1": "0", "layer2": "1"}
        backbone = detection.backbone_utils.BackboneWithFPN(body, layers, [64, 128], 32)
        self.layers = nn.Sequential(backbone)
        self.head = detection.retinanet.RetinaNetHead(32, 3, 5, partial(nn.GroupNorm, 4))

    def forward(self, x: torch.Tensor) -> Inputs:
        return self.head(list(self.layers(x).values()))


IMAGE, PIXELS, SOUND = (
    normal("x", 3, 64, 64),
    normal("pixel_values", 3, 64, 64),
    normal("input_values", 400),
)
LAYER = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}
TEXT = LAYER | {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
PATCHES = LAYER | {"image_size": 64, "patch_size": 16}
PAIR = {"d_model": 32} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
}
WORDS = {key: TEXT[key] for key in TEXT.keys() - LAYER.keys()} | {"decoder_start_token_id": 1}
WAVES = LAYER | {
    "conv_dim": (16, 16),
    "conv_stride": (5, 2),
    "conv_kernel": (10, 3),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
STAGES = {"num_encoder_blocks": 2, "depths": [1, 1], "hidden_sizes": [16, 32]}
BACKBONE = partial(
    transformers.ResNetConfig, embedding_size=16, hidden_sizes=[16, 32, 32], depths=[1, 1, 1]
)
text, vision, detection, speech = (
    partial(hugging_face, field) for field in ("text", "vision", "detection", "speech")
)
models = torchvision.models

ARCHITECTURES = {
    "BERT": text("BertModel", tokens, **TEXT),
    "RoBERTa": text("RobertaForSequenceClassification", tokens, **TEXT),
    "DeBERTa-v2": text(
        "DebertaV2Model", tokens, **TEXT, relative_attention=True, pos_att_type=["p2c", "c2p"]
    ),
    "ModernBERT": text("ModernBertModel", tokens, **TEXT, cls_token_id=1, sep_token_id=2),
    "GPT-2": text("GPT2LMHeadModel", tokens, **WORDS, n_embd=32, n_layer=1, n_head=4),
    "Llama": text("LlamaForCausalLM", tokens, **DECODER),
    "Qwen3": text("Qwen3ForCausalLM", tokens, **DECODER),
    "Gemma 2": text("Gemma2ForCausalLM", tokens, **DECODER, sliding_window=4),
    "BLOOM": text("BloomForCausalLM", tokens, **WORDS, hidden_size=32, n_layer=1, n_head=4),
    "T5": text(
        "T5Model", decoded(tokens), **WORDS, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4
    ),
    "BART": text("BartModel", decoded(tokens), **WORDS, **PAIR),
    "ViT": vision("ViTForImageClassification", PIXELS, **PATCHES),
    "DINOv2": vision("Dinov2Model", PIXELS, **PATCHES | {"image_size": 96}),
    "CLIP's image encoder": vision("CLIPVisionModel", PIXELS, **PATCHES),
    "Swin": vision(
        "SwinModel", PIXELS, image_size=64, embed_dim=16, depths=[2], num_heads=[2], window_size=4
    ),
    "SegFormer": vision(
        "SegformerForSemanticSegmentation", PIXELS, **STAGES, decoder_hidden_size=16
    ),
    "DETR": detection(
        "DetrForObjectDetection", PIXELS, **PAIR, num_queries=5, backbone_config=BACKBONE()
    ),
    "Deformable DETR": detection(
        "DeformableDetrModel",
        PIXELS,
        **PAIR,
        num_queries=5,
        num_feature_levels=1,
        backbone_config=BACKBONE(),
    ),
    "YOLOS": detection(
        "YolosForObjectDetection",
        PIXELS,
        **PATCHES | {"image_size": [96, 96]},
        num_detection_tokens=5,
    ),
    "Whisper": speech(
        "WhisperModel",
        decoded(normal("input_features", 8, 40)),
        **WORDS,
        **PAIR,
        num_mel_bins=8,
        max_source_positions=20,
    ),
    "wav2vec 2.0": speech("Wav2Vec2ForCTC", SOUND, **WAVES),
    "WavLM": speech("WavLMModel", SOUND, **WAVES),
    "Audio Spectrogram Transformer": speech(
        "ASTModel", normal("input_values", 40, 32), **LAYER, max_length=40, num_mel_bins=32
    ),
    "EfficientNet": from_timm("test_efficientnet"),
    "ConvNeXt": from_timm("test_convnext"),
    "NFNet": from_timm("test_nfnet"),
    "MambaOut": from_timm("test_mambaout"),
    "ResNet": from_torchvision(models.ResNet, models.resnet.BasicBlock, [1] * 4),
    "ShuffleNetV2": from_torchvision(models.ShuffleNetV2, [2, 1, 1], [8, 16, 32, 32, 64]),
    "SqueezeNet": from_torchvision(models.squeezenet1_1),
    "DenseNet": from_torchvision(models.DenseNet, 8, (2, 2), 16),
    "RetinaNet, before its boxes are filtered": Architecture(
        "torchvision", "detection", RetinaNet, IMAGE
    ),
}


def prepared(architecture: Architecture) -> nn.Module:
    """Weights that start as zeros or ones, and statistics that do, would hide mistakes."""
    model = architecture.model().eval()
    for weight in model.parameters():
        weight += torch.randn_like(weight) * 0.05
    for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
        norm.train().momentum = None
    model(**architecture.inputs())
    return model.eval()


def error(architecture: Architecture, evaluates: bool) -> float:
    torch.manual_seed(0)
    model, inputs = prepared(architecture), architecture.inputs()
    graph = milliner.from_torch(model, kwargs=architecture.inputs())
    function = graph.evaluate
    if not evaluates:
        package = milliner.Package()
        package.add(graph, base_name="model")
        with tempfile.TemporaryDirectory() as folder:
            package.build("trial", milliner.Package.Format.HAT_DYNAMIC, output_dir=folder)
            function = milliner.load(Path(folder) / "trial.hat").model
    actual = tree_leaves(function(**{name: x.numpy() for name, x in inputs.items()}))
    expected = [y.numpy() for y in tree_leaves(model(**inputs)) if y is not None]
    pairs = zip(actual, expected, strict=True)
    return np.max(
        [abs(a - b).max() / abs(b).max() if a.shape == b.shape else np.inf for a, b in pairs]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=ARCHITECTURES, default=[*ARCHITECTURES])
    parser.add_argument("--evaluate", action="store_true", help="use NumPy, and compile nothing")
    options, wrong = parser.parse_args(), []
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)
    print("| Architecture | From | Field | Error |\n|---|---|---|--:|")
    for name in options.only:
        architecture = ARCHITECTURES[name]
        try:
            result = f"{(found := error(architecture, options.evaluate)):.0e}"
            wrong += [] if found < TOLERANCE else [name]
        except milliner.MillinerError as refusal:
            result = f"Refused: {' '.join(str(refusal).split()):.400}"
        print(f"| {name} | {architecture.source} | {architecture.field} | {result} |", flush=True)
    if wrong:
        sys.exit(f"These are wrong: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
