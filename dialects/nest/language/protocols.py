"""What a schedule needs of its nest, and a plan of its schedule, without a circular import."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from milliner.dialects.nest.language.deferred import Call, Handles
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.logic import LogicFunction


@runtime_checkable
class NestLike(Protocol):
    extents: list[Any]
    indices: list[LoopIndex]
    variable: str

    def get_logic(self) -> list[LogicFunction]: ...
    def build(self, with_logic: bool) -> Handles: ...


class ScheduleLike(Protocol):
    nests: list[NestLike]
    fused_depth: int
    first_indices: list[LoopIndex]
    order_is_known: bool

    @property
    def parts(self) -> Sequence["ScheduleLike"]: ...
    @property
    def producers(self) -> Sequence[tuple["ScheduleLike", Call]]: ...
    def every_nest(self) -> list[NestLike]: ...
    def orders(self) -> list[list[LoopIndex]]: ...
    def get_indices(self) -> list[LoopIndex]: ...
    def names(self) -> dict[Any, str]: ...
    def calls(self) -> list[Call]: ...
    def build(self, with_logic: bool) -> Handles: ...
