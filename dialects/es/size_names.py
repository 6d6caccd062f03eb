"""Where a graph defines its named sizes, and where it uses them."""

from collections.abc import Sequence
from functools import cache

from mlir import ir

from milliner.dialects.attributes import decode
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.types import TENSOR, shape_in, types_in
from milliner.dialects.kit import OPS, Field
from milliner.dialects.navigate import blocks, body, operations
from milliner.dialects.program import blaming
from milliner.dialects.size import Dim, Size, Symbol, symbols_in, to_text


@cache
def symbols_of(found: ir.Type) -> tuple[Symbol, ...]:
    shapes = (shape_in(each) for each in types_in(found) if TENSOR.accepts(each))
    return tuple(symbols_in(*(size for shape in shapes for size in shape)))


def mentioned(operation: ir.Operation) -> list[Symbol]:
    """The names in its attributes and its results' types. Its regions do not count."""
    own = symbols_in(*attribute_sizes(operation))
    return [*own, *(x for each in operation.results.types for x in symbols_of(each))]


def attribute_sizes(operation: ir.Operation) -> list[Dim]:
    attributes, sizes = operation.attributes, list[Dim]()
    for field in _size_fields(operation.name):
        if field.name in attributes:
            given = decode(attributes[field.name], field.hint)
            sizes += given if isinstance(given, tuple) else [given]
    return sizes


@cache
def _size_fields(name: str) -> Sequence[Field]:
    cls = OPS.get(name)
    if cls is ops.Require:
        return cls.FIELDS[:1]
    return cls.size_fields() if cls and issubclass(cls, ops.TensorOp) else ()


def input_symbols(function: ir.Operation) -> list[Symbol]:
    """In the order of their first use."""
    types = body(function).arguments.types
    return list(dict.fromkeys(symbol for each in types for symbol in symbols_of(each)))


def check_names(function: ir.Operation) -> None:
    """Each name is an input's axis or is measured, before its use and with the same bounds."""
    scope: dict[str, Symbol] = {}
    with blaming(function):
        for each in filter(TENSOR.accepts, body(function).arguments.types):
            for size in shape_in(each):
                if isinstance(size, Size):
                    symbol = as_symbol(size)
                    require_same(symbol, scope.setdefault(symbol.name, symbol))
    _check_block(body(function), scope)


def as_symbol(size: Dim) -> Symbol:
    if not isinstance(size, Size) or not isinstance(size.atom, Symbol):
        raise InputError(f"an input's axis is a number or one name, not {size}")
    if size.atom.low < 0:
        raise InputError(f"the axis {size} cannot be negative, as its bounds would let it be")
    return size.atom


def require_same(symbol: Symbol, defined: Symbol) -> None:
    if symbol != defined:
        first, second = (to_text(Size.of(each)) for each in (defined, symbol))
        raise InputError(
            f"two different sizes are named {symbol.name!r}, {first} and {second}: "
            "take a size from the shape that has it"
        )


def _check_block(block: ir.Block, scope: dict[str, Symbol]) -> None:
    for operation in operations(block):
        if measure := ops.Measure.match(operation):
            with blaming(operation):
                if measure.symbol.name in scope:
                    raise InputError(f"there is already a size named {measure.symbol.name!r}")
            scope[measure.symbol.name] = measure.symbol
        for symbol in mentioned(operation):
            if scope.get(symbol.name) != symbol:
                with blaming(operation):
                    require_same(symbol, scope.get(symbol.name, symbol))
                    raise InputError(
                        f"the size {symbol.name!r} has no value here: it must be an axis of an "
                        "input, or measured earlier and not in another branch or loop"
                    )
        for inner in blocks(operation):
            _check_block(inner, dict(scope))


def hoist_requirements(block: ir.Block) -> None:
    """Test each condition as soon as its names have values, which is before any op relies on it."""
    children = operations(block)
    measured: dict[Symbol, int] = {}
    last: dict[int, ir.Operation] = {}  # After each measure, or the block's start.
    for position, child in enumerate(children):
        for inner in blocks(child):
            hoist_requirements(inner)
        if measure := ops.Measure.match(child):
            measured[measure.symbol], last[position] = position, child
        elif child.name == ops.Require.NAME:
            ready = max((measured.get(symbol, -1) for symbol in mentioned(child)), default=-1)
            if ready in last:
                child.move_after(last[ready])
            elif position:
                child.move_before(children[0])
            last[ready] = child
