from milliner import es
from milliner.rewrite import operator


@operator
def Swish(x, *, beta=1.0):
    return x * es.Sigmoid(beta * x)
