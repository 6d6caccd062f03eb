"""Activations. ONNX gives most a function body, but only in its newer opsets."""

from collections.abc import Callable

from milliner import es
from milliner.es import Tensor
from milliner.importing.common import expm1, precise
from milliner.importing.functions import (
    softplus,
)
from milliner.onnx.node import Node, converts


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return es.Min(es.Relu(x * alpha + beta), 1)


def _shrink(x: Tensor, lambd: float, bias: float) -> Tensor:
    return es.Where(x < -lambd, x + bias, es.Where(x > lambd, x - bias, 0))


# The attributes of each, and its formula.
ACTIVATIONS: dict[str, tuple[tuple[str, ...], Callable[..., Tensor]]] = {
    "Celu": (("alpha",), lambda x, a: es.Where(x > 0, x, a * expm1(x / a))),
    "Elu": (("alpha",), lambda x, a: es.Where(x < 0, a * expm1(x), x)),
    "HardSigmoid": (("alpha", "beta"), _hard_sigmoid),
    "HardSwish": ((), lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5)),
    "LeakyRelu": (("alpha",), lambda x, a: es.Where(x < 0, a * x, x)),
    "Mish": ((), lambda x: x * es.Tanh(softplus(x))),
    "Selu": (("alpha", "gamma"), lambda x, a, g: g * es.Where(x > 0, x, a * expm1(x))),
    "Shrink": (("lambd", "bias"), _shrink),
    "Softplus": ((), softplus),
    "Softsign": ((), lambda x: x / (1 + abs(x))),
    "ThresholdedRelu": (("alpha",), lambda x, a: es.Where(x > a, x, 0)),
}


@converts(*ACTIVATIONS)
def activation(node: Node) -> Tensor:
    names, formula = ACTIVATIONS[node.op_type]
    return formula(precise(node[0]), *map(node.attribute, names)).astype(node[0].dtype)


@converts("PRelu")
def prelu(node: Node) -> Tensor:
    x, slope = node.inputs
    return es.Where(x < 0, x * slope, x)


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    return es.Gelu(node[0], node.choice("approximate", "none", "tanh") == "tanh")
