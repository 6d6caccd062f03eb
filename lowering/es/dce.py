"""Dead code. Upstream's passes take any op declared in IRDL to have effects, and keep it."""

from mlir import ir

from milliner.dialects.es.liveness import erase_dead_ops
from milliner.lowering.framework.graphs import graphs_in
from milliner.lowering.framework.passes import module_pass


@module_pass("es-dce")
def dce(module: ir.Operation) -> None:
    """Erase the es ops whose results nothing uses."""
    for function in graphs_in(module):
        erase_dead_ops(function)
