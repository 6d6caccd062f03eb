"""Temporaries get their memory: the stack for small ones, the runtime's blocks for the rest."""

import graphlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode, lookup
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.interface import INTERFACE, Status
from milliner.dialects.navigate import (
    body,
    defined_within,
    descendants,
    find_all,
    operations,
    symbol_name,
)
from milliner.dialects.nest import marks, ops
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.lifetimes import TOO_LARGE, Lifetime, first_fit

MAX_STACK_TEMP = 4 * 1024
MAX_STACK = 32 * 1024  # For all the temporaries alive at once, down any chain of calls.
UNBOUNDED = -1
# On an entry: the most that one thread borrows, apart from a nest's arrays of run-time sizes.
SCRATCH_BYTES = "milliner.scratch_bytes"
STACK_BYTES = "milliner.stack_bytes"  # On a separate kernel, which also says the above.

_SLOT = "milliner.slot"
_TAKES_ADDRESS = ("builtin.unrealized_conversion_cast", "memref.extract_aligned_pointer_as_index")


@module_pass("llvm-place-temps")
def place_temps(module: ir.Operation) -> None:
    """Put small temporaries on the stack, and borrow blocks from the runtime for the others."""
    symbols = abi.Symbols(module)
    functions = {symbol_name(function): function for function in abi.defined_functions(module)}
    callees = _call_graph(module)
    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as cycle:
        raise UnsupportedError(f"'{cycle.args[1][0]}' calls itself") from None
    stack: dict[str, int] = {}
    scratch: dict[str, float] = {}
    children = operations(body(module))
    separate = {symbol_name(x): x for x in children if marks.SEPARATE in x.attributes}
    for name in order:
        stack[name] = max((stack[callee] for callee in callees.get(name, ())), default=0)
        scratch[name] = max((scratch[callee] for callee in callees.get(name, ())), default=0)
        if name in functions:
            with functions[name].location:
                stacked, borrowed = _place(functions[name], MAX_STACK - stack[name], symbols)
            stack[name] += stacked
            scratch[name] += borrowed
            if name in separate:
                separate[name].attributes[STACK_BYTES] = encode(stack[name])
                separate[name].attributes[SCRATCH_BYTES] = encode(float(scratch[name]))
        elif name in separate:
            stack[name] = lookup(separate[name], STACK_BYTES, int)
            scratch[name] = lookup(separate[name], SCRATCH_BYTES, float)
    for entry in children:
        is_entry = entry.name == "llvm.func" and INTERFACE in entry.attributes
        if is_entry and (borrowed := scratch[symbol_name(entry)]):
            most = UNBOUNDED if borrowed == math.inf else int(min(borrowed, TOO_LARGE))
            entry.attributes[SCRATCH_BYTES] = encode(most)


def _call_graph(module: ir.Operation) -> dict[str, list[str]]:
    """The symbols that each function names; the pool runs a task on its caller's stack too."""
    return {
        symbol_name(function): [
            user.attributes["callee" if user.name == "func.call" else "global_name"].value
            for user in descendants(function, "func.call", "llvm.mlir.addressof")
        ]
        for function in operations(body(module))
        if function.name in ("func.func", "llvm.func")
    }


def _place(function: ir.Operation, budget: int, symbols: abi.Symbols) -> tuple[int, float]:
    """Place the temporaries of one function. Returns the bytes on the stack, and those borrowed."""
    temps = find_all(function, ops.Temp)
    sized_late = [temp for temp in temps if temp.sizes]
    stacked: list[Lifetime] = []
    borrowed: list[Lifetime] = []
    # The smallest come first, as they are the tiles that belong in registers.
    lifetimes = _lifetimes(function, [temp for temp in temps if not temp.sizes])
    depth = 0
    for each in sorted(lifetimes, key=lambda lifetime: lifetime.size):
        alive = each.size + sum(other.size for other in stacked if other.overlaps(each))
        if each.size <= MAX_STACK_TEMP and alive <= budget:
            stacked.append(each)
            depth = max(depth, alive)
        else:
            borrowed.append(each)
    for each in stacked:
        _put_on_stack(each, lifetimes[each], function)
    scratch: float = _borrow_at_entry(borrowed, function, symbols) if borrowed else 0
    scratch += sum(lookup(temp.operation, marks.MOST_BYTES, float) or 0 for temp in sized_late)
    for loop in descendants(function, "scf.while"):
        if find_all(loop, ops.Temp):  # A step that gets no memory would never reach the end.
            with ir.InsertionPoint.at_block_begin(body(loop)), loop.location:
                abi.guard_rest_of_block(ops.IsWell().value)
    for temp in sized_late:
        _borrow_in_place(temp.operation, symbols)
    return depth, scratch


def _lifetimes(function: ir.Operation, temps: Sequence[ops.Temp]) -> dict[Lifetime, ir.Operation]:
    """Each temporary's lifetime, counted in operations in post-order, and its last user."""
    order = descendants(function, inner_first=True) if temps else []
    numbers = {operation: number for number, operation in enumerate(order)}
    ends = [(temp, max(_holders(temp), key=numbers.__getitem__)) for temp in temps]
    return {Lifetime(temp, numbers[temp.operation], numbers[last]): last for temp, last in ends}


def _holders(temp: ops.Temp) -> Iterator[ir.Operation]:
    """The operations in a temporary's block that need it, directly or through a view."""
    block, pending, seen = temp.operation.block, [temp.buffer], set()
    yield temp.operation
    while pending:
        for user in [use.owner.operation for use in pending.pop().uses]:  # Casts included.
            if user.name in _TAKES_ADDRESS:  # Its uses cannot be followed from here.
                yield block.operations[-1].operation
            while user not in seen:
                seen.add(user)
                pending += [x for x in user.results if isinstance(x.type, ir.MemRefType)]
                if user.block == block:
                    yield user
                else:
                    user = user.parent


def _put_on_stack(each: Lifetime, last: ir.Operation, function: ir.Operation) -> None:
    """A slot each lets LLVM promote them to registers; lifetime markers let it overlay the rest."""
    room = ir.Type.parse(f"!llvm.array<{each.size} x i8>")
    address = abi.stack_slot(function, room, abi.ALIGNMENT)
    # MLIR merges blocks that differ only in operands, but a marker must name its slot itself.
    unique: dict[str, Any] = {_SLOT: each.first}
    with ir.InsertionPoint(each.temp.operation):
        emit.operation("llvm.intr.lifetime.start", [address], **unique)
    ends_block = last == last.block.operations[-1].operation
    with ir.InsertionPoint(last) if ends_block else ir.InsertionPoint.after(last):
        emit.operation("llvm.intr.lifetime.end", [address], **unique)
    _replace(each.temp.operation, address)


def _borrow_at_entry(
    lifetimes: Sequence[Lifetime], function: ir.Operation, symbols: abi.Symbols
) -> int:
    """Temporaries that are never alive together share a block. Returns the bytes borrowed."""
    blocks = first_fit(lifetimes, lambda _: 1)
    sizes: dict[int, int] = {}
    for each, block in blocks.items():
        sizes.setdefault(block, each.size)  # The largest comes first.
    with abi.after_stack_slots(function):
        addresses = [_acquire(abi.constant(size), symbols) for size in sizes.values()]
    for each, block in blocks.items():
        _replace(each.temp.operation, addresses[block])
    _guard_rest_of_block(addresses, symbols)
    return sum(sizes.values())


def _borrow_in_place(temp: ir.Operation, symbols: abi.Symbols) -> None:
    """Borrow a block of run-time size, outside every loop that the size does not depend on."""
    place = temp
    while place.parent.name == "scf.for" and not any(
        defined_within(size, place.parent) for size in temp.operands
    ):
        place = place.parent
    buffer = temp.result.type
    with ir.InsertionPoint(place):
        given = iter(temp.operands)
        sizes = [
            abi.constant(size) if size >= 0 else abi.cast(next(given), abi.integer(64))
            for size in buffer.shape
        ]
        address = _acquire(_saturating_product(abi.element_bytes(buffer), sizes), symbols)
    _replace(temp, address, sizes)
    _guard_rest_of_block([address], symbols)


def _saturating_product(factor: int, sizes: Sequence[ir.Value]) -> ir.Value:
    """A size that wrapped round would get a block that is too small. Negative ones count as 0."""
    product, zero = abi.constant(factor), abi.constant(0)
    for size in sizes:
        size = emit.value("arith.maxsi", size.type, size, zero)
        low, high = emit.operation("arith.mului_extended", [product, size], [size.type] * 2).results
        fits = abi.compare("eq", high, zero)
        product = emit.value("arith.select", low.type, fits, low, abi.constant(TOO_LARGE))
    return product


def _acquire(size: ir.Value, symbols: abi.Symbols) -> ir.Value:
    return symbols.call_runtime("acquire", [size], abi.pointer()).result


def _replace(
    temp: ir.Operation, address: ir.Value, sizes: Sequence[ir.Value] | None = None
) -> None:
    with ir.InsertionPoint(temp):
        temp.result.replace_all_uses_with(abi.memref_at(address, temp.result.type, sizes))
    temp.erase()


def _guard_rest_of_block(addresses: Sequence[ir.Value], symbols: abi.Symbols) -> None:
    """Run what follows the last of `addresses` only if none is null, then give them back."""
    acquired = addresses[-1].owner.operation
    with ir.InsertionPoint.after(acquired):
        granted = abi.constant(1, 1)
        for address in addresses:
            number = emit.value("llvm.ptrtoint", abi.integer(64), address)
            present = abi.compare("ne", number, abi.constant(0))
            granted = emit.value("arith.andi", granted.type, granted, present)
    abi.guard_rest_of_block(granted)
    with ir.InsertionPoint.after(granted.owner):
        ops.Require(granted, Status.OUT_OF_MEMORY)
    with emit.inside(acquired.block):
        for address in addresses:
            symbols.call_runtime("release", [address])
