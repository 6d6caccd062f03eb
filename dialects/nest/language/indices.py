"""The scalars of type `index` that users declare: run-time sizes and loop indices."""

from typing import Any

from milliner.dialects.nest.language.enums import Role
from milliner.dialects.nest.language.scalar import Scalar
from milliner.dialects.nest.language.sites import assignment_targets, one_for_each_target
from milliner.dialects.nest.language.trace import active_trace
from milliner.dialects.scalar_type import ScalarType


class Dimension(Scalar):
    """A size that is known only at run time."""

    def __init__(self, name: str | Role = "", role: Role = Role.INPUT, value: Any = None) -> None:
        if isinstance(name, Role):
            role, name = name, ""
        if not isinstance(name, str):
            name, value = "", name
        super().__init__(ScalarType.index, role, name, value=value)


class LoopIndex(Scalar):
    """Names a loop. In the logic of its nest, it is that loop's counter."""

    def __init__(self, name: str = "") -> None:
        super().__init__(ScalarType.index, name=name)

    @property
    def is_live(self) -> bool:
        return (trace := active_trace()) is not None and self in trace.bindings

    def _why_unbound(self, name: str) -> str:
        return f"the index {name} does not come from get_indices() of the nest with this logic"


def create_dimensions(role: Role = Role.INPUT) -> Any:
    """One dimension for each variable that the result is assigned to, named after it."""
    return one_for_each_target(lambda name: Dimension(name, role), "M, N = create_dimensions()")


def named_by_caller(indices: list[LoopIndex]) -> list[LoopIndex]:
    """Name indices after the variables that the calling method's result is assigned to."""
    if (targets := assignment_targets(depth=3)) and len(targets.names) == len(indices):
        for index, name in zip(indices, targets.names, strict=True):
            index.name = index.name if name in ("", "_") else name
    return list(indices)
