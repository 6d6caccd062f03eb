"""Rewriting a whole graph. The passes on graphs have run, all but the merging of products."""

from collections.abc import Collection, Mapping, Sequence

from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.values import (
    constant,
    dtype_of,
    is_narrow_constant,
    known_value,
    rank_of,
    shape_of,
)
from milliner.dialects.locations import describe
from milliner.dialects.navigate import find_all
from milliner.lowering.es.merge_matmuls import merge_siblings
from milliner.lowering.framework.graphs import open_graphs
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.framework.rules import apply_rules
from milliner.lowering.precision.images import Image
from milliner.lowering.precision.layers import Layer, layers_in
from milliner.lowering.precision.rounding import (
    Precision,
    Range,
    building_after,
    building_at,
    by_range,
    rounded_layer,
)


@module_pass("es-lower-precision")
def lower_precision(module: ir.Operation, precision: str = "int8", keep: str = "") -> None:
    """Round the weights and operands of products, except in the nodes whose names match `keep`."""
    chosen, patterns = Precision.named(precision), [keep] if keep else []
    for function in open_graphs(module) if chosen is not Precision.float32 else ():
        widen_weights(function)
        round_layers(function, chosen_layers(function, chosen, patterns), chosen)


def widen_weights(function: ir.Operation) -> None:
    """Make plain constants of half-precision weights, and refuse those that are integers."""
    for op in find_all(function, ops.Dequantize):
        if not is_narrow_constant(op.y) or rank_of(op.x) < 2:
            continue
        if not dtype_of(op.x).is_float:
            message = "the model is quantised already: compile it as it is, with no precision"
            raise InputError(message, describe(op.operation.location))
        if (weights := known_value(op.y, {})) is not None:
            with building_at(op.operation):
                op.y.replace_all_uses_with(constant(weights))
    erase_dead_ops(function)


def chosen_layers(
    function: ir.Operation, precision: Precision, keep: Collection[str]
) -> list[Layer]:
    """A 16-bit float gains nothing from becoming another."""
    least = 4 if precision is Precision.bfloat16 else 2
    return [x for x in layers_in(function, keep) if dtype_of(x.constant).bytes >= least]


def merge_layers(function: ir.Operation, layers: Sequence[Layer]) -> None:
    """Merge sibling products while their weights are plain, but none that is to stay in float."""
    chosen, aliases = {layer.op.y for layer in layers}, []
    for op in find_all(function, ops.MatMul):
        if op.y not in chosen:
            with building_at(op.operation):
                aliases.append(alias := ops.Reshape(op.a, shape_of(op.a)))
            op.operation.operands[0] = alias.y
    apply_rules(function, [merge_siblings])
    for alias in aliases:
        alias.y.replace_all_uses_with(alias.operation.operands[0])
    erase_dead_ops(function)


def round_layers(
    function: ir.Operation,
    layers: Sequence[Layer],
    precision: Precision,
    images: Sequence[Image] = (),
    ranges: Mapping[ir.Value, Range] = {},
) -> None:
    """An image that has no range is left to each convolution, which scales it in the call."""
    rounded = {x.value: _round(x, ranges[x.measured]) for x in images if x.measured in ranges}
    inputs = [rounded.get(x.op.x) if isinstance(x.op, ops.Conv) else None for x in layers]
    for layer, image in zip(layers, inputs, strict=True):
        operation = layer.op.operation
        with building_at(operation) as scope:
            given = None if image is None else scope.borrowed(image)
            y = rounded_layer(scope, layer.refreshed(), precision, given)
        operation.result.replace_all_uses_with(y.ir_value)
    erase_dead_ops(function)


def _round(image: Image, seen: Range) -> ir.Value:
    with building_after(image.value) as scope:
        x = scope.borrowed(image.value)
        rounded = by_range(x, seen)
        alike = rounded.astype(x.dtype).ir_value
    for reader in image.readers:
        for position, operand in enumerate(reader.operands):
            if operand == image.value:
                reader.operands[position] = alike
    return rounded.ir_value
