"""Support vector machines, as LIBSVM stores them."""

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.types import Array
from milliner.es import Tensor
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.control import repeat
from milliner.onnx.operators.ml import scores
from milliner.onnx.operators.ml.scores import TRANSFORMS, matrix, numbers, transformed

# LIBSVM's own limits. Its probabilities are only as exact as these make them.
_LEAST_CHANCE, _MOST_SWEEPS, _TOLERANCE = 1e-7, 100, 0.005


def _kernel(node: Node, vectors: Array, kind: str) -> Tensor:
    """Of each row with each of `vectors`."""
    x = scores.rows_of(node[0], vectors.shape[1]).astype("float32")
    gamma, bias, degree = [*map(float, numbers(node, "kernel_params")), 0.0, 0.0, 0.0][:3]
    if kind == "RBF":  # Expanding the square would lose the distance between near points.
        apart = x[:, :, None] - np.ascontiguousarray(vectors.T)
        return es.Exp(es.ReduceSum(apart * apart, 1) * -gamma)
    products = x @ vectors.T
    if kind == "POLY":
        return es.Pow(products * gamma + bias, degree)
    return es.Tanh(products * gamma + bias) if kind == "SIGMOID" else products


def _kernel_type(node: Node) -> str:
    return str(node.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID"))


@converts("ai.onnx.ml.SVMRegressor")
def svm_regressor(node: Node) -> Tensor:
    kind, count = _kernel_type(node), node.attribute("n_supports")
    node.choice("post_transform", "NONE")
    if count:
        weights = _sized(node, "coefficients", count)[:, None]
        y = _kernel(node, matrix(node, "support_vectors", count), kind) @ weights
    else:
        y = _kernel(node, matrix(node, "coefficients", 1), "LINEAR")
    y += _sized(node, "rho", 1)
    return (y > 0).astype("float32") * 2 - 1 if node.attribute("one_class") else y


@converts("ai.onnx.ml.SVMClassifier")
def svm_classifier(node: Node) -> list[Tensor]:
    """Each pair of classes has a score, which is a vote for the first if it is positive."""
    labels, kind = scores.class_labels(node, "classlabels_ints"), _kernel_type(node)
    classes, transform = int(labels.shape[0]), node.choice("post_transform", *TRANSFORMS)
    counts = numbers(node, "vectors_per_class", np.int64)
    if not counts.any():
        raise UnsupportedError("it has no support vectors: write it as a LinearClassifier")
    if len(counts) != classes or classes < 2 or counts.min() < 0:
        raise InputError(f"'vectors_per_class' does not fit {classes} classes")
    vectors = matrix(node, "support_vectors", int(counts.sum()))
    given = _sized(node, "coefficients", (classes - 1) * len(vectors)).reshape(classes - 1, -1)
    (first, second), owner = np.triu_indices(classes, 1), np.repeat(np.arange(classes), counts)
    weights = np.where(owner == first[:, None], given[second - 1], 0)
    weights = np.where(owner == second[:, None], given[first], weights)
    y = _kernel(node, vectors, kind) @ weights.T + _sized(node, "rho", len(first))
    each = np.eye(classes, dtype=np.float32)
    votes = (y > 0).astype("float32") @ (each[first] - each[second]) + each[second].sum(0)
    if numbers(node, "prob_a").size:
        odds = y * _sized(node, "prob_a", len(first)) + _sized(node, "prob_b", len(first))
        y = _coupled(node, es.Sigmoid(-odds.astype("float64")), classes).astype("float32")
    elif classes == 2:
        node.choice("post_transform", "NONE")
        y = scores.both_sides(y)
    return [scores.looked_up(labels, scores.best(votes)), transformed(y, transform)]


def _sized(node: Node, name: str, size: int) -> Array:
    if (given := numbers(node, name)).size != size:
        raise InputError(f"'{name}' must hold {size} numbers, not {given.size}")
    return given


def _coupled(node: Node, chances: Tensor, classes: int) -> Tensor:
    """Each class's probability, from those of the pairs: Wu, Lin and Weng's second method."""
    pair, eye = np.zeros((classes, classes), np.int64), np.eye(classes)
    pair[np.triu_indices(classes, 1)] = np.arange(int(chances.shape[1]))
    chances = es.Min(es.Max(chances, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
    chances = es.Gather(chances, pair + pair.T, 1)
    wins = es.Where(np.tri(classes, dtype=bool), 1 - chances, chances) * (1 - eye)
    diagonal = es.ReduceSum(wins * wins, 1)
    q = diagonal[:, None] * eye - wins * wins.transpose(0, 2, 1)

    def excess(p: Tensor) -> Tensor:
        qp = es.ReduceSum(q * p[:, None], 2)
        return es.ReduceSum(p * qp, 1, keepdims=True) - qp

    def is_off(p: Tensor) -> Tensor:
        return es.ReduceMax(abs(excess(p)), 1, keepdims=True) >= _TOLERANCE / classes

    def adjust(number: Tensor, p: Tensor) -> list[Tensor]:
        p += es.Where(number == np.arange(classes), excess(p) / diagonal, 0)
        return [p / es.ReduceSum(p, 1, keepdims=True)]

    def sweep(count: Tensor, p: Tensor) -> list[Tensor]:
        return [count + 1, es.Where(is_off(p), repeat(node, classes, adjust, [p])[0], p)]

    def goes_on(count: Tensor, p: Tensor) -> Tensor:
        return (count < _MOST_SWEEPS) & es.ReduceMax(is_off(p), (0, 1))

    even = es.Expand(node.builder.constant(1 / classes, "float64"), diagonal.shape)
    return es.While([node.builder.constant(0), even], goes_on, sweep)[1]
