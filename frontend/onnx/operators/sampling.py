"""Random numbers. Each is a function of a key and of its position, so threads cannot change it."""

import math

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es.shapes import Shape
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import product
from milliner.es import Tensor
from milliner.importing.common import accumulated, filled, precise, require, with_rank
from milliner.onnx.model import dtype_from_onnx
from milliner.onnx.node import Node, converts
from milliner.onnx.random_keys import scrambled


def _bits(node: Node, shape: Shape) -> Tensor:
    """64 random bits for each element."""
    counters = node.builder.arange(product(shape)).reshape(shape).astype("uint64")
    return scrambled(node.random_key(node.attribute("seed")), counters)


def _fraction(bits: Tensor, dtype: ScalarType) -> Tensor:
    """From 0 up to 1, with as many of the leading bits as `dtype` holds."""
    digits = {"float64": 53, "float16": 11, "bfloat16": 8}.get(dtype.name, 24)
    whole = (bits >> (64 - digits)).astype("int64" if digits > 24 else "int32")
    return whole.astype("float64" if digits > 24 else "float32") * 2.0**-digits


def _dtype(node: Node, default: ScalarType) -> ScalarType:
    return default if (code := node.attribute("dtype")) is None else dtype_from_onnx(code)


def _bits_and_dtype(node: Node) -> tuple[Tensor, ScalarType]:
    is_like = node.op_type.endswith("Like")
    dtype = _dtype(node, node[0].dtype if is_like else ScalarType.float32)
    if not dtype.is_float:
        raise InputError(f"it gives floats, not {dtype.name}: set 'dtype'")
    return _bits(node, node[0].shape if is_like else tuple(node.attribute("shape"))), dtype


@converts("RandomUniform", "RandomUniformLike")
def uniform(node: Node) -> Tensor:
    (bits, dtype), low, high = _bits_and_dtype(node), node.attribute("low"), node.attribute("high")
    y = (_fraction(bits, dtype) * (high - low) + low).astype(dtype)
    return es.Where(y == high, low, y)  # Rounding can reach the end that is left out.


@converts("RandomNormal", "RandomNormalLike")
def normal(node: Node) -> Tensor:
    """Box and Muller's transform."""
    bits, dtype = _bits_and_dtype(node)
    wide = dtype if dtype is ScalarType.float64 else ScalarType.float32
    others = scrambled(bits, 0) if wide is ScalarType.float64 else bits << 32
    radius = es.Sqrt(es.Log(1 - _fraction(bits, wide)) * -2)
    y = radius * es.Cos(_fraction(others, wide) * (2 * math.pi))
    return es.Add(y * node.attribute("scale"), node.attribute("mean")).astype(dtype)


def _happens(node: Node, chance: Tensor, shape: Shape) -> Tensor:
    chance = precise(chance)
    return _fraction(_bits(node, shape), chance.dtype) < chance


@converts("Bernoulli")
def bernoulli(node: Node) -> Tensor:
    return _happens(node, node[0], node[0].shape).astype(_dtype(node, node[0].dtype))


@converts("Multinomial")
def multinomial(node: Node) -> Tensor:
    """A sample is the class in whose share of the running total a uniform number falls."""
    x, samples = with_rank(node[0], 2, 2).astype("float64"), node.attribute("sample_size")
    batch, classes = x.shape
    require(x, "needs at least one class and one sample", classes - 1, samples - 1)
    totals = accumulated(es.Exp(x - es.ReduceMax(x, 1, keepdims=True)), 1)
    marks = _fraction(_bits(node, (batch, samples)), x.dtype) * es.ReduceMax(totals, 1, True)
    rows, totals = node.builder.arange(batch)[:, None] * classes, totals.reshape(batch * classes)

    def halve(low: Tensor, count: Tensor) -> list[Tensor]:
        half = count >> 1
        is_past = es.Gather(totals, rows + low + (half - 1)) <= marks
        return [es.Where(is_past, low + half, low), count - half]

    first = [filled(rows, marks.shape), node.builder.constant(classes)]
    found, _ = es.While(first, lambda _, count: count > 1, halve)
    return found.astype(_dtype(node, ScalarType.int32))


@converts("Dropout")
def dropout(node: Node) -> list[Tensor]:
    x, ratio, training = node[0], node.optional(1), node.optional(2)
    node.ignore("ratio", "seed")
    node.choice("is_test", 1)
    if training is None or any(n is not None and n.known_value() == 0 for n in (ratio, training)):
        kept = filled(x, x.shape, 1)
        return [x, kept if node.version < 10 else kept.astype("bool")]
    wide = precise(x)
    ratio = filled(wide, (), 0.5) if ratio is None else ratio.reshape(()).astype(wide.dtype)
    ratio = es.Where(training.reshape(()), ratio, 0)
    kept = ~_happens(node, ratio, x.shape)
    return [(wide * kept.astype(wide.dtype) * (1 / (1 - ratio))).astype(x.dtype), kept]
