"""What the models share: rows of features in, and scores and labels out."""

import math
from typing import Any

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es.types import Array
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.importing.common import shaped, with_rank
from milliner.importing.indexing import position_of
from milliner.onnx.labels import Labelled, strings
from milliner.onnx.node import Node

TRANSFORMS = "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"
_ZERO = 1e-7  # `SOFTMAX_ZERO` takes a smaller score for none.


def numbers(node: Node, name: str, dtype: Any = np.float32) -> Array:
    """A list attribute, which is empty if it is absent."""
    return np.asarray(node.attribute(name, []), dtype).ravel()


def matrix(node: Node, name: str, rows: int) -> Array:
    if rows < 1 or not (given := numbers(node, name)).size or given.size % rows:
        raise InputError(f"'{name}' does not hold {rows} rows of numbers")
    return given.reshape(rows, -1)


def rows_of(x: Tensor, features: int | None = None) -> Tensor:
    """As floats of the shape [rows, features]."""
    x = x[None] if with_rank(x, 1, 2).ndim == 1 else x
    if features is not None:
        x = shaped(x, (x.shape[0], features), f"it takes {features} features, not {x.shape[1]}")
    return x if x.dtype is ScalarType.float64 else x.astype("float32")


def offset(node: Node, scores: Tensor, name: str, given: Array) -> Tensor:
    if given.size not in (0, scores.shape[1]):
        raise InputError(f"'{name}' has {given.size} numbers, for {scores.shape[1]} scores")
    return (
        scores + node.builder.constant(given.astype(scores.dtype.numpy)) if given.size else scores
    )


def transformed(scores: Tensor, transform: str) -> Tensor:
    match transform:
        case "SOFTMAX":
            return es.Softmax(scores)
        case "LOGISTIC":
            return es.Sigmoid(scores)
        case "SOFTMAX_ZERO":
            is_zero = abs(scores) <= _ZERO
            return es.Where(is_zero, 0, es.Softmax(es.Where(is_zero, -math.inf, scores)))
        case "PROBIT":
            return _probit(scores)
    return scores


def _probit(p: Tensor) -> Tensor:
    """By Winitzki's formula for the inverse of erf, as in ONNX's reference and its runtimes."""
    a, x = 0.147, 2 * p.astype("float64") - 1
    log = es.Log((1 - x) * (1 + x))
    middle = 2 / (math.pi * a) + log / 2
    size = es.Sqrt(2 * (es.Sqrt(middle * middle - log / a) - middle))
    return es.Where(x < 0, -size, size).astype(p.dtype)


def best(scores: Tensor) -> Tensor:
    """The first column of each row that has its highest score."""
    return position_of(es.ReduceMax(scores, 1, keepdims=True), scores, 1)[:, 0]


def both_sides(score: Tensor, total: float = 0) -> Tensor:
    """The scores of two classes, from that of the second."""
    return es.Concat([total - score, score], 1)


def class_labels(node: Node, integers: str) -> Tensor:
    texts, whole = node.attribute("classlabels_strings"), numbers(node, integers, np.int64)
    if bool(texts) == bool(whole.size):
        raise InputError(f"needs one of 'classlabels_strings' and '{integers}'")
    return strings(node.builder, texts) if texts else node.builder.constant(whole)


def looked_up(values: Tensor, indices: Tensor) -> Tensor:
    found = es.Gather(values, indices)
    return Labelled(found, values.labels) if isinstance(values, Labelled) else found
