"""What a strategy is, and the groups of nests that it is offered."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from mlir import ir

from milliner.dialects.extensions import Extension
from milliner.dialects.navigate import producer
from milliner.dialects.nest import ops
from milliner.dialects.program import machine_of
from milliner.lowering.scheduling.model.access_model import NestModel
from milliner.lowering.scheduling.model.tile_candidates import TileAxes, tile_candidates
from milliner.lowering.scheduling.steps import Setting

_Match = TypeVar("_Match")


@dataclass
class Group:
    """A `nest.auto`, read."""

    parts: list[NestModel | Group]
    shared: int

    @staticmethod
    def of(auto: ops.Auto) -> Group:
        def read(space: ir.Value) -> NestModel | Group:
            if nest := producer(space, ops.Nest):
                return NestModel(nest, auto.shared, machine_of(auto.operation))
            inner = producer(space, ops.Auto)
            assert inner
            return Group.of(inner)

        return Group([*map(read, auto.spaces)], auto.shared)

    @property
    def steps(self) -> list[NestModel]:
        """Its nests, or none if it holds other groups."""
        found = [part for part in self.parts if isinstance(part, NestModel)]
        return found if len(found) == len(self.parts) else []

    @cached_property
    def candidates(self) -> list[TileAxes]:
        return list(tile_candidates(self.steps, self.shared))


@dataclass(frozen=True, eq=False)
class Strategy(Extension, Generic[_Match]):
    """Of all the ways in which any strategy `applies` to a group, the cheapest is emitted."""

    name: str
    applies: Callable[[Group], Iterable[_Match]]
    cost: Callable[[_Match], float]  # In cycles, on one thread.
    emit: Callable[[_Match, Setting], None]
