"""All that the passes need to know about one kind of kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.extensions import Extension
from milliner.dialects.size import Dim
from milliner.lowering.framework.scope import op_of, read
from milliner.lowering.kernels.addressing import typical_size
from milliner.lowering.kernels.kernel import Kernel

Nests = Callable[[Kernel, Any], None]


class Vectors(Enum):
    """Where a kernel's vectors lie. That decides its layouts, and the views that may follow it."""

    ANYWHERE = auto()
    LAST_AXIS = auto()
    CHANNELS = auto()


def unless_broadcast(op: ops.TensorOp, operand: ir.Value) -> bool:
    return typical_size(op.y) <= typical_size(operand)


def never(op: ops.TensorOp, operand: ir.Value) -> bool:
    return False


@dataclass(frozen=True, eq=False)
class Anchor(Extension):
    """An op with loops of its own, into which the elementwise ops and views around it fuse."""

    roots: tuple[Any, ...]  # Classes of ops, or ES functions.
    nests: Nests
    reads_once: Callable[[Any, ir.Value], bool] = unless_broadcast  # Then its producer may fuse.
    needs_strides: bool = False  # A view whose last two axes have none is stored for it.
    vectors: Vectors = Vectors.ANYWHERE
    multiply_adds: Callable[[Any], Dim] = lambda op: 0

    def takes(self, op: ops.TensorOp) -> bool:
        return any(
            read(op.operation, root) if op_of(root) else isinstance(op, root) for root in self.roots
        )


def anchor(*roots: Any, **traits: Any) -> Callable[[Nests], Anchor]:
    """Declare a function that builds the nests of `roots`. The traits are fields of `Anchor`."""
    return lambda nests: Anchor(roots, nests, **traits)
