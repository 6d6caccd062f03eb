"""Has each activation quantised straight to the type that the machine's instruction takes."""

import numpy as np
from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.narrow_weights import NarrowWeights
from milliner.dialects.es.numerics import is_float
from milliner.dialects.es.quantizing import SAFE_PAIR
from milliner.dialects.es.values import constant, constant_value, dtype_of, rank_of
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import find_all, users
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.graphs import open_graphs
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.kernels.convolution import is_depthwise
from milliner.lowering.loops.dot_instructions import Integers
from milliner.lowering.narrow.codes import activation_type, integers_in, shift_between

_ANY_WEIGHTS, _LEAST_WEIGHTS = Integers.between(-128, 127), Integers.between(-1, 1)


@module_pass("es-choose-codes")
def choose_codes(module: ir.Operation) -> None:
    """Quantise activations to the integer type that the machine multiplies soonest."""
    for function in open_graphs(module):
        found = [op for op in find_all(function, ops.Quantize) if _may_change(op)]
        if found and (dtype := _best_type(function, machine_of(function))):
            for op in found:
                _change(ops.Quantize.match(op.operation) or op, dtype)
            erase_dead_ops(function)


def _may_change(op: ops.Quantize) -> bool:
    """Whether it is only dequantised. Codes with a scale for each block stay as they are."""
    readers = [*map(ops.Dequantize.match, users(op.y))]
    return dtype_of(op.y).bytes == 1 and all(
        each
        and each.x == op.y
        and dtype_of(each.zero_point or op.y) is dtype_of(op.y)
        and (not rank_of(each.scale) or any(map(_is_product, users(each.y))))
        for each in readers
    )


def _is_product(operation: ir.Operation) -> bool:
    return operation.name in (ops.MatMul.NAME, ops.Conv.NAME)


def _best_type(function: ir.Operation, machine: Machine) -> ScalarType | None:
    """One for the whole graph, so that codes pass from kernel to kernel as they are."""
    rights = [(op.b, -2) for op in find_all(function, ops.MatMul)]
    rights += [(op.w, 1) for op in find_all(function, ops.Conv) if not is_depthwise(op)]
    usual = activation_type(machine, _ANY_WEIGHTS)
    if usual is activation_type(machine, _LEAST_WEIGHTS):
        return usual
    for value, summed in rights:
        weights = NarrowWeights.of(value)
        if weights and weights.codes.ndim > 1 and not is_float(weights.codes):
            centred = np.subtract(
                weights.codes, weights.zero_point, dtype=np.int32, casting="unsafe"
            )
            if integers_in(centred, summed).pair > SAFE_PAIR:
                return usual
    return activation_type(machine, _LEAST_WEIGHTS)


def _change(op: ops.Quantize, dtype: ScalarType) -> None:
    shift = shift_between(old := dtype_of(op.y), dtype)
    if old is dtype:
        return

    def moved(zero: ir.Value | None) -> ir.Value:
        offset = np.array(shift).astype(dtype.numpy)
        if zero is None:
            return constant(offset)
        if (array := constant_value(zero)) is not None:
            return constant(np.asarray(array.astype(dtype.numpy) + offset))
        return ops.Add(ops.Cast(zero, dtype).y, constant(offset)).y

    readers = [*filter(None, map(ops.Dequantize.match, users(op.y)))]
    with ir.InsertionPoint(op.operation), op.operation.location:
        limits = [limit + shift for limit in op.limits]
        codes = ops.Quantize(op.x, op.scale, moved(op.zero_point), limits).y
    for each in readers:
        with ir.InsertionPoint(each.operation), each.operation.location:
            each.y.replace_all_uses_with(
                ops.Dequantize(codes, each.scale, moved(each.zero_point)).y
            )
