"""Stores constant weights in the order in which their kernel reads them.

Each becomes a view of its packed copy. Kernels read through views, so they need no telling.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.narrow_weights import NarrowWeights
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import constant_value, dtype_of, rank_of, shape_of
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import producer, users
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.kernels.convolution import is_depthwise, summation_order
from milliner.lowering.kernels.scalar_ops import working_type
from milliner.lowering.layout.panels import Panels, inverse
from milliner.lowering.loops.dot_instructions import Factor, Integers, factor_of, stored_terms
from milliner.lowering.scheduling.model.register_tiles import panel_width


@rule(ops.MatMul)
def pack_matrix(op: ops.MatMul) -> Replacement:
    """The columns of `b` go in panels."""
    if rank_of(op.b) < 2 or not shapes.is_fixed(shape := shape_of(op.b)):
        return None
    panels, is_plain = _panels_for(op), constant_value(op.b) is not None
    if shape[-1] <= panels.width and panels.terms == 1 and is_plain:
        return None
    if (weights := _packed(op.b, panels)) is None:
        return None
    # The steps of an unrolled loop share their weights, which need to be packed only once.
    for twin in filter(None, map(ops.MatMul.match, users(op.b) if is_plain else ())):
        if twin.operation != op.operation and twin.b == op.b and _panels_for(twin) == panels:
            with ir.InsertionPoint(twin.operation):
                twin.operation.operands[1] = _built_again(weights)
    return ops.MatMul(op.a, weights).y


def _panels_for(op: ops.MatMul) -> Panels:
    terms = _terms_at_once(op.a, op.b, machine_of(op.operation))
    return Panels(_width(op), terms if shape_of(op.b)[-2] >= terms else 1)


def _built_again(view: ir.Value) -> ir.Value:
    source = view.owner.operation
    return emit.clone(source, {each: _built_again(each) for each in source.operands}).result


@rule(ops.BlockMatMul)
def pack_blocks(op: ops.BlockMatMul) -> Replacement:
    """Its codes go in narrow panels, and so do their scales and zero points."""
    machine = machine_of(op.operation)
    width = panel_width(machine, ScalarType.float32, is_scaled=True)
    panels = Panels(width, _terms_at_once(op.a, op.b, machine))
    parts = {"b_scales": op.b_scales, "b_zeros": op.b_zeros}
    arrays = {name: array for name, x in parts.items() if (array := constant_value(x)) is not None}
    if (codes := _packed(op.b, panels)) is None:
        return None
    return replace(op, b=codes, **{name: panels.of_blocks(x) for name, x in arrays.items()}).y


@rule(ops.Conv)
def pack_filters(op: ops.Conv) -> Replacement:
    """The filters of each group go in panels, and within one in the order of their sum."""
    shape, machine = shapes.fixed(shape_of(op.w)), machine_of(op.operation)
    groups = 1 if is_depthwise(op) else op.group
    blocks, *window, block = shapes.fixed(summation_order(op, machine))
    split = (groups, shape[0] // groups, blocks, block, *window)
    order = (0, 2, *range(4, len(split)), 3, 1)

    def as_matrices(filters: Array) -> Array:
        return filters.reshape(split).transpose(order).reshape(groups, math.prod(shape[1:]), -1)

    def as_filters(matrices: ir.Value) -> ir.Value:
        apart = ops.Reshape(matrices, [split[axis] for axis in order]).y
        return ops.Reshape(ops.Transpose(apart, inverse(order)).y, shape).y

    terms = _terms_at_once(op.x, op.w, machine)
    panels = Panels(_width(op), terms if block % terms == 0 else 1)
    weights = _packed(op.w, panels, as_matrices, as_filters)
    return None if weights is None else replace(op, w=weights).y


@rule(ops.WinogradConv)
def pack_transformed_filters(op: ops.WinogradConv) -> Replacement:
    """A panel holds the filters of all the positions of a tile, one position after another."""
    shape = shape_of(op.u)
    weights = _packed(
        op.u,
        Panels(_width(op)),
        lambda array: array.reshape(-1, array.shape[-1]),
        lambda matrix: ops.Reshape(matrix, shape).y,
    )
    return None if weights is None else replace(op, u=weights).y


def _packed(
    weights: ir.Value,
    panels: Panels,
    arrange: Callable[[Array], Array] = lambda array: array,
    restore: Callable[[ir.Value], ir.Value] = lambda value: value,
) -> ir.Value | None:
    """`arrange` makes matrices of the weights, and `restore` undoes that."""
    widening = producer(weights, ops.Widen)
    array = constant_value(widening.x if widening else weights)
    if array is not None and array.size:
        if widening:
            return replace(widening, x=restore(panels.of_codes(arrange(array)))).y
        return restore(panels.of(arrange(array)))
    narrow = NarrowWeights.of(weights)
    matrices = narrow and panels.of_narrow(narrow.arranged(arrange))
    return restore(matrices) if matrices else None


def _terms_at_once(left: ir.Value, right: ir.Value, machine: Machine) -> int:
    """How many terms of their product one instruction adds."""

    def factor(value: ir.Value) -> Factor:
        if (widening := producer(value, ops.Widen)) is None:
            return factor_of(dtype_of(value))
        return Integers(*widening.bounds) if widening.bounds else factor_of(dtype_of(widening.x))

    factors, dtype = (factor(left), factor(right)), working_type(dtype_of(left))
    is_alike = all(isinstance(each, ScalarType) == dtype.is_float for each in factors)
    return stored_terms(machine, *factors) if is_alike and dtype.bytes == 4 else 1


def _width(op: ops.TensorOp) -> int:
    return panel_width(machine_of(op.operation), working_type(dtype_of(op.y)))


rule_pass(
    "es-pack-weights",
    "Lay constant matrices and filters out in the panels that their kernels read.",
    *(pack_matrix, pack_blocks, pack_filters, pack_transformed_filters),
    once=True,
)
