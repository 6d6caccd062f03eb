"""What the operators of ops.h compute."""

from milliner import es
from milliner.rewrite import expansion


@expansion("Swish")
def swish(x, beta):
    return x * es.Sigmoid(beta * x)
