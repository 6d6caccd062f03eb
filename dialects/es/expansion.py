"""Replacing users' operators by their expansions."""

from mlir import ir

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.custom.call_builder import count_arguments
from milliner.dialects.es.custom.meanings import expanded, meaning_of, meaningless, naming
from milliner.dialects.es.inference import Splicer, infer_shapes, lacks_shapes, replace_outputs
from milliner.dialects.es.knowledge import Knowledge
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.prototypes.model import BUILDER
from milliner.dialects.es.size_names import symbols_of
from milliner.dialects.es.tensor import UnknownShapeError
from milliner.dialects.es.types import is_unshaped, may_be_alike, shape_in, types_in
from milliner.dialects.locations import describe
from milliner.dialects.navigate import (
    body,
    enclosing,
    find_all,
    producer,
)
from milliner.dialects.program import blaming

_MAX_DEPTH = 32


def expand_operators(function: ir.Operation, *, plainly: bool = False) -> None:
    """Leave only built-in ops, and users' that have a kernel; `plainly`, that have nothing else."""
    infer_shapes(function)
    for _ in range(_MAX_DEPTH):
        known = Knowledge().within(body(function))
        expansions = [op.name for op in _calls_in(function) if _expand(op, plainly, known)]
        if not expansions:
            break
        erase_dead_ops(function)
        infer_shapes(function)
    else:
        where = describe(_calls_in(function)[0].operation.location) if _calls_in(function) else ""
        raise InputError(f"'{expansions[0]}' expands to itself without end", where)
    for op in find_all(function, ops.Custom):
        with blaming(op.operation):
            _require_meaning(op)
    if lacks_shapes(function):
        with blaming(function):
            raise InputError("a shape cannot be inferred: each input of a graph needs one")


def _require_meaning(op: ops.Custom) -> None:
    """One that has a meaning and is still here may be only waiting for one that has none."""
    meaning = meaning_of(op.declared)
    is_waiting = not _is_ready(op) or enclosing(op.operation, ops.Subgraph.NAME) is not None
    if op.built_in or op.kernel or (is_waiting and (meaning.expansion or meaning.kernel)):
        return
    if not meaning.kernel:
        raise meaningless(op.name)
    if is_unshaped(op.type):
        raise InputError(f"{op.name} has a kernel, so it needs a rule: shape=...")
    if _is_open(op):
        raise UnsupportedError(
            f"the kernel of {op.name} needs fixed sizes: fix them, or give it an expansion too"
        )


def _is_open(op: ops.Custom) -> bool:
    return any(map(symbols_of, [op.type, *(x.type for x in op.xs)]))


def _calls_in(function: ir.Operation) -> list[ops.Custom]:
    """Those in a subgraph wait until an expansion has copied them out."""
    calls = find_all(function, ops.Custom)
    return [op for op in calls if enclosing(op.operation, ops.Subgraph.NAME) is None]


def _expand(stale: ops.Custom, plainly: bool, known: Knowledge) -> bool:
    op = ops.Custom.match(stale.operation)  # Earlier expansions have replaced its operands.
    assert op
    takes_kernel = meaning_of(op.declared).kernel and not plainly and not _is_open(op)
    if op.built_in or not _is_ready(op) or takes_kernel:
        return False
    splicer = Splicer(op.operation, known if op.operation.parent.name == "func.func" else None)
    with naming(op.name), splicer.building():
        offered = splicer.arguments(op) | count_arguments(op.declared, op.output_counts)
        offered.setdefault(BUILDER, splicer)
        try:
            groups = expanded(op.declared, offered)
        except UnknownShapeError:
            if (culprit := splicer.first_unshaped_call()) is None:
                raise
            raise meaningless(culprit.name) from None
        if groups is None:
            return False
        if list(map(len, groups)) != list(op.output_counts):
            raise InputError(f"it expands to {sum(map(len, groups))} tensors, not as declared")
        values = [splicer.operand(each, None) for group in groups for each in group]
        for n, (value, wanted) in enumerate(zip(values, types_in(op.type), strict=True)):
            if value.type == wanted or is_unshaped(wanted) or is_unshaped(value.type):
                continue
            if not may_be_alike(value.type, wanted):
                raise InputError(f"it expands to a {value.type}, but its shape rule gave {wanted}")
            with splicer.checking(op.name):
                values[n] = splicer.conformed(value, shape_in(wanted))
    replace_outputs(op, values)
    return True


def _is_ready(op: ops.TensorOp) -> bool:
    return all(not is_unshaped(x.type) or producer(x, ops.Literal) for x in op.inputs())
