"""Common subexpressions. Upstream's pass takes any op declared in IRDL to have effects."""

from collections.abc import Hashable

from mlir import ir

from milliner.dialects.es.liveness import es_ops
from milliner.lowering.framework.graphs import graphs_in
from milliner.lowering.framework.passes import module_pass


@module_pass("es-cse")
def cse(module: ir.Operation) -> None:
    """Keep the first of the es ops in a block that have equal operands and attributes."""
    seen: dict[Hashable, ir.Value] = {}
    for operation in (each for function in graphs_in(module) for each in es_ops(function)):
        if len(operation.regions) or not len(operation.results):
            continue
        attributes = tuple(operation.attributes.items())
        result = operation.result
        key = operation.block, operation.name, tuple(operation.operands), attributes, result.type
        if (first := seen.setdefault(key, result)) != result:
            result.replace_all_uses_with(first)
            operation.erase()
