"""GELU, which exporters spell out in five to nine ops."""

import math

import numpy as np
from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of
from milliner.lowering.es.dce import rewrite_graphs
from milliner.lowering.es.matching import private
from milliner.lowering.es.polynomial import Polynomial, expand, monomial, polynomial_of
from milliner.lowering.passes import module_pass
from milliner.lowering.rewrite import rule

_SLOPE = math.sqrt(2 / math.pi)


@rule(ops.Mul, ops.Div)
def gelu(op: ops.Mul | ops.Div) -> ir.Value | None:
    """`x / 2 * (1 + gate)`, where the gate is `erf(x / sqrt(2))` or its imitation by tanh."""
    terms = polynomial_of(op) or {}
    if sorted(map(len, terms)) != [1, 2] or set(terms.values()) != {0.5}:
        return None
    (x,), pair = sorted(terms, key=len)
    if x not in pair or x.type != op.y.type:
        return None
    gate = pair[pair[0] == x]
    if (erf := private(gate, ops.Erf)) and _rounds_to(erf.x, {(x,): math.sqrt(0.5)}):
        return ops.Gelu(x).y
    cubic = {(x,): _SLOPE, monomial(x, x, x): _SLOPE * 0.044715}
    if (tanh := private(gate, ops.Tanh)) and _rounds_to(tanh.x, cubic):
        return ops.Gelu(x, approximate=True).y
    return None


def _rounds_to(value: ir.Value, wanted: Polynomial) -> bool:
    """Whether `value` is `wanted`, but for the rounding of two constants in each coefficient."""
    found, tolerance = expand(value), float(np.spacing(dtype_of(value).numpy.type(1)))
    return found.keys() == wanted.keys() and all(
        math.isclose(found[term], wanted[term], rel_tol=tolerance) for term in wanted
    )


@module_pass("es-recognise-gelu")
def recognise_gelu(module: ir.Operation) -> None:
    """Replace the formulas for GELU, with erf or with tanh, by es.gelu."""
    rewrite_graphs(module, [gelu])
