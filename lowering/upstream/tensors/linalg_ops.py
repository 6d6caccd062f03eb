"""`linalg` on tensors becomes elementwise ops, reductions, products, convolutions and pools."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from mlir import ir

from milliner.dialects.es import numerics, ops
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import Array
from milliner.dialects.es.values import dtype_of
from milliner.dialects.navigate import defining_op, producer, users
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import product, typical
from milliner.lowering.framework.scope import es
from milliner.lowering.upstream.tensors import windows
from milliner.lowering.upstream.tensors.conversion import NoMatchError, Source, conversion
from milliner.lowering.upstream.tensors.generic import Generic
from milliner.lowering.upstream.tensors.scalars import compute
from milliner.lowering.upstream.tensors.views import (
    CHANNELS_FIRST,
    Along,
    Indexed,
    is_all,
    reshaped,
    single,
    transposed,
)


class Combiner(NamedTuple):
    reduce: Callable[..., Tensor]
    pool: Callable[..., Tensor] | None
    identity: Callable[[ScalarType], float]


_SUM = Combiner(es.ReduceSum, es.SumPool, lambda dtype: 0)
_PRODUCT = Combiner(es.ReduceProd, None, lambda dtype: 1)
_MAX = Combiner(es.ReduceMax, es.MaxPool, lambda dtype: numerics.extremes(dtype)[0])
_MIN = Combiner(es.ReduceMin, None, lambda dtype: numerics.extremes(dtype)[1])
_ON_NUMBERS = {
    **dict.fromkeys(["arith.addf", "arith.addi"], _SUM),
    **dict.fromkeys(["arith.mulf", "arith.muli"], _PRODUCT),
    **dict.fromkeys(["arith.maximumf", "arith.maxsi", "arith.maxnumf"], _MAX),
    **dict.fromkeys(["arith.minimumf", "arith.minsi", "arith.minnumf"], _MIN),
}
_ON_BOOLS = {"arith.ori": _MAX._replace(pool=None), "arith.andi": _MIN}
_NARROW = ScalarType.int8, ScalarType.uint8


@conversion("linalg.generic")
def generic_to_es(op: Source) -> list[Tensor]:
    """Each result is an elementwise function of the operands, or a reduction of one."""
    generic, results = Generic(op), []
    for number, result in enumerate(op.operation.results):
        output = generic.first_output + number
        if not users(result):  # Such as the position of a maximum.
            results.append(generic.tensors[output])
        elif any(map(generic.is_long, generic.reduced)) or _slides(generic):
            results.append(_reduction(generic, output, generic.yielded[number]))
        else:
            results.append(_elementwise(generic, output, generic.yielded[number]))
    generic.require_no_other_effects()
    return results


@conversion("linalg.softmax")
def softmax_to_es(op: Source) -> Tensor:
    """It is the same op."""
    return es.Softmax(op[0], op.operation.attributes["dimension"].value)


def _slides(generic: Generic) -> bool:
    """A window of one element is still a convolution, and takes part in the choice of layouts."""
    return bool(generic.reduced) and any(len(at.terms) > 1 for x in generic.maps for at in x)


def _elementwise(generic: Generic, output: int, value: ir.Value) -> Tensor:
    order = _keeping_channels_first(generic, generic.output_order(output))
    order = [loop for loop in generic.loops if loop not in order] + order
    return generic.placed(generic.evaluate(value, order), order, output)


def _keeping_channels_first(generic: Generic, order: list[int]) -> list[int]:
    """So that the transposes between two convolutions meet, and cancel."""
    if len(order) != len(CHANNELS_FIRST):
        return order
    image = [order[axis] for axis in CHANNELS_FIRST]
    usual, wanted = ([*filter(generic.is_long, each)] for each in (order, image))
    found = (generic.operand(n).peeled().loops for n in range(len(generic.tensors)))
    return image if usual != wanted and wanted in found else order


def _reduction(generic: Generic, output: int, value: ir.Value) -> Tensor:
    total, update = generic.body.arguments[output], defining_op(value)
    start = generic.tensors[output]
    combiners = _ON_BOOLS if start.dtype is ScalarType.bool else _ON_NUMBERS
    if update is None or update.name not in combiners or total not in list(update.operands):
        raise NoMatchError
    term, combiner = update.operands[update.operands[0] == total], combiners[update.name]
    if any(n is not None and n >= generic.first_output for n in generic.sources(term)):
        raise NoMatchError
    y, order = _combined(generic, output, term, update.name, combiner)
    if not is_all(start, combiner.identity(start.dtype)):
        first = generic.operand(output)
        order = [loop for loop in first.loops if loop not in order] + order  # No term has those.
        y = compute(update, [y, first.aligned(order, generic.extents)])
    return generic.placed(y, order, output)


def _combined(generic: Generic, output: int, term: ir.Value, name: str, how: Combiner) -> Along:
    if how is _SUM and (factors := defining_op(term, "arith.mulf", "arith.muli")):
        a, b = factors.operands
        if found := windows.convolution(generic, a, b, _as_codes):
            return found
        if found := _product(generic, generic.output_order(output), a, b):
            return found
    skips_nan = name.endswith("numf")
    if how.pool and not skips_nan and (found := windows.pool(generic, term, how.pool)):
        return found
    inputs = [generic.operand(n).peeled() for n in range(generic.first_output)]
    largest = max(inputs, key=lambda each: typical(product(each.x.shape)), default=None)
    lying = [*dict.fromkeys(largest.loops)] if largest else []
    moved = iter(lying)
    order = [next(moved) if loop in lying else loop for loop in generic.loops]
    x = generic.evaluate(term, order)
    if skips_nan:
        start = single(generic.tensors[output])
        if start is None or (known := start.known_value()) is None or math.isnan(known):
            raise NoMatchError
        x = es.Where(x == x, x, how.identity(x.dtype))
    x = generic.op.expanded(x, [generic.extents[loop] for loop in order])
    axes = [axis for axis, loop in enumerate(order) if loop in generic.reduced]
    return Along(how.reduce(x, axes, True), order)


def _product(generic: Generic, order: Sequence[int], *factors: ir.Value) -> Along | None:
    """The sums of a product, if its factors differ in their loops and share those of the sum."""
    a, b = (Indexed.along(generic.evaluate(x, generic.loops), generic.loops) for x in factors)
    depth = [loop for loop in a.peeled().loops if loop in generic.reduced]
    summed = {*filter(generic.is_long, generic.reduced)}
    if (
        {*a.loops} == {*b.loops}
        or not summed <= {*a.loops} & {*b.loops}
        or len(depth) != len(summed)
    ):
        return None
    last = next((loop for loop in reversed(order) if generic.is_long(loop)), None)
    if last in a.loops and last not in b.loops and {*b.loops} - {*a.loops}:
        a, b = b, a  # The result's rows then lie as they are wanted.
    batch = [loop for loop in order if loop in a.loops and loop in b.loops]
    rows, columns = (
        [loop for loop in order if loop in x.loops and loop not in batch] for x in (a, b)
    )

    def matrices(x: Indexed, *groups: list[int]) -> Tensor:
        view = x.aligned([loop for group in groups for loop in group], generic.extents)
        shape = [product(generic.extents[loop] for loop in group) for group in groups]
        return _as_codes(reshaped(view, shape))

    stack = [[loop] for loop in batch]
    lines = [rows] if batch or not rows else [[loop] for loop in rows]
    y = matrices(a, *stack, *lines, depth) @ matrices(b, *stack, depth, columns)
    loops = [*batch, *rows, *columns]
    return Along(reshaped(y, [generic.extents[loop] for loop in loops]), loops)


def _as_codes(x: Tensor) -> Tensor:
    """Bytes less a zero point, in the form that the passes on narrow products look for."""
    views, value = list[ops.Transpose | ops.Reshape](), x.ir_value
    while view := producer(value, ops.Transpose) or producer(value, ops.Reshape):
        views, value = [view, *views], view.x
    zero: Array | None = np.array(0)
    if difference := producer(value, ops.Sub):
        value, zero = difference.a, Tensor(x.builder, difference.b).known_value()
    cast = producer(value, ops.Cast)
    if x.dtype is not ScalarType.int32 or not cast or dtype_of(cast.x) not in _NARROW:
        return x
    codes = Tensor(x.builder, cast.x)
    if zero is None or zero.size != 1 or zero.astype(codes.dtype.numpy) != zero:
        return x
    for view in views:
        codes = (
            transposed(codes, view.perm)
            if isinstance(view, ops.Transpose)
            else codes.reshape(view.shape)
        )
    one, zero_point = x.builder.constant(1, x.dtype), x.builder.constant(zero.item(), codes.dtype)
    return es.Dequantize(codes, one, zero_point)
