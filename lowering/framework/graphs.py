"""Finding graphs in a module, and following their operands."""

from collections.abc import Callable, Iterable, Iterator

from mlir import ir

from milliner.dialects.es.inference import lacks_shapes
from milliner.dialects.es.liveness import is_graph, is_pure, is_used
from milliner.dialects.kit import PACK
from milliner.dialects.navigate import defining_op, descendants, functions_in
from milliner.dialects.nest import marks

GROUP = "scf.execute_region"  # Holds the es ops that are fused into one kernel.


def graphs_in(module: ir.Operation) -> list[ir.Operation]:
    """The functions that return tensors."""
    return list(filter(is_graph, functions_in(module)))


def open_graphs(module: ir.Operation, *, unshaped_too: bool = False) -> list[ir.Operation]:
    """The functions that graph rules may rewrite.

    One that is already fused is past these rules, which would reach across its groups. One that is
    marked plain stays as it was written.
    """
    return [
        function
        for function in graphs_in(module)
        if marks.PLAIN not in function.attributes
        and not descendants(function, GROUP)
        and (unshaped_too or not lacks_shapes(function))
    ]


def operands_of(operation: ir.Operation) -> Iterator[ir.Value]:
    """Its operands, with lists unpacked."""
    for value in operation.operands:
        packed = defining_op(value, PACK)
        yield from packed.operands if packed else [value]


def sources_of(operation: ir.Operation) -> list[ir.Value]:
    """The operands that es ops make."""
    return [x for x in operation.operands if (source := defining_op(x)) and is_pure(source)]


def erase_dead_sources(values: Iterable[ir.Value], erase: Callable[[ir.Operation], None]) -> None:
    """Erase the es ops that make `values` if nothing uses them, and so on upwards."""
    pending = dict.fromkeys(values)
    while pending:
        operation = pending.popitem()[0].owner.operation
        if not is_used(operation):
            pending.update(dict.fromkeys(sources_of(operation)))
            erase(operation)
