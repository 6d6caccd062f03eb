"""Build tensor graphs in the eager style: `y = es.Relu(x @ weights + bias)`."""

from milliner.dialects.es.builder import GraphBuilder
from milliner.dialects.es.control import If, While
from milliner.dialects.es.functions import callable_ops, function_of
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.tensor import Tensor

# Editors read the functions' signatures from es.pyi.
_FUNCTIONS = {cls.__name__: function_of(cls) for cls in callable_ops()}
globals().update(_FUNCTIONS)

__all__ = ["Graph", "GraphBuilder", "If", "Tensor", "While"]
__all__ += list(_FUNCTIONS)
