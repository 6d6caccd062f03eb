"""Decides where each cache is filled: within its budget, and as seldom as possible."""

from collections.abc import Iterator, Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.navigate import ancestors, body, defined_within, operations
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import Access, accesses
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, rule
from milliner.lowering.loops.footprint import footprint, outside_of, volume


def accesses_to(array: ir.Value, scope: ir.Operation) -> list[Access]:
    return [access for access in accesses(scope) if access.root == array]


@rule(ops.Cached)
def fit_budget(cached: ops.Cached) -> Replacement:
    """A cache that is over its budget moves one loop inward."""
    if "max_elements" not in cached.request:
        return None
    found = accesses_to(cached.array, cached.operation)
    budget = cached.request["max_elements"].value
    if found and volume(footprint(found, outside_of(cached.operation))) <= budget:
        settled = {each.name: each.attr for each in cached.request if each.name != "max_elements"}
        cached.operation.attributes["request"] = encode(settled)
        return IN_PLACE
    for outer in list(_loops_in(cached.body)) if found else []:
        for inner in list(_loops_in(body(outer))):
            _wrap(inner, cached)
    emit.inline_body(cached.operation)
    return []


@rule(ops.Cached)
def hoist(cached: ops.Cached) -> Replacement:
    """A cache moves out of a loop in which it holds the same elements throughout."""
    if "max_elements" in cached.request or cached.packed:
        return None
    loop = next(
        outer for outer in ancestors(cached.operation) if not _is_other_cache(outer, cached)
    )
    if loop.name != "scf.for" or len(loop.results) or marks.COLLAPSE in loop.attributes:
        return None
    found = accesses_to(cached.array, cached.operation)
    if len(found) != len(accesses_to(cached.array, loop)) or _moves(found, cached, loop):
        return None
    _wrap(loop, cached, deeper=bool(cached.depth))
    emit.inline_body(cached.operation)
    return []


def _moves(found: Sequence[Access], cached: ops.Cached, loop: ir.Operation) -> bool:
    is_outer = outside_of(cached.operation)
    atoms = [atom for access in found for each in access.subscripts for atom in each.variables()]
    return any(is_outer(atom) and defined_within(atom, loop) for atom in [*atoms, cached.array])


def _is_other_cache(operation: ir.Operation, cached: ops.Cached) -> bool:
    return bool(operation.name == ops.Cached.NAME and operation.operands[0] != cached.array)


def _loops_in(block: ir.Block) -> Iterator[ir.Operation]:
    """The outermost loops in `block`."""
    for operation in operations(block):
        if operation.name == "scf.for" and not len(operation.results):
            yield operation
        elif operation.name in ("scf.if", ops.Cached.NAME):
            yield from _loops_in(body(operation))


def _wrap(loop: ir.Operation, like: ops.Cached, deeper: bool = False) -> None:
    with ir.InsertionPoint(loop):
        wrapper = ops.Cached(like.array, like.request, like.depth + deeper)
    loop.move_before(wrapper.body.operations[0])


rule_pass("nest-place-caches", "Fit caches to their budgets and hoist them.", fit_budget, hoist)
