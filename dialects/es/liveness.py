"""Finding the live ops of a graph, and erasing the dead ones.

Upstream's passes and drivers take any op declared in IRDL to have effects, and keep it.
"""

from collections.abc import Iterable

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.size_names import mentioned
from milliner.dialects.kit import PACK
from milliner.dialects.navigate import blocks, defining_op, descendants, operations
from milliner.dialects.size import Symbol

_TENSORS = ir.RankedTensorType, ir.UnrankedTensorType


def is_graph(function: ir.Operation) -> bool:
    """Whether a function returns tensors."""
    if function.name != "func.func" or not len(function.regions[0].blocks):
        return False
    return any(isinstance(x, _TENSORS) for x in function.attributes["function_type"].value.results)


def is_pure(operation: ir.Operation) -> bool:
    """Whether it is an es op, or a list of operands for one."""
    name = operation.name
    return name.startswith("es.") or (
        name == PACK
        and [isinstance(each, ir.TupleType) for each in operation.results.types] == [True]
        and not any(isinstance(each.type, ir.MemRefType) for each in operation.operands)
    )


def es_ops(root: ir.Operation) -> list[ir.Operation]:
    """The es ops within `root` and the operand lists that they take, each before its users."""
    return list(filter(is_pure, descendants(root)))


def is_used(operation: ir.Operation) -> bool:
    return any(True for result in operation.results for _ in result.uses)


def erase_dead_ops(root: ir.Operation) -> None:
    """A requirement is never dead, and a measure lives for as long as its name is used."""
    has_measures = bool(descendants(root, ops.Measure.NAME))
    used: set[Symbol] = set()
    for operation in reversed(es_ops(root)):
        if measure := ops.Measure.match(operation):
            is_live = measure.symbol in used
        else:
            is_live = is_used(operation) or operation.name == ops.Require.NAME
        if not is_live:
            operation.erase()
        elif has_measures:
            used.update(mentioned(operation))


def effects(block: ir.Block) -> list[ir.Operation]:
    """Its ops that have no result, and may make the call fail."""
    return [x for x in operations(block) if x.name in (ops.Measure.NAME, ops.Require.NAME)]


def dependencies(results: Iterable[ir.Value]) -> tuple[set[ir.Value], set[ir.Operation]]:
    """The values and the operations that `results` are computed from."""
    values, live, pending = set(), set(), list(results)
    while pending:
        values.add(value := pending.pop())
        if (source := defining_op(value)) is not None and source not in live:
            ends = (x for block in blocks(source) for x in (*effects(block), operations(block)[-1]))
            for each in source, *ends:
                live.add(each)
                pending += each.operands
    return values, live
