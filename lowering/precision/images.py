"""Which tensors between convolutions become bytes, once samples have given their ranges."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import constant_value, tensor_op
from milliner.dialects.kit import PACK, view
from milliner.dialects.navigate import descendants, users
from milliner.lowering.precision.layers import Layer, is_kept


@dataclass(frozen=True, eq=False)
class Image:
    """A tensor that is rounded once, for all of its `readers`."""

    value: ir.Value
    measured: ir.Value  # The tensor whose range gives its scale: itself, or what a pool reads.
    readers: list[ir.Operation]


def images_in(
    function: ir.Operation, layers: Sequence[Layer], keep: Collection[str]
) -> list[Image]:
    """The inputs of convolutions, those of the pools before them, and the sums that wait."""
    convolutions = [layer.op for layer in layers if isinstance(layer.op, ops.Conv)]
    convolved = _convolved(function, convolutions)
    measured: dict[ir.Value, ir.Value] = {}
    for op in convolutions:
        chain = [op.x]
        while (pooled := _pooled(chain[-1], keep)) is not None and pooled in convolved:
            chain.append(pooled)
        measured |= dict.fromkeys(chain, chain[-1])
    measured |= {x: x for x in _waiting_sums(function, convolved, measured, keep)}
    lowered = {op.operation for op in convolutions}

    def reads_bytes(user: ir.Operation, value: ir.Value) -> bool:
        """A convolution's result is best stored once. Any other tensor is there in float anyway."""
        if user in lowered:
            return True
        is_op = user.name == PACK or user.name.startswith("es.")
        return value in convolved and is_op and not is_kept(user, keep)

    return [
        Image(x, source, [user for user in _owners(x) if reads_bytes(user, x)])
        for x, source in measured.items()
    ]


def is_never_negative(value: ir.Value) -> bool:
    """As far as the ops that make it show."""
    while True:
        match op := tensor_op(value):
            case ops.Pad() if op.value < 0 and not _is_only_pooled(op.y):
                return False
            case ops.View() | ops.Pool() | ops.Pad():
                value = op.x
            case ops.Min() if _is_at_least_zero(op.b):
                value = op.a
            case ops.Max():
                return any(map(_is_at_least_zero, op.inputs()))
            case _:
                return isinstance(op, ops.Relu | ops.Sigmoid | ops.Abs | ops.Exp)


def _is_at_least_zero(value: ir.Value) -> bool:
    return (array := constant_value(value)) is not None and bool((array >= 0).all())


def _is_only_pooled(value: ir.Value) -> bool:
    return all(user.name == ops.MaxPool.NAME for user in users(value))


def _owners(value: ir.Value) -> list[ir.Operation]:
    return list(dict.fromkeys(use.owner.operation for use in value.uses))


def _convolved(function: ir.Operation, convolutions: list[ops.Conv]) -> dict[ir.Value, int]:
    """The results of the convolutions and of what follows them, each with the latest's number."""
    found = {op.y: number for number, op in enumerate(convolutions)}
    for op in map(view, descendants(function)):
        if not isinstance(op, ops.Elementwise | ops.Pool | ops.Pad):
            continue
        if numbers := [found[x] for x in op.inputs() if x in found]:
            found[op.y] = max(numbers)
    return found


def _pooled(value: ir.Value, keep: Collection[str]) -> ir.Value | None:
    """The tensor among whose elements a pool chooses those of `value`."""
    if not isinstance(pool := tensor_op(value), ops.MaxPool) or is_kept(pool.operation, keep):
        return None
    pad = tensor_op(pool.x)
    return pad.x if isinstance(pad, ops.Pad) and pad.value == float("-inf") else pool.x


def _waiting_sums(
    function: ir.Operation,
    convolved: dict[ir.Value, int],
    rounded: Collection[ir.Value],
    keep: Collection[str],
) -> list[ir.Value]:
    """Where two convolutions are added on the way to bytes, the first is stored until then."""
    found = []
    for add in filter(None, map(ops.Add.match, descendants(function, ops.Add.NAME))):
        terms = add.a, add.b
        if is_kept(add.operation, keep) or add.a.type != add.b.type:
            continue
        if not all(x in convolved and x not in rounded and len(users(x)) == 1 for x in terms):
            continue
        total = add.y
        while total not in rounded and len(after := users(total)) == 1:
            if not isinstance(op := view(after[0]), ops.Elementwise):
                break
            total = op.y
        if total in rounded and convolved[add.a] != convolved[add.b]:
            found.append(min(terms, key=convolved.__getitem__))
    return found
