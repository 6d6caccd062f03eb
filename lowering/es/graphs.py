"""Finding graphs in a module, and erasing their dead ops.

Upstream's passes and drivers take any op declared in IRDL to have effects, and keep it.
"""

from collections.abc import Callable, Iterable, Iterator

from mlir import ir

from milliner.dialects.kit import PACK
from milliner.dialects.navigate import defining_op, descendants, functions_in
from milliner.dialects.nest import marks

GROUP = "scf.execute_region"  # Holds the es ops that are fused into one kernel.


def graphs_in(module: ir.Operation) -> list[ir.Operation]:
    """The functions that return tensors."""
    return [
        function
        for function in functions_in(module)
        if any(
            isinstance(x, ir.RankedTensorType)
            for x in function.attributes["function_type"].value.results
        )
    ]


def open_graphs(module: ir.Operation) -> list[ir.Operation]:
    """The functions that graph rules may rewrite.

    One that is already fused is past these rules, which would reach across its groups. One that is
    marked plain stays as it was written.
    """
    return [
        function
        for function in graphs_in(module)
        if marks.PLAIN not in function.attributes and not descendants(function, GROUP)
    ]


def es_ops(root: ir.Operation) -> list[ir.Operation]:
    """The es ops within `root` and the operand lists that they take, each before its users."""
    return list(filter(_is_pure, descendants(root)))


def is_used(operation: ir.Operation) -> bool:
    return any(True for result in operation.results for _ in result.uses)


def erase_dead_ops(root: ir.Operation) -> None:
    for operation in reversed(es_ops(root)):
        if not is_used(operation):
            operation.erase()


def operands_of(operation: ir.Operation) -> Iterator[ir.Value]:
    """Its operands, with lists unpacked."""
    for value in operation.operands:
        packed = defining_op(value, PACK)
        yield from packed.operands if packed else [value]


def sources_of(operation: ir.Operation) -> list[ir.Value]:
    """The operands that es ops make."""
    return [x for x in operation.operands if (source := defining_op(x)) and _is_pure(source)]


def erase_dead_sources(values: Iterable[ir.Value], erase: Callable[[ir.Operation], None]) -> None:
    """Erase the es ops that make `values` if nothing uses them, and so on upwards."""
    pending = dict.fromkeys(values)
    while pending:
        operation = pending.popitem()[0].owner.operation
        if not is_used(operation):
            pending.update(dict.fromkeys(sources_of(operation)))
            erase(operation)


def _is_pure(operation: ir.Operation) -> bool:
    name = operation.name
    return name.startswith("es.") or (
        name == PACK
        and [isinstance(each, ir.TupleType) for each in operation.results.types] == [True]
        and all(isinstance(each.type, ir.RankedTensorType) for each in operation.operands)
    )
