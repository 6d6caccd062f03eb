"""Linear models."""

from milliner.dialects.errors import InputError
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.ml import scores
from milliner.onnx.operators.ml.scores import TRANSFORMS, matrix, numbers, transformed


def _scores(node: Node, count: int) -> Tensor:
    weights = matrix(node, "coefficients", count)
    x = scores.rows_of(node[0], weights.shape[1])
    y = x @ weights.T.astype(x.dtype.numpy)
    return scores.offset(node, y, "intercepts", numbers(node, "intercepts")).astype("float32")


@converts("ai.onnx.ml.LinearRegressor")
def linear_regressor(node: Node) -> Tensor:
    y = _scores(node, node.attribute("targets"))
    return transformed(y, node.choice("post_transform", *TRANSFORMS))


@converts("ai.onnx.ml.LinearClassifier")
def linear_classifier(node: Node) -> list[Tensor]:
    node.ignore("multi_class")  # It says how the model was trained.
    labels = scores.class_labels(node, "classlabels_ints")
    classes = int(labels.shape[0])
    y = _scores(node, numbers(node, "intercepts").size or classes)
    y = scores.both_sides(y) if (y.shape[1], classes) == (1, 2) else y
    if y.shape[1] != classes:
        raise InputError(f"it has {y.shape[1]} scores for {classes} classes")
    transform = node.choice("post_transform", *TRANSFORMS)
    return [scores.looked_up(labels, scores.best(y)), transformed(y, transform)]
