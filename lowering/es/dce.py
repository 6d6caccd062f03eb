"""Dead code. Upstream's passes take any op declared in IRDL to have effects, and keep it."""

from collections.abc import Iterable

from mlir import ir

from milliner.dialects.kit import PACK
from milliner.dialects.navigate import body, descendants, operations
from milliner.dialects.nest import marks
from milliner.lowering.passes import module_pass
from milliner.lowering.rewrite import Rule, apply_rules

GROUP = "scf.execute_region"  # Holds the es ops that are fused into one kernel.


@module_pass("es-dce")
def dce(module: ir.Operation) -> None:
    """Erase the es ops whose results nothing uses."""
    erase_dead_ops(module)


def rewrite_graphs(module: ir.Operation, rules: Iterable[Rule]) -> None:
    """Apply `rules` to each function that holds es ops, and erase what they leave unused.

    A function that is already fused is past these rules, which would reach across its groups.
    One that is marked plain stays as it was written.
    """
    rules = list(rules)
    for function in operations(body(module)):
        settled = marks.PLAIN in function.attributes or descendants(function, GROUP)
        if function.name == "func.func" and es_ops(function) and not settled:
            apply_rules(function, rules)
            erase_dead_ops(function)


def es_ops(root: ir.Operation) -> list[ir.Operation]:
    """The es ops within `root` and the operand lists that they take, each before its users."""
    return [
        each for each in descendants(root) if each.name.startswith("es.") or _packs_tensors(each)
    ]


def erase_dead_ops(root: ir.Operation) -> None:
    for operation in reversed(es_ops(root)):
        if not any(True for _ in operation.result.uses):
            operation.erase()


def _packs_tensors(operation: ir.Operation) -> bool:
    return (
        operation.name == PACK
        and [isinstance(each, ir.TupleType) for each in operation.results.types] == [True]
        and any(isinstance(each.type, ir.RankedTensorType) for each in operation.operands)
    )
