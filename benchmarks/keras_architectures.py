"""Imports Keras's architectures with random weights, and compares their results with Keras's."""

import argparse

import keras
import numpy as np

import milliner

NAMES = "MobileNetV3Small", "MobileNet", "VGG16", "ResNet50", "MobileNetV2"


def check(name: str, size: int, evaluate: bool) -> str:
    keras.utils.set_random_seed(0)
    options = {"weights": None, "input_shape": (size, size, 3), "classifier_activation": None}
    model = getattr(keras.applications, name)(**options)
    images = np.random.default_rng(0).uniform(0, 255, (4, size, size, 3)).astype(np.float32)
    for layer in model.layers:  # Untrained statistics would let the signal die out.
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    graph = milliner.from_tensorflow(model, dims={"batch": 1})
    function = graph.evaluate if evaluate else milliner.jit(graph)
    found, wanted = function(images[:1]), np.asarray(model(images[:1]))
    error = abs(found - wanted).max() / abs(wanted).max()
    return f"| {name} | {error:.0e} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="from keras.applications")
    parser.add_argument("--size", type=int, default=64, help="the side of an image")
    parser.add_argument("--evaluate", action="store_true", help="with NumPy, and compile nothing")
    options = parser.parse_args()
    print("| Architecture | Error |\n|---|---|")
    for name in options.names:
        print(check(name, options.size, options.evaluate), flush=True)
