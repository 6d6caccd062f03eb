"""An unrolled loop slices one tensor again and again. Its steps can still share one kernel.

The kernel reads the slice from the start of its argument, and each call shifts that argument.
"""

from collections.abc import Hashable

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import encode
from milliner.dialects.es import ops
from milliner.dialects.es.values import shape_of
from milliner.dialects.navigate import defined_within, defining_op, find_all, users
from milliner.dialects.nest import ops as nest
from milliner.dialects.size import symbols_in
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.kernels.addressing import any_point, through_views
from milliner.lowering.kernels.bufferize import as_tensor

_SLIDING = "milliner.sliding"
_REARRANGING = ops.Reshape.NAME, ops.Transpose.NAME
_MANY = 8


def mark_sliding_slices(module: ir.Operation) -> None:
    """Find the slices of stored tensors that differ from many others only in their starts."""
    alike: dict[Hashable, list[ops.Slice]] = {}
    for op in find_all(module, ops.Slice):
        source, group, sizes = op.x, op.operation.parent, [*shape_of(op.x), *op.starts, *op.sizes]
        while (view := defining_op(source, *_REARRANGING)) and len(users(source)) == 1:
            source = view.operands[0]
            sizes += shape_of(source)
        is_stored = group.name == GROUP and not defined_within(source, group)
        if is_stored and not symbols_in(*sizes) and 0 not in op.sizes:
            steps = _position(op, source).terms
            if all(isinstance(axis, int) and step > 0 for axis, step in steps.items()):
                alike.setdefault((source, op.sizes, *steps.items()), []).append(op)
    for slices in alike.values():
        groups, starts = {op.operation.parent for op in slices}, {op.starts for op in slices}
        for op in slices if min(len(groups), len(starts)) >= _MANY else ():
            op.operation.attributes[_SLIDING] = ir.UnitAttr.get()


def input_for(user: ir.Operation, cast: ir.Operation) -> ir.Value:
    """A copy of `cast`, which makes a tensor of a buffer, for one use."""
    while user.name in _REARRANGING and len(following := users(user.result)) == 1:
        user = following[0]
    if _SLIDING not in user.attributes or (op := ops.Slice.match(user)) is None:
        return emit.clone(cast, {}).result
    (buffer,), position = cast.operands, _position(op, cast.result)
    first, last = position.constant, position.evaluate(lambda axis: op.sizes[axis] - 1)
    user.attributes["starts"] = encode([0] * len(op.starts))
    window = ir.MemRefType.get([last + 1 - first], buffer.type.element_type)
    return as_tensor(nest.Window(buffer, first, window).part, cast.result.type)


def _position(op: ops.Slice, source: ir.Value) -> Index:
    """Where in `source` an element of the slice lies. Its variables are the numbers of axes."""
    return through_views(op.y, any_point(op.sizes)[0], source)[1]
