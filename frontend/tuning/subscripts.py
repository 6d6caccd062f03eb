"""Which values an integer argument may hold, judging by the subscripts that it reaches."""

from typing import NamedTuple

from mlir import ir

from milliner.dialects.navigate import body, callee_name, defining_op, users
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import LOAD, STORE, VIEWS, root_of

_CASTS = ("arith.extsi", "arith.extui", "arith.index_cast", "arith.index_castui", "arith.trunci")


class Reach(NamedTuple):
    limit: int | None  # Values from 0 up to this are safe. None if no subscript depends on it.
    bounds_loops: bool  # As the offsets of a sparse matrix's rows do.


def reach_of(argument: ir.Value, symbols: ir.SymbolTable, least_run_time_size: int) -> Reach:
    """Follow the values of an argument forward. After arithmetic, only 0 is taken for safe."""
    direct: list[int] = []
    derived: list[int] = []
    checked: list[int] = []
    bounds_loops = False
    pending, seen = [(argument, True)], set()
    while pending:
        value, is_unchanged = item = pending.pop()
        if item in seen or not _holds_integers(value):
            continue
        seen.add(item)
        for use in value.uses:
            user, place = use.owner.operation, use.operand_number
            buffer_place = int(user.name == STORE)
            if user.name in (LOAD, STORE) and place > buffer_place:
                size = user.operands[buffer_place].type.shape[place - buffer_place - 1]
                (direct if is_unchanged else derived).append(
                    size if size >= 0 else least_run_time_size
                )
            elif user.name == STORE:
                pending += [(root_of(user.operands[1]), is_unchanged)] * (place == 0)
            elif user.name == "func.call":
                callee = symbols[callee_name(user)].operation
                pending.append((body(callee).arguments[place], is_unchanged))
                outputs = [root_of(x) for x in user.operands[-1:] if ops.BUFFER.accepts(x.type)]
                pending += [(each, False) for each in outputs]
            elif user.name in ("scf.for", ops.Nest.NAME):
                bounds_loops = True
                pending.append(
                    (body(user).arguments[0 if user.name == "scf.for" else place], False)
                )
            elif limit := _required_limit(user):
                checked.append(limit)
            else:
                keeps = is_unchanged and user.name in (LOAD, *VIEWS, *_CASTS)
                pending += [(result, keeps) for result in user.results]
    limits = checked or [*direct, *(size if bounds_loops else 1 for size in derived)]
    return Reach(min(limits, default=None), bounds_loops)


def _holds_integers(value: ir.Value) -> bool:
    element = value.type.element_type if ops.BUFFER.accepts(value.type) else value.type
    return isinstance(element, ir.IntegerType | ir.IndexType) and not ops.BOOL.accepts(element)


def _required_limit(operation: ir.Operation) -> int | None:
    """The length that a graph's kernel compares an index with, before it uses it."""
    if operation.name != "arith.cmpi":
        return None
    length = defining_op(operation.operands[1], "arith.constant")
    if length is None or not any(ops.Require.match(user) for user in users(operation.result)):
        return None
    return int(length.attributes["value"].value)
