"""Build tensor graphs in the eager style: `y = es.Relu(x @ weights + bias)`."""

from milliner.dialects.es.builder import GraphBuilder
from milliner.dialects.es.coercion import DType
from milliner.dialects.es.composites import Conv2D, Split
from milliner.dialects.es.control_flow import If, While
from milliner.dialects.es.custom.operators import operators_in
from milliner.dialects.es.functions import callable_ops, function_of
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.tensor import Subgraph, Tensor, TensorLike

# Editors read the functions' signatures from es.pyi.
_FUNCTIONS = {cls.__name__: function_of(cls) for cls in callable_ops()}
globals().update(_FUNCTIONS)

__all__ = [
    "Conv2D",
    "DType",
    "Graph",
    "GraphBuilder",
    "If",
    "Split",
    "Subgraph",
    "Tensor",
    "TensorLike",
    "While",
    "operators_in",
]
__all__ += list(_FUNCTIONS)
