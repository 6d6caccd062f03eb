"""Shapes for the graphs that were built without them, as those from C are."""

from mlir import ir

from milliner.dialects.es import inference
from milliner.lowering.framework.graphs import graphs_in
from milliner.lowering.framework.passes import module_pass


@module_pass("es-infer-shapes")
def infer_shapes(module: ir.Operation) -> None:
    """Give each tensor its shape, as far as the operators' rules are known."""
    for function in graphs_in(module):
        inference.infer_shapes(function)
