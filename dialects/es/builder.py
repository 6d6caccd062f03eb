"""Building a graph one operator at a time, as if running it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from numpy.typing import ArrayLike

from milliner.dialects.es.coercion import DType
from milliner.dialects.es.draft import Draft, check_name
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.tensor import Tensor, TensorLike


class GraphBuilder:
    """Makes the inputs and constants of a graph, and records the operators applied to them."""

    def __init__(self, name: str = "graph") -> None:
        self.name, self.emitter = name, Draft()
        self.emitter.builder = self
        with self.emitter.building():
            check_name(name, "a graph")

    def input(self, name: str, shape: Sequence[int], dtype: DType = "float32") -> Tensor:
        """Add an input. The compiled function takes them in the order that they were added."""
        return self.emitter.input(name, shape, dtype)

    def constant(self, value: ArrayLike, dtype: DType | None = None) -> Tensor:
        """A tensor that holds a copy of `value`."""
        return self.emitter.constant(value, dtype)

    def build(self, outputs: Mapping[str, TensorLike], *, keep_order: bool = False) -> Graph:
        """The graph that computes `outputs`. The builder can go on, and build others.

        Its ops are in an order that follows from the graph, or with `keep_order`, from the calls.
        """
        with self.emitter.building():
            return Graph(self.name, self.emitter.extract(self.name, outputs, keep_order))

    def named(self, name: str) -> AbstractContextManager[None]:
        """Within this block, errors and the IR give `name` in place of the Python line."""
        return self.emitter.named(name)
