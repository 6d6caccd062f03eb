"""SiLU, and the sigmoid within it."""

from milliner.dialects.es.tensor import Tensor
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.patterns import one_of, pattern
from milliner.lowering.framework.scope import es


@pattern(lambda x: 1 / (1 + es.Exp(one_of(-x, x * -1))))
def sigmoid(x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return es.Sigmoid(x)


@pattern(lambda x: one_of(x * es.Sigmoid(x), x / (1 + es.Exp(one_of(-x, x * -1)))))
def silu(x: Tensor) -> Tensor:
    """`x * sigmoid(x)`."""
    return es.Silu(x)


rule_pass("es-recognise-silu", "Replace the formulas for sigmoid and SiLU.", sigmoid, silu)
