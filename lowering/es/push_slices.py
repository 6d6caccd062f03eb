"""A slice moves up through the ops before it, which then compute only what it takes."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from mlir import ir

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.inference import arguments_of
from milliner.dialects.es.slicing import Span, window_of
from milliner.dialects.es.values import is_narrow_constant, rank_of, retyped, shape_of, tensor_op
from milliner.dialects.navigate import producer, users
from milliner.dialects.size import Dim, product, typical
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import erase, rule
from milliner.lowering.framework.scope import is_private

# For each operand: which of its axes is each axis of the result that can be cut, or None if it has
# no such axis.
_Follows: TypeAlias = Mapping[str, Mapping[int, int | None]]


@rule(ops.Slice)
def slice_operands(op: ops.Slice) -> ir.Value | None:
    """If all that is used of a result is a small slice, slice the operands instead."""
    source = tensor_op(op.x)
    if source is None or not (follows := _follows(source)) or not (twins := _sole_slices(op)):
        return None
    cuts = {n: span for n, span in _cuts(op).items() if all(n in x for x in follows.values())}
    if not _halves(cuts, shape_of(op.x)):
        return None

    def cut(name: str, operand: ir.Value) -> ir.Value:
        own = {follows[name][axis]: span for axis, span in cuts.items()}
        return _sliced(operand, {n: x for n, x in own.items() if n is not None})

    with ir.InsertionPoint(twins[0]), source.operation.location:
        shape = [cuts[n].size if n in cuts else size for n, size in enumerate(shape_of(op.x))]
        rest = {axis: span for axis, span in _cuts(op).items() if axis not in cuts}
        y = retyped(_sliced(_rebuilt(source, cut, shape), rest), shape_of(op.y))
    for twin in twins:
        if twin != op.operation:
            twin.result.replace_all_uses_with(y)
            erase(twin)
    return y


@rule(ops.Slice)
def regroup_rows_first(op: ops.Slice) -> ir.Value | None:
    """Rows that were flattened for a product get their axes back before it, to be sliced."""
    reshape = producer(op.x, ops.Reshape)
    if not reshape or not is_private(op.x) or not is_private(reshape.x):
        return None
    source, old, new = tensor_op(reshape.x), shape_of(reshape.x), shape_of(op.x)
    cuts = {n: x for n, x in _cuts(op).items() if n not in _kept_axes(old, new)}
    if source is None or len(old) != 2 or old[-1:] != new[-1:] or not _halves(cuts, new):
        return None
    follows = _follows(source)
    if isinstance(source, ops.View) or {x.get(0, -1) for x in follows.values()} - {None} != {0}:
        return None
    if any(rank_of(getattr(source, name)) != 2 for name, x in follows.items() if x[0] == 0):
        return None
    if isinstance(source, ops.Attention) or getattr(source, "axis", -1) not in (1, -1):
        return None

    def regrouped(name: str, operand: ir.Value) -> ir.Value:
        if follows[name][0] is None:
            return operand
        shape = (*new[:-1], shape_of(operand)[-1])
        inner = producer(operand, ops.Reshape)
        operand = inner.x if inner else operand
        return operand if shape_of(operand) == shape else ops.Reshape(operand, shape).y

    with source.operation.location:
        whole = _rebuilt(source, regrouped, new, axis=-1)
    return retyped(_sliced(whole, _cuts(op)), shape_of(op.y))


def _sole_slices(op: ops.Slice) -> list[ir.Operation]:
    """The users of what `op` slices, in order, if all take the same and are beside its maker."""
    found = [*map(ops.Slice.match, dict.fromkeys(users(op.x)))]
    twins = [x.operation for x in found if x and x.spans() == op.spans()]
    if len(twins) < len(found) or any(x.block != op.x.owner.operation.block for x in twins):
        return []
    return sorted(twins, key=lambda x: sum(y.is_before_in_block(x) for y in twins))


def _cuts(op: ops.Slice) -> dict[int, Span]:
    pairs = enumerate(zip(op.spans(), shape_of(op.x), strict=True))
    return {axis: span for axis, (span, size) in pairs if span != Span(0, size)}


def _halves(cuts: Mapping[int, Span], shape: shapes.Shape) -> bool:
    """A slice is free where it is, so it moves only to save much."""
    taken, whole = product(x.size for x in cuts.values()), product(shape[n] for n in cuts)
    return 0 < 2 * typical(taken) <= typical(whole)


def _follows(op: ops.TensorOp) -> _Follows:
    if isinstance(op, ops.Custom) or is_narrow_constant(op.y):
        return {}
    rank = rank_of(op.y)

    def aligned(name: str, axes: Sequence[int]) -> dict[int, int | None]:
        """As in broadcasting."""
        own = shapes.padded(shape_of(getattr(op, name)), rank)
        missing = rank - rank_of(getattr(op, name))
        return {n: None if own[n] == 1 else n - missing for n in axes}

    names = [name for name, x in arguments_of(op).items() if isinstance(x, ir.Value)]
    batch, rows, columns = range(rank - 2), rank - 2, rank - 1
    match op:
        case ops.Elementwise():
            return {name: aligned(name, range(rank)) for name in names}
        case ops.LayerNorm() | ops.RmsNorm():
            return {name: aligned(name, range(shapes.axis(op.axis, rank))) for name in names}
        case ops.Softmax():
            return {"x": aligned("x", [n for n in range(rank) if n != shapes.axis(op.axis, rank)])}
        case ops.MatMul() if min(rank_of(op.a), rank_of(op.b)) >= 2:
            return {
                "a": aligned("a", [*batch, rows]) | {columns: None},
                "b": aligned("b", batch) | {rows: None} | _columns(op, columns),
            }
        case ops.Attention():
            if op.causal:  # A row's place says which keys it sees.
                return {name: aligned(name, batch) for name in names}
            keys = {name: aligned(name, batch) | {rows: None} for name in ("k", "v")}
            return {name: aligned(name, [*batch, rows]) for name in names} | keys
        case ops.Transpose():
            return {"x": dict(enumerate(op.perm))}
        case ops.Reshape():
            return {"x": _kept_axes(shape_of(op.x), shape_of(op.y))}
    return {}


def _columns(op: ops.MatMul, axis: int) -> dict[int, int]:
    """Narrow weights stay whole, in the form that their kernels know."""
    return {} if is_narrow_constant(op.b) else {axis: rank_of(op.b) - 1}


def _kept_axes(old: shapes.Shape, new: shapes.Shape) -> dict[int, int]:
    """The axes that a reshape neither splits nor merges: each new one, and the old."""
    places = {(product(old[:n]), size): n for n, size in enumerate(old)}
    found = {n: places.get((product(new[:n]), size)) for n, size in enumerate(new) if size != 1}
    return {new_axis: axis for new_axis, axis in found.items() if axis is not None}


def _sliced(x: ir.Value, cuts: Mapping[int, Span]) -> ir.Value:
    spans = [cuts.get(axis, Span(0, size)) for axis, size in enumerate(shape_of(x))]
    return ops.Slice(x, *window_of(spans)).y if cuts else x


def _rebuilt(
    op: ops.TensorOp,
    change: Callable[[str, ir.Value], ir.Value],
    shape: Sequence[Dim],
    **attributes: int,
) -> ir.Value:
    """`op` on changed operands, whose result has `shape`."""
    others = {"shape": shape, **attributes}
    arguments = {
        name: change(name, x) if isinstance(x, ir.Value) else others.get(name, x)
        for name, x in arguments_of(op).items()
    }
    return type(op)(**arguments).y


rule_pass(
    "es-push-slices",
    "Move slices up through products, norms and elementwise ops, to compute only what they take.",
    slice_operands,
    regroup_rows_first,
)
