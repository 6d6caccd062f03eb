"""Scalers, encoders and the other steps around a model."""

import math

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.types import Array
from milliner.dialects.size import product
from milliner.es import Tensor
from milliner.importing.common import cut, padded_along, require_shape, with_rank
from milliner.onnx.labels import Labelled, strings
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.ml.scores import looked_up, numbers

_LISTS = {"int64": np.int64, "float": np.float32}


def _per_feature(node: Node, name: str, x: Tensor) -> Tensor:
    given = numbers(node, name, x.dtype.numpy)
    if given.size != 1:
        message = f"'{name}' has {given.size} numbers, for the shape {list(x.shape)}"
        require_shape(x, (*x.shape[:-1], given.size), message)
    return node.builder.constant(given)


@converts("ai.onnx.ml.Scaler")
def scaler(node: Node) -> Tensor:
    x = with_rank(node[0], 1)
    x = x if x.dtype.is_float else x.astype("float32")
    x = x - _per_feature(node, "offset", x) if node.attribute("offset") else x
    x = x * _per_feature(node, "scale", x) if node.attribute("scale") else x
    return x.astype("float32")


@converts("ai.onnx.ml.Imputer")
def imputer(node: Node) -> Tensor:
    x = with_rank(node[0], 1)
    kind = "float" if x.dtype.is_float else "int64"
    node.ignore("replaced_value_float", "replaced_value_int64")
    missing = node.attribute(f"replaced_value_{kind}")
    is_missing = x != x if math.isnan(missing) else x == missing
    return es.Where(is_missing, _per_feature(node, f"imputed_value_{kind}s", x), x)


@converts("ai.onnx.ml.Normalizer")
def normalizer(node: Node) -> Tensor:
    x, norm = with_rank(node[0], 1, 2).astype("float32"), node.choice("norm", "MAX", "L1", "L2")
    if norm == "MAX":
        size = es.ReduceMax(x, -1, keepdims=True)
    else:
        size = es.ReduceSum(abs(x) if norm == "L1" else x * x, -1, keepdims=True)
    return es.Where(size == 0, x, x / (es.Sqrt(size) if norm == "L2" else size))


@converts("ai.onnx.ml.Binarizer")
def binarizer(node: Node) -> Tensor:
    x = node[0] if node[0].dtype.is_float else node[0].astype("float64")
    return (x > float(node.attribute("threshold"))).astype(node[0].dtype)


@converts("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(node: Node) -> Tensor:
    x = with_rank(node[0], 1)
    return es.Gather(x[None] if x.ndim == 1 else x, node[1].reshape(product(node[1].shape)), -1)


@converts("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(node: Node) -> Tensor:
    widths, parts = node.attribute("inputdimensions", []), []
    if len(widths) != node.input_count:
        raise InputError("'inputdimensions' must have a number for each input")
    for x, width in zip(node.inputs, widths, strict=True):
        x = x[None] if with_rank(x, 1).ndim == 1 else x.reshape(x.shape[0], product(x.shape[1:]))
        parts.append(cut(padded_along(x.astype("float32"), 1, 0, width), 1, 0, width))
    return es.Concat(parts, 1)


@converts("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(node: Node) -> Tensor:
    categories = numbers(node, "cats_int64s", np.int64)
    if not categories.size:
        raise UnsupportedError("its categories must be integers")
    y: Tensor = (node[0].astype("int64")[..., None] == categories).astype("float32")
    if node.attribute("zeros"):
        return y
    is_unknown = es.ReduceMax(y, -1) == 0  # The call fails, as for an index out of range.
    return es.Gather(y[None], es.ReduceMax(is_unknown.reshape(-1), 0).astype("int64"))


@converts("ai.onnx.ml.LabelEncoder")
def label_encoder(node: Node) -> Tensor:
    if node.version == 1:
        texts = node.attribute("classes_strings", [])
        return _mapped(node, np.arange(len(texts)), _with_default_string(node, texts))
    keys = node.attribute("keys_tensor")
    for kind, dtype in _LISTS.items():
        keys = numbers(node, f"keys_{kind}s", dtype) if node.attribute(f"keys_{kind}s") else keys
    if keys is None:
        raise UnsupportedError("its keys must be numbers")
    if texts := node.attribute("values_strings"):
        return _mapped(node, keys, _with_default_string(node, texts))
    values = node.attribute("values_tensor")
    for kind, dtype in _LISTS.items():
        given = node.attribute(f"values_{kind}s")
        values = np.array(given, dtype) if given else values
    if values is None:
        raise InputError("it has no values")
    plain = node.attribute("default_float" if values.dtype.kind == "f" else "default_int64")
    default = np.ravel(node.attribute("default_tensor", plain)).astype(values.dtype)
    return _mapped(node, keys, node.builder.constant(np.concatenate([values.ravel(), default])))


@converts("ai.onnx.ml.CategoryMapper")
def category_mapper(node: Node) -> Tensor:
    values = _with_default_string(node, node.attribute("cats_strings", []))
    return _mapped(node, numbers(node, "cats_int64s", np.int64), values)


def _with_default_string(node: Node, texts: list[bytes]) -> Tensor:
    return strings(node.builder, [*texts, node.attribute("default_string").encode()])


def _mapped(node: Node, keys: Array, values: Tensor) -> Tensor:
    """The value of each element's key, or else the last of `values`."""
    node.ignore("default_int64", "default_float", "default_string")
    x, keys = node[0][..., None], keys.ravel()
    if values.shape != (len(keys) + 1,) or not len(keys) or keys.dtype != x.dtype.numpy:
        raise InputError(f"needs one value for each key, and keys of type {x.dtype.name}")
    matches = (x == keys) | ((x != x) & (keys != keys))
    return looked_up(values, es.ReduceMax(es.Where(matches, np.arange(len(keys)), -1), -1))


@converts("ai.onnx.ml.ZipMap")
def zip_map(node: Node) -> Tensor:
    """The scores stay an array, whose columns have the labels."""
    texts, whole = (node.attribute(f"classlabels_{kind}") for kind in ("strings", "int64s"))
    x, labels = with_rank(node[0], 1, 2), texts or whole or []
    require_shape(x, (*x.shape[:-1], len(labels)), f"{len(labels)} labels do not fit its input")
    return Labelled(x, labels, is_map=True)
