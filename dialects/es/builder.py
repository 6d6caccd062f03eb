"""Building a graph one operator at a time, as if running it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from milliner.dialects.es.coercion import DType
from milliner.dialects.es.draft import Axis, Draft, NextValues, check_name
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.tensor import Constant, Tensor, TensorLike
from milliner.dialects.size import TYPICAL, Dim, Size


class GraphBuilder:
    """Makes the inputs and constants of a graph, and records the operators applied to them."""

    def __init__(self, name: str = "graph") -> None:
        self.name, self.emitter = name, Draft()
        self.emitter.builder = self
        with self.emitter.building():
            check_name(name, "a graph")

    def input(self, name: str, shape: Sequence[Axis], dtype: DType = "float32") -> Tensor:
        """Add an input. The compiled function takes them in the order that they were added.

        An axis that is a name, or a `Size.named`, stays open until the call.
        """
        return self.emitter.input(name, shape, dtype)

    def constant(self, value: Constant, dtype: DType | None = None) -> Tensor:
        """A tensor that holds a copy of `value`. That may be a size, or a shape."""
        return self.emitter.constant(value, dtype)

    def arange(self, size: Dim) -> Tensor:
        """The int64 numbers from 0 up to `size`, which is left out."""
        return self.emitter.arange(size)

    def measure(
        self,
        x: Tensor,
        name: str = "size",
        low: int = 0,
        high: int | None = None,
        typical: int = TYPICAL,
    ) -> Size:
        """The one integer in `x`, as a new open size. The call fails if it is out of bounds."""
        return self.emitter.measure(x, name, low, high, typical)

    def build(
        self,
        outputs: Mapping[str, TensorLike],
        *,
        keep_order: bool = False,
        state: NextValues | None = None,
    ) -> Graph:
        """The graph that computes `outputs`. The builder can go on, and build others.

        Its ops are in an order that follows from the graph, or with `keep_order`, from the calls.
        `state` gives some inputs the values that they have in the next call.
        """
        with self.emitter.building():
            carried = {} if state is None else state
            return Graph(self.name, self.emitter.extract(self.name, outputs, keep_order, carried))

    def named(self, name: str) -> AbstractContextManager[None]:
        """Within this block, errors and the IR give `name` in place of the Python line."""
        return self.emitter.named(name)
