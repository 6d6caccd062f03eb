"""Users' operators become the built-in ones that their expansions spell out."""

from mlir import ir

from milliner.dialects.es import expansion
from milliner.dialects.nest import marks
from milliner.lowering.framework.graphs import graphs_in
from milliner.lowering.framework.passes import module_pass


@module_pass("es-expand-operators")
def expand_operators(module: ir.Operation) -> None:
    """Replace users' operators by their expansions. Those that have a kernel stay."""
    for function in graphs_in(module):
        expansion.expand_operators(function, plainly=marks.PLAIN in function.attributes)
