"""Operators whose result is known once shapes are. Through these, shape arithmetic folds."""

import math

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.size import (
    product,
)
from milliner.es import Tensor
from milliner.importing.common import counting, iota, positions, table, with_rank
from milliner.onnx import narrow
from milliner.onnx.model import dtype_from_onnx
from milliner.onnx.node import Node, converts

_CONSTANT_FORMS = {
    "value": None,
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


@converts("Constant")
def constant(node: Node) -> Tensor:
    for name, dtype in _CONSTANT_FORMS.items():
        if (value := node.attribute(name)) is not None:
            return narrow.constant(node.builder, np.asarray(value, dtype))
    raise UnsupportedError("only dense constants of numbers are supported")


@converts("Shape", narrow=True)
def shape(node: Node) -> Tensor:
    sizes = node[0].shape[node.attribute("start") : node.attribute("end")]
    return node.builder.constant(list(map(node.sizes.simplest, sizes)), "int64")


@converts("Size", narrow=True)
def size(node: Node) -> Tensor:
    return node.builder.constant(product(node[0].shape), "int64")


@converts("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    value = narrow.constant(node.builder, node.attribute("value", np.zeros((), np.float32)))
    return narrow.typed(es.Expand(value.reshape(()), node.dims("shape", 0)), narrow.type_of(value))


@converts("Range")
def range_(node: Node) -> Tensor:
    node.ignore("stash_type")  # Each element is computed in float64.
    if any(each.known_value() is None for each in node.inputs):
        return _open_range(node)
    start, limit, delta = map(node.scalar, range(3))
    if delta == 0 or not math.isfinite((limit - start) / delta):
        raise InputError(f"there is no range from {start} to {limit} by {delta}")
    dtype = node[0].dtype
    count = math.ceil((limit - start) / delta) if dtype.is_float else -((start - limit) // delta)
    return node.builder.constant(start + counting(count) * delta, dtype)


def _open_range(node: Node) -> Tensor:
    dtype = node[0].dtype
    wide = "float64" if dtype.is_float else "int64"
    start, limit, delta = (table(each.reshape(()).astype(wide)) for each in node.inputs)
    if delta.known_value() == 0:
        raise InputError("there is no range with a step of 0")
    if dtype.is_float:
        steps = es.Ceil((limit - start) / delta)
    else:
        distance = es.Where(delta < 0, start - limit, limit - start)
        steps = (es.Max(distance, 0) + (abs(delta) - 1)) / abs(delta)
    # A step of 0, or a NaN, gives a negative count, which fails the call.
    count = es.Where(delta == 0, -1, es.Max(steps, 0))
    if dtype.is_float and any(
        isinstance(x, Tensor) for x in node.sizes.integers(count.astype("int64"))
    ):
        count = es.Where(count < 2.0**62, count, -1)
    numbers = iota(node.builder, node.sizes.size(count.astype("int64"), "length")).astype(wide)
    numbers = numbers if delta.known_value() == 1 else numbers * delta
    return (numbers if start.known_value() == 0 else numbers + start).astype(dtype)


@converts("EyeLike")
def eye_like(node: Node) -> Tensor:
    x, code = with_rank(node[0], 2, 2), node.attribute("dtype")
    diagonal = es.Equal(positions(x, 1) - positions(x, 0), node.attribute("k"))
    return diagonal.astype(x.dtype if code is None else dtype_from_onnx(code))
