"""A kernel takes each product of open sizes that it needs as an argument."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from mlir import ir

from milliner.dialects.attributes import encode, lookup
from milliner.dialects.size import Dim, Size, bounds, typical

TYPICAL = "milliner.typical"  # On such a kernel: each argument's usual value, or element count.
_LARGEST = "milliner.largest"  # Likewise its upper bound, or -1 if it has none.

_argument_for: ContextVar[Callable[[Size], ir.Value]] = ContextVar("argument_for")


@contextmanager
def taking_sizes(function: ir.Operation) -> Iterator[dict[Size, ir.Value]]:
    """Add an argument to `function` for each size that `argument_for` is asked about."""
    block, taken = function.regions[0].blocks[0], dict[Size, ir.Value]()

    def take(size: Size) -> ir.Value:
        if size not in taken:
            taken[size] = block.add_argument(ir.IndexType.get(), function.location)
            function.attributes[TYPICAL] = ir.ArrayAttr.get([])
        return taken[size]

    token = _argument_for.set(take)
    try:
        yield taken
    finally:
        _argument_for.reset(token)


def put_sizes_first(function: ir.Operation, counts: Sequence[Dim], buffers: int) -> None:
    """Move the leading `buffers` to the end. `counts` are the sizes, then their element counts."""
    block = function.regions[0].blocks[0]
    for _ in range(buffers):
        old = block.arguments[0]
        old.replace_all_uses_with(block.add_argument(old.type, function.location))
        block.erase_argument(0)
    function.attributes["function_type"] = encode(ir.FunctionType.get([*block.arguments.types], []))
    function.attributes[TYPICAL] = encode([min(typical(count), 2**62) for count in counts])
    highs = (bounds(count)[1] for count in counts)
    function.attributes[_LARGEST] = encode([int(high) if high < 2**63 else -1 for high in highs])


def argument_for(size: Size) -> ir.Value:
    return _argument_for.get()(size)


def is_size_argument(atom: object) -> bool:
    owner = atom.owner if isinstance(atom, ir.Value) else None
    return isinstance(owner, ir.Block) and TYPICAL in owner.owner.attributes


def typical_arguments(function: ir.Operation) -> dict[ir.Value, int]:
    return _by_argument(function, TYPICAL)


def largest_arguments(function: ir.Operation) -> dict[ir.Value, int]:
    return _by_argument(function, _LARGEST)


def _by_argument(function: ir.Operation, name: str) -> dict[ir.Value, int]:
    values = lookup(function, name, Sequence[int]) or ()
    return {function.regions[0].blocks[0].arguments[n]: value for n, value in enumerate(values)}
