"""NumPy's broadcasting at open sizes. Ops stretch only the int 1, so the rest takes an `Expand`."""

from collections.abc import Mapping
from functools import reduce

from milliner.dialects.es import ops, shapes
from milliner.dialects.es.conditions import Complaint, agreed, demand, equality
from milliner.dialects.es.knowledge import Knowledge, either
from milliner.dialects.es.shapes import Shape
from milliner.dialects.size import Dim, maximum


def common_shape(known: Knowledge, *given: Shape) -> Shape:
    """The shape to which all of `given` broadcast. It demands that they do."""

    def complaint() -> str:
        return f"the shapes {' and '.join(str(list(shape)) for shape in given)} do not broadcast"

    rank = max(map(len, given))
    columns = zip(*(shapes.padded(shape, rank) for shape in given), strict=True)
    return tuple(reduce(lambda a, b: _common(known, complaint, a, b), x) for x in columns)


def _common(known: Knowledge, complaint: Complaint, a: Dim, b: Dim) -> Dim:
    if 1 in (a, b):
        return a * b
    stretching = [size for size, other in ((a, b), (b, a)) if known.may_stretch(size, other)]
    if not stretching:
        return agreed(complaint, a, b)
    ones = sorted((equality(size, 1) for size in stretching), key=repr)
    demand(complaint, maximum(*ones, equality(a, b)))
    if len(stretching) == 1:
        return b if stretching == [a] else a
    common = either(a, b)
    return next((size for size in (a, b) if known.are_equal(size, common)), common)


def stretched(
    known: Knowledge, cls: type[ops.TensorOp], operands: Mapping[str, Shape]
) -> dict[str, Shape]:
    """The shape to which each operand that broadcasts must first be expanded."""
    if issubclass(cls, ops.Elementwise) and operands:
        common = common_shape(known, *operands.values())
        return {name: _toward(known, shape, common) for name, shape in operands.items()}
    if cls is ops.MatMul:
        common = common_shape(known, *(shape[:-2] for shape in operands.values()))
        return {name: _toward(known, x[:-2], common) + x[-2:] for name, x in operands.items()}
    if cls in (ops.LayerNorm, ops.RmsNorm):
        names, target = ("scale", "bias"), operands["x"]
    elif cls is ops.Attention:
        names, target = ("mask", "shown"), operands["q"][:-1] + operands["k"][-2:-1]
    else:
        return {}
    found = {name: _toward(known, operands[name], target) for name in names if name in operands}
    for name, shape in found.items():
        shapes.expand(operands[name], shape)
    return found


def unstretched(known: Knowledge, shape: Shape, target: Shape) -> Shape:
    """`shape`, with the formula of `target` on each open axis that can only be equal to it."""
    return tuple(
        size if isinstance(size, int) or known.may_stretch(size, full) else full
        for size, full in _aligned(shape, target)
    )


def _toward(known: Knowledge, shape: Shape, target: Shape) -> Shape:
    return tuple(
        full if known.may_stretch(size, full) else size for size, full in _aligned(shape, target)
    )


def _aligned(shape: Shape, target: Shape) -> list[tuple[Dim, Dim]]:
    """If `target` has too few axes, the op's own rule says so."""
    spare = len(target) - len(shape)
    return list(zip(shape, target[spare:] if spare >= 0 else shape, strict=True))
