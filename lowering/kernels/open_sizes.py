"""A graph's named sizes get their values, and the tests on which its kernels rely."""

from pathlib import PurePath

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.size import Size, Symbol, always, maximum, product
from milliner.dialects.es import ops
from milliner.dialects.es.shapes import MAX_ELEMENTS
from milliner.dialects.es.values import dtype_of, shape_of
from milliner.dialects.locations import describe
from milliner.dialects.navigate import body, descendants, operations
from milliner.dialects.nest import ops as nest
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.kernels.bufferize import buffer_of


@rule(ops.Measure)
def measure_buffer(op: ops.Measure) -> Replacement:
    """A size that data decides is read from its buffer."""
    if (buffer := buffer_of(op.x)) is None:
        return None
    value = Number.load(buffer, [emit.index_constant(0)], dtype_of(op.x))
    nest.Bind(value.cast(ScalarType.index).value, op.size)
    expect_bounds(op.symbol, op.operation.location)
    return []


@rule(ops.Require)
def require_of_sizes(op: ops.Require) -> Replacement:
    """A condition keeps its place in the user's model, for the message."""
    nest.Expect(op.size, _located(op.message, op.operation.location))
    return []


def expect_bounds(symbol: Symbol, location: ir.Location) -> None:
    size, low, high = Size.of(symbol), symbol.low, symbol.high
    wanted = f"{low} or more" if high is None else f"from {low} to {high}"
    for margin in [size - low, *([] if high is None else [high - size])]:
        nest.Expect(margin, _located(f"{symbol.name} must be {wanted}", location))


def expect_limits(tensor: ir.Value, location: ir.Location) -> None:
    """What `shapes.checked` asks of a fixed shape. Then no subscript overflows."""
    shape = shape_of(tensor)
    for size in shape:
        if not always(size):
            nest.Expect(size, _located(f"the shape {list(shape)} has a negative size", location))
    if not always(room := MAX_ELEMENTS - product(maximum(size, 1) for size in shape)):
        message = f"the shape {list(shape)} is past the limit of 2**40 elements"
        nest.Expect(room, _located(message, location))


def expect_limits_within(block: ir.Block, tested: frozenset[object] = frozenset()) -> None:
    """Of each open shape that an op makes, in a kernel or not."""
    for child in operations(block):
        makers = descendants(child)[::-1] if child.name == GROUP else [child]
        for maker in makers:
            for tensor in filter(_is_open, maker.results):
                if shape_of(tensor) not in tested:
                    tested |= {shape_of(tensor)}
                    with ir.InsertionPoint(child), maker.location:
                        expect_limits(tensor, maker.location)
        for region in range(len(child.regions) if child.name != GROUP else 0):
            if len(child.regions[region].blocks):
                expect_limits_within(body(child, region), tested)


def _is_open(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and not value.type.has_static_shape


def _located(message: str, location: ir.Location) -> str:
    """The text goes into the library, whose bytes must not depend on the folder of its source."""
    while location.is_a_fused():
        location = location.locations[0]
    where = PurePath(describe(location)).name if location.is_a_file() else describe(location)
    return f"{where}: {message}" if where else message
