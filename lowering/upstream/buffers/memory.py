"""Upstream's buffers become Milliner's: temporaries, constants and their element types."""

from contextlib import ExitStack

import numpy as np
from mlir import ir

from milliner.dialects import emit
from milliner.dialects.constants import constant_attribute
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.interface import Status
from milliner.dialects.kit import PACK
from milliner.dialects.navigate import (
    ancestors,
    blocks,
    body,
    defining_op,
    descendants,
    operations,
    users,
)
from milliner.dialects.nest import ops
from milliner.dialects.nest.accesses import LOAD, STORE
from milliner.dialects.nest.number import Number
from milliner.dialects.program import blaming
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.rules import Replacement, erase, rule
from milliner.lowering.upstream.buffers.signature import Lengths, agreed, dim
from milliner.lowering.upstream.elements import array_of, dtype_in
from milliner.lowering.upstream.functions import is_buffer, update_type


@rule("memref.alloc", "memref.alloca")
def allocation_to_temp(allocation: ir.Operation) -> Replacement:
    """A buffer that stays within its block is a temporary."""
    found = allocation.result.type
    reached = _reached(allocation.result)
    if found != ir.MemRefType.get(found.shape, found.element_type) or isinstance(
        found.element_type, ir.ShapedType
    ):
        return None
    if any(
        each.name.endswith(("yield", "condition")) and not _is_within(each, allocation)
        for each in reached
    ):
        return None
    for each in reached:
        if each.name == "memref.dealloc":
            erase(each)
    return ops.Temp(found, list(allocation.operands)).buffer


def _reached(buffer: ir.Value) -> list[ir.Operation]:
    """The ops that may be given `buffer`, or a view of it."""
    found, pending, seen = dict[ir.Operation, None](), [buffer], {buffer}
    while pending:
        for user in users(pending.pop()):
            found[user] = None
            holder = user.parent if user.name.endswith(("yield", "condition")) else user
            passed = [*holder.results, *(x for block in blocks(holder) for x in block.arguments)]
            pending += (new := [x for x in passed if is_buffer(x.type) and x not in seen])
            seen.update(new)
    return [*found]


def _is_within(terminator: ir.Operation, allocation: ir.Operation) -> bool:
    """Whether a terminator ends a deeper block than the allocation's own."""
    return any(
        each.block == allocation.block for each in ancestors(terminator) if each.parent is not None
    )


def write_in_place(function: ir.Operation, lengths: Lengths) -> None:
    """An allocation that is last copied to an otherwise unused argument is that argument."""
    for copy in [each for each in operations(body(function)) if each.name == "memref.copy"]:
        source, target = copy.operands
        allocation = defining_op(source, "memref.alloc")
        if allocation is None or defining_op(target) or source.type != target.type:
            continue
        sizes = [lengths.get((target, n)) for n, size in enumerate(target.type.shape) if size < 0]
        if not all(sizes) or sizes != list(allocation.operands) or len(users(target)) > 1:
            continue
        others = [each for each in _reached(source) if each != copy]
        tops = ([each, *ancestors(each)][-3] for each in others)
        if all(each.is_before_in_block(copy) for each in tops):
            copy.erase()
            source.replace_all_uses_with(target)


@rule("memref.copy")
def copy_to_loops(copy: ir.Operation) -> Replacement:
    """A copy is loops, which are scheduled like any others."""
    source, target = copy.operands
    lengths = [agreed([dim(source, n), dim(target, n)]) for n in range(source.type.rank)]
    with ExitStack() as loops:
        point = [loops.enter_context(emit.loop(emit.index_constant(0), n)) for n in lengths]
        element = emit.value(LOAD, source.type.element_type, source, *point)
        emit.operation(STORE, [element, target, *point])
    return []


@rule("cf.assert")
def assertion_to_failure(assertion: ir.Operation) -> Replacement:
    """The call fails unless the condition holds."""
    ops.Require(assertion.operands[0], Status.INDEX_OUT_OF_RANGE)
    return []


def inline_constants(function: ir.Operation, module: ir.Operation) -> None:
    """The constant globals of `module` that it reads become data of its own."""
    symbols = ir.SymbolTable(module)
    for read in descendants(function, "memref.get_global"):
        name, found = read.attributes["name"].value, read.result.type
        attributes = symbols[name].attributes if name in symbols else {}
        if "constant" in attributes and "initial_value" in attributes:
            with ir.InsertionPoint.at_block_begin(body(function)), read.location, blaming(read):
                dtype = dtype_in(found)
                elements = np.broadcast_to(array_of(attributes["initial_value"]), found.shape)
                stored = ScalarType.from_mlir(dtype.in_memory)
                held = ir.MemRefType.get(found.shape, dtype.in_memory)
                buffer = ops.Constant(constant_attribute(elements.view(stored.numpy)), held).buffer
                if held != found:
                    buffer = emit.operation(PACK, [buffer], [found]).result
            read.result.replace_all_uses_with(buffer)
            read.erase()


def store_as_c_does(function: ir.Operation) -> None:
    """A bool takes a byte, an index is an int64, and no integer has a sign."""
    inner = descendants(function)
    values = [x for each in inner for x in each.results]
    values += (x for each in inner for block in blocks(each) for x in block.arguments)
    changed = [
        (x, new) for x in values if is_buffer(x.type) and (new := _in_memory(x.type)) != x.type
    ]
    for buffer, new in changed:
        old = buffer.type.element_type
        buffer.set_type(new)
        for user in users(buffer):
            with ir.InsertionPoint(user), user.location, blaming(user):
                _convert_elements(user, old, new.element_type)
    if changed:
        update_type(function)


def _in_memory(found: ir.Type) -> ir.Type:
    element = found.element_type
    if not isinstance(element, ir.IntegerType | ir.IndexType) or not found.has_rank:
        return found
    return ir.MemRefType.get(
        found.shape, dtype_in(found).in_memory, found.layout, found.memory_space
    )


def _convert_elements(user: ir.Operation, old: ir.Type, new: ir.Type) -> None:
    if user.name == STORE:
        user.operands[0] = _converted(user.operands[0], new)
    elif user.name == LOAD:
        loaded = emit.value(LOAD, new, *user.operands)
        user.result.replace_all_uses_with(_converted(loaded, old))
        user.erase()
    elif user.name.startswith("vector."):
        raise UnsupportedError(f"vectors of {old} cannot be kept in a buffer")


def _converted(element: ir.Value, wanted: ir.Type) -> ir.Value:
    types = [ScalarType.from_mlir(each) for each in (element.type, wanted) if "si" not in str(each)]
    if ScalarType.bool in types or ScalarType.index in types:
        return Number(element, types[0]).cast(types[1]).value
    return emit.value(PACK, wanted, element)
