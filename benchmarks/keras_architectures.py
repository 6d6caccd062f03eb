"""Imports Keras's architectures with random weights, and compares their results with Keras's."""

import argparse
import re

import keras
import numpy as np

import milliner
from milliner.pipeline import Pipeline

NAMES = "MobileNet", "MobileNetV2", "MobileNetV3Small", "ResNet50", "EfficientNetB0"


def check(name: str, size: int) -> str:
    keras.utils.set_random_seed(0)
    options = {"weights": None, "input_shape": (size, size, 3), "classifier_activation": None}
    model = getattr(keras.applications, name)(**options)
    images = np.random.default_rng(0).uniform(0, 255, (4, size, size, 3)).astype(np.float32)
    for layer in model.layers:  # Untrained statistics would let the signal die out.
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    graph = milliner.from_tensorflow(model, dims={"batch": 1})
    kernels = re.findall(r"call @([a-z]+)", Pipeline().until("es-to-nest").run(graph).text())
    found, wanted = milliner.jit(graph)(images[:1]), np.asarray(model(images[:1]))
    error = abs(found - wanted).max() / abs(wanted).max()
    return f"| {name} | {error:.0e} | {len(kernels)} | {kernels.count('pointwise')} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="from keras.applications")
    parser.add_argument("--size", type=int, default=64, help="the side of an image")
    options = parser.parse_args()
    print("| Architecture | Error | Kernels | Elementwise alone |\n|---|---|---|---|")
    for name in options.names:
        print(check(name, options.size), flush=True)
