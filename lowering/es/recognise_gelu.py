"""GELU, which exporters spell out in five to nine ops."""

import math

import numpy as np

from milliner.dialects.es.tensor import Tensor
from milliner.lowering.es.polynomial import Polynomial, expand, monomial, polynomial_of
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import rule
from milliner.lowering.framework.scope import Node, es, has_one_user, producer

_SLOPE = math.sqrt(2 / math.pi)


@rule(es.Mul, es.Div)
def gelu(op: Node) -> Tensor | None:
    """`x / 2 * (1 + gate)`, where the gate is `erf(x / sqrt(2))` or its imitation by tanh."""
    terms = polynomial_of(op.y) or {}
    if sorted(map(len, terms)) != [1, 2] or set(terms.values()) != {0.5}:
        return None
    (x,), pair = sorted(terms, key=len)
    others = [factor for factor in pair if factor is not x]
    if len(others) != 1 or x.shape != op.y.shape or not has_one_user(gate := others[0]):
        return None
    if (erf := producer(gate, es.Erf)) and _rounds_to(erf.x, {(x,): math.sqrt(0.5)}):
        return es.Gelu(x)
    cubic = {(x,): _SLOPE, monomial(x, x, x): _SLOPE * 0.044715}
    if (tanh := producer(gate, es.Tanh)) and _rounds_to(tanh.x, cubic):
        return es.Gelu(x, approximate=True)
    return None


def _rounds_to(x: Tensor, wanted: Polynomial) -> bool:
    """Whether `x` is `wanted`, but for the rounding of two constants in each coefficient."""
    found, tolerance = expand(x), float(np.spacing(x.dtype.numpy.type(1)))
    return found.keys() == wanted.keys() and all(
        math.isclose(found[term], wanted[term], rel_tol=tolerance) for term in wanted
    )


rule_pass("es-recognise-gelu", "Replace the formulas for GELU, with erf or with tanh.", gelu)
