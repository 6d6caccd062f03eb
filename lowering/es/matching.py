"""Questions that several rules ask."""

import math
from collections.abc import Iterator
from typing import TypeVar

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import constant_value, shape_of
from milliner.dialects.kit import Op
from milliner.dialects.navigate import producer

_OpT = TypeVar("_OpT", bound=Op)


def has_one_user(value: ir.Value) -> bool:
    """Whether one op alone uses `value`, however often. Quick even if thousands do."""
    owners = (use.owner.operation for use in value.uses)
    first = next(owners, None)
    return first is not None and all(owner == first for owner in owners)


def private(value: ir.Value, cls: type[_OpT]) -> _OpT | None:
    """The `cls` that makes `value`, if it would be dead without its one user."""
    found = producer(value, cls)
    return found if found and has_one_user(value) else None


def scalar(value: ir.Value) -> float | None:
    """The element of a constant that has just one. Its rank may still widen a broadcast."""
    array = constant_value(value) if math.prod(shape_of(value)) == 1 else None
    return None if array is None else float(array.item())


def either_order(op: ops.Binary) -> Iterator[tuple[ir.Value, ir.Value]]:
    """The operands, and then swapped if that gives the same result."""
    yield op.a, op.b
    if isinstance(op, ops.Add | ops.Mul):
        yield op.b, op.a
