"""Arithmetic on the lengths of axes is followed as formulas, and leaves no kernel."""

import operator
from collections.abc import Callable
from typing import Any

from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.conditions import equality
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.navigate import producer
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size, ceil_divide, maximum, minimum
from milliner.lowering.upstream.tensors.conversion import (
    NoMatchError,
    Source,
    conversion,
    is_open,
    size_in,
)

_WIDE = "index", "i64"  # No size overflows these.
_ON_ANY: dict[str, Callable[..., Dim]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.maxsi": maximum,
    "arith.minsi": minimum,
    "arith.index_cast": lambda size: size,
    "arith.index_castui": lambda size: size,
}
_ON_POSITIVE_DIVISORS: dict[str, Callable[..., Dim]] = {
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": ceil_divide,
    "arith.divsi": lambda a, b: maximum(a, 0) // b - maximum(-a, 0) // b,
    "arith.remsi": lambda a, b: maximum(a, 0) % b - maximum(-a, 0) % b,
}
_ON_NATURALS: dict[str, Callable[..., Dim]] = {
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.ceildivui": ceil_divide,
    "arith.maxui": maximum,
    "arith.minui": minimum,
}
# A condition is a size that is not negative where it holds. These are by `arith.cmpi`'s predicate.
_ORDERS: list[Callable[[Dim, Dim], Dim]] = [
    *(lambda a, b: b - a - 1, lambda a, b: b - a),
    *(lambda a, b: a - b - 1, lambda a, b: a - b),
]
_COMPARISONS = equality, lambda a, b: -1 - equality(a, b), *_ORDERS, *_ORDERS
_FIRST_UNSIGNED = 6
_LOGIC: dict[str, Callable[[Dim, Dim], Dim]] = {
    "arith.andi": minimum,
    "arith.ori": maximum,
    "arith.xori": lambda a, b: maximum(minimum(a, -1 - b), minimum(-1 - a, b)),
}


@conversion("tensor.dim")
def dim_to_size(op: Source) -> Dim:
    """The length of an axis is its formula."""
    axis = op.size(op.operation.operands[1])
    if isinstance(axis, Size) or not 0 <= axis < op[0].ndim:
        raise InputError(f"a tensor of rank {op[0].ndim} has no axis {axis}")
    return op[0].shape[axis]


@conversion(*_ON_ANY, *_ON_POSITIVE_DIVISORS, *_ON_NATURALS)
def arithmetic_to_size(op: Source) -> Dim | None:
    """Arithmetic on sizes is a size."""
    name, sizes = op.operation.name, _sizes(op)
    if str(op.operation.result.type) not in _WIDE or not is_open(*sizes):
        return None
    if name in _ON_ANY:
        return _ON_ANY[name](*sizes)
    least = sizes if name in _ON_NATURALS else []
    if "div" in name or "rem" in name:
        least = [*least, sizes[1] - 1]
    if not all(map(op.knowledge.holds, least)):
        return None
    return (_ON_NATURALS | _ON_POSITIVE_DIVISORS)[name](*sizes)


@conversion("affine.apply", "affine.min", "affine.max")
def map_to_size(op: Source) -> Dim:
    """An affine map of sizes is a size."""
    affine_map, sizes = op.operation.attributes["map"].value, _sizes(op)
    results = [evaluate(each, sizes, affine_map.n_dims) for each in affine_map.results]
    return (minimum if op.operation.name == "affine.min" else maximum)(*results)


@conversion("arith.cmpi", *_LOGIC)
def comparison_to_condition(op: Source) -> Tensor | None:
    """A test of sizes keeps its formula."""
    if op.operation.name in _LOGIC:
        a, b = (condition_in(op[n]) for n in range(2))
        condition = None if a is None or b is None else _LOGIC[op.operation.name](a, b)
    else:
        predicate, sizes = op.operation.attributes["predicate"].value, _sizes(op)
        is_exact = predicate < _FIRST_UNSIGNED or all(map(op.knowledge.holds, sizes))
        condition = _COMPARISONS[predicate](*sizes) if is_exact else None
    if condition is None:
        return None
    if op.knowledge.holds(condition) or op.knowledge.refutes(condition):
        return op.constant(op.knowledge.holds(condition))
    return op.constant(condition) >= 0


@conversion("arith.select")
def choice_to_size(op: Source) -> Dim | None:
    """One of two sizes, by a test of sizes, is a size."""
    if str(op.operation.result.type) not in _WIDE or (condition := condition_in(op[0])) is None:
        return None
    a, b = map(op.size, op.operation.operands[1:])
    if condition in (a - b, a - b - 1):
        return maximum(a, b)
    if condition in (b - a, b - a - 1):
        return minimum(a, b)
    return b + (a - b) * minimum(maximum(condition + 1, 0), 1)


@conversion("cf.assert")
def assertion_to_requirement(op: Source) -> list[Tensor]:
    """The call fails unless the condition holds."""
    if (condition := condition_in(op[0])) is None:
        condition = op.measure(op[0].astype(ScalarType.int64), "holds", 0, 1) - 1
    op.require(condition, op.operation.attributes["msg"].value)
    return []


def condition_in(x: Tensor) -> Dim | None:
    """The size that is not negative where a bool holds, if it depends on no data."""
    if x.dtype is not ScalarType.bool or x.ndim:
        return None
    if test := producer(x.ir_value, ops.LessOrEqual):
        low, high = (size_in(Tensor(x.builder, each)) for each in (test.a, test.b))
        return None if low is None or high is None else high - low
    return None if (known := x.known_value()) is None else int(known) - 1


def evaluate(expression: ir.AffineExpr, operands: list[Any], dims: int) -> Any:
    match expression:
        case ir.AffineConstantExpr():
            return expression.value
        case ir.AffineDimExpr():
            return operands[expression.position]
        case ir.AffineSymbolExpr():
            return operands[dims + expression.position]
    left, right = (evaluate(each, operands, dims) for each in (expression.lhs, expression.rhs))
    match expression:
        case ir.AffineAddExpr():
            return left + right
        case ir.AffineMulExpr():
            return left * right
        case _ if isinstance(right, int) and right <= 0:
            raise InputError(f"an affine map cannot divide by {right}")
        case ir.AffineModExpr():
            return left % right
        case ir.AffineFloorDivExpr():
            return left // right
    return ceil_divide(left, right)


def _sizes(op: Source) -> list[Dim]:
    if any(str(each.type) not in _WIDE for each in op.operation.operands):
        raise NoMatchError
    return [*map(op.size, op.operation.operands)]
