"""Comparing an op's operands and attributes with the literals in a pattern."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
from mlir import ir

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.coercion import as_dtype
from milliner.dialects.es.inference import arguments_of
from milliner.dialects.es.types import is_unshaped
from milliner.dialects.es.values import constant_value, rank_of, shape_of
from milliner.dialects.kit import Op
from milliner.dialects.navigate import producer
from milliner.dialects.scalar_type import ScalarType


def equals(key: str, literal: Any, found: Any, user: Any) -> bool:
    """Whether an operand or attribute is what a pattern spells out."""
    if literal is None or found is None:
        return literal is found
    if isinstance(found, np.ndarray):
        return False
    if isinstance(found, ir.Value):
        if (element := number_in(found, user)) is None:
            return False
        if element.dtype.kind in "biu":
            return bool(element.item() == literal)
        with np.errstate(over="ignore"):
            return bool(element.tobytes() == np.asarray(literal, element.dtype).tobytes())
    if isinstance(found, tuple):
        literal = tuple(literal) if isinstance(literal, Sequence) else (literal,)
        if key != "axes" and _is_spelled_out(user):
            literal = _spelled_out(key, literal, user)
    if key in ("axis", "axes") and _is_spelled_out(user):
        rank = rank_of(next(user.inputs()))
        literal = np.where(np.less(literal, 0), np.add(literal, rank), literal).tolist()
        return bool((sorted(literal) if key == "axes" else literal) == np.array(found).tolist())
    if isinstance(found, ScalarType):
        return as_dtype(literal) is found
    if isinstance(found, float):  # ONNX keeps its attributes in float32.
        return literal == found or float(np.float32(literal)) == found
    return bool(literal == found)


def _is_spelled_out(op: Op) -> bool:
    """Whether it is a built-in op whose shapes are known."""
    is_built_in = isinstance(op, ops.TensorOp) and not isinstance(op, ops.Custom)
    return is_built_in and not is_unshaped(op.operation.result.type)


def _spelled_out(key: str, literal: tuple[Any, ...], op: ops.TensorOp) -> Any:
    """What shorthand, such as a size of -1 or no strides, would mean for `op`."""
    twin = copy(op)
    setattr(twin, key, literal)
    with suppress(InputError):
        twin.normalise()
    return tuple(getattr(twin, key))


def normalised(op: Op) -> dict[str, Any]:
    """The arguments of `op`, with axes counted from the front and in order."""
    given = arguments_of(op)
    if _is_spelled_out(op):
        for key, normalise in (("axis", shapes.axis), ("axes", shapes.axes)):
            if key in given:
                given[key] = normalise(given[key], rank_of(next(op.inputs())))
    return given


def number_in(found: Any, user: ops.TensorOp | None) -> Any:
    """The element of a constant that `user` would read just the same if it were a scalar."""
    array = constant_value(found) if isinstance(found, ir.Value) else None
    if isinstance(found, ir.Value) and (literal := producer(found, ops.Literal)):
        array = literal.value.array()
    if array is None or not array.size:
        return None
    if array.ndim and isinstance(user, ops.Elementwise) and _is_spelled_out(user):
        others = [shape_of(each) for each in user.inputs() if each != found]
        if not others or shapes.broadcast(*others) != shape_of(user.y):
            return None
    elif array.ndim:  # Elsewhere its shape has a meaning of its own.
        return None
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    return array.flat[0] if bits[0] == bits[-1] and (bits == bits[0]).all() else None
