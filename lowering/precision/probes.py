"""Copies of a graph that show what goes on inside it: tensors' ranges, and each layer's loss."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es import ops
from milliner.dialects.es.control_flow import If
from milliner.dialects.es.draft import parameter_for, update_signature
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.values import constant, tensor_type
from milliner.dialects.interface import Interface, Usage
from milliner.dialects.navigate import block_of, blocks, body
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.scope import es
from milliner.lowering.precision.layers import Layer
from milliner.lowering.precision.rounding import (
    Precision,
    Range,
    building_after,
    building_at,
    by_range,
    rounded_layer,
)


def return_peaks(function: ir.Operation, values: Sequence[ir.Value]) -> None:
    """Make it return only the greatest of `-x`, and of `x`, for each of `values`.

    That is over all the steps of a loop, and minus infinity in a branch that is not taken.
    """
    _replace_end(top := body(function), [])
    for peak in [peak for value in values for peak in _peaks(value)]:
        while (block := block_of(peak)) != top:
            carry_out = _out_of_branch if block.owner.name == "scf.if" else _out_of_loop
            peak = carry_out(block.owner.operation, peak)
        _replace_end(top, [*top.operations[-1].operands, peak])
    peaks = top.operations[-1].operands
    interface = Interface.required(function)
    inputs = [each for each in interface.parameters if each.usage is not Usage.output]
    outputs = [parameter_for(f"peak {n}", x, Usage.output) for n, x in enumerate(peaks)]
    Interface((*inputs, *outputs), is_graph=True).attach(function)
    update_signature(function)
    erase_dead_ops(function)


def add_switch(
    function: ir.Operation,
    layers: Sequence[Layer],
    precision: Precision,
    ranges: Mapping[ir.Value, Range],
) -> None:
    """Add a last input: the number of the one layer that is rounded, if any has that number."""
    chosen = body(function).add_argument(tensor_type((), ScalarType.int64), function.location)
    seen = [ranges.get(x.op.x) if isinstance(x.op, ops.Conv) else None for x in layers]
    for number, (layer, span) in enumerate(zip(layers, seen, strict=True)):
        _switch(layer.refreshed(), precision, span, chosen, number)
    interface = Interface.required(function)
    parameters = list(interface.parameters)
    switch = parameter_for("rounded layer", chosen, Usage.input)
    parameters.insert(len(body(function).arguments) - 1, switch)
    replace(interface, parameters=tuple(parameters)).attach(function)
    update_signature(function)
    erase_dead_ops(function)


def _switch(
    layer: Layer, precision: Precision, seen: Range | None, chosen: ir.Value, number: int
) -> None:
    op = layer.op
    with building_at(op.operation) as scope:

        def rounded() -> Tensor:
            image = by_range(scope.borrowed(next(op.inputs())), seen) if seen else None
            return rounded_layer(scope, layer, precision, image)

        (y,) = If(
            scope.borrowed(chosen) == number,
            rounded,
            lambda: scope.tensor(emit.clone(op.operation, {}).result),
        )
    op.y.replace_all_uses_with(y.ir_value)


def _peaks(value: ir.Value) -> list[ir.Value]:
    with building_after(value) as scope:
        x = scope.borrowed(value).astype(ScalarType.float32)
        return [es.ReduceMax(each, range(x.ndim)).ir_value for each in (-x, x)]


def _out_of_branch(branch: ir.Operation, peak: ir.Value) -> ir.Value:
    for block in blocks(branch):
        with building_at(end := block.operations[-1].operation):
            own = peak if block == block_of(peak) else _unseen()
        _replace_end(block, [*end.operands, own])
    return _with_result(branch, [], peak.type)


def _out_of_loop(loop: ir.Operation, peak: ir.Value) -> ir.Value:
    for block in blocks(loop):
        so_far = block.add_argument(peak.type, loop.location)
        with building_at(end := block.operations[-1].operation):
            own = ops.Max(so_far, peak).y if block == block_of(peak) else so_far
        _replace_end(block, [*end.operands, own])
    with building_at(loop):
        return _with_result(loop, [_unseen()], peak.type)


def _unseen() -> ir.Value:
    return constant(np.array(-math.inf, np.float32))


def _replace_end(block: ir.Block, operands: Sequence[ir.Value]) -> None:
    with building_at(end := block.operations[-1].operation):
        emit.operation(end.name, operands)
    end.erase()


def _with_result(old: ir.Operation, operands: Sequence[ir.Value], type_: ir.Type) -> ir.Value:
    """Build it again with more `operands` and one more result, since no op can grow."""
    with building_at(old):
        types = [*old.results.types, type_]
        new = emit.operation(old.name, [*old.operands, *operands], types, len(old.regions))
    for block, region in zip(list(blocks(old)), new.regions, strict=True):
        block.append_to(region)
    for before, after in zip(old.results, new.results, strict=False):
        before.replace_all_uses_with(after)
    old.erase()
    return new.results[-1]
