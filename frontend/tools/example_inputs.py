"""The inputs on which `milliner verify` runs a graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from milliner.dialects.errors import InputError
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.types import Array
from milliner.dialects.size import Dim, Size, Symbol, symbols_in, value_at
from milliner.package.array_layout import in_type
from milliner.package.value_files import read_values

# For open sizes: those that the code is tuned for, odd ones that leave remainders, and 1.
_CHOICES: Sequence[Callable[[Symbol], int]] = (
    lambda symbol: symbol.typical,
    lambda symbol: max(symbol.typical // 3 | 1, 3),
    lambda symbol: 1,
)


def example_inputs(graph: Graph, given: Sequence[str], seed: int) -> list[list[Array]]:
    """One set of inputs, or several if `given` leaves a size open. Any state is among them."""
    choices = [*_CHOICES, *_steps(graph)]
    graph = graph.without_state()
    named = _named(graph, given)
    known = sizes_of(graph, [named.get(each.name) for each in graph.inputs])
    shapes = cast(list[Sequence[Dim]], [each.shape for each in graph.inputs])

    def shapes_by(choose: Callable[[Symbol], int]) -> tuple[tuple[int, ...], ...]:
        def size(symbol: Symbol) -> int:
            return known.get(symbol.name, choose(symbol))

        return tuple(tuple(value_at(x, size) for x in shape) for shape in shapes)

    return [_filled(graph, named, x, seed) for x in dict.fromkeys(map(shapes_by, choices))]


def _steps(graph: Graph) -> list[Callable[[Symbol], int]]:
    """For a state that grows: sizes at which others, such as a mask's, equal its next length."""
    growing = next((each for each in graph.carried if each.axis is not None), None)
    if growing is None or growing.axis is None:
        return []
    plain = graph.without_state()
    shapes: dict[str, Any] = {each.name: each.shape for each in (*plain.inputs, *plain.outputs)}
    following = shapes[growing.output][growing.axis]
    own = symbols_in(following, *shapes[growing.input])

    def step(size: int) -> Callable[[Symbol], int]:
        return lambda symbol: size if symbol in own else value_at(following, lambda _: size)

    return [step(1), step(5)]


def sizes_of(graph: Graph, inputs: Sequence[Array | None]) -> dict[str, int]:
    """The open sizes that these inputs give."""
    return {
        str(size): length
        for each, array in zip(graph.inputs, inputs, strict=True)
        for size, length in zip(each.shape, () if array is None else array.shape, strict=False)
        if isinstance(size, Size)
    }


def _named(graph: Graph, given: Sequence[str]) -> dict[str, Array]:
    values = [pair for text in given for pair in read_values(text)]
    named = {name: array for name, array in values if name}
    names = [each.name for each in graph.inputs]
    free, unnamed = [x for x in names if x not in named], [x for name, x in values if not name]
    if unknown := named.keys() - set(names):
        raise InputError(f"there is no input '{min(unknown)}'; it takes {', '.join(names)}")
    if len(unnamed) > len(free) or len(named) + len(unnamed) < len(values):
        raise InputError("too many inputs were given, or one was given twice")
    return named | dict(zip(free, unnamed, strict=False))


def _filled(
    graph: Graph, named: Mapping[str, Array], shapes: Sequence[Sequence[int]], seed: int
) -> list[Array]:
    """Floats are normal. Integers are 0 or 1, which suits most masks and indices."""
    rng, inputs = np.random.default_rng(seed), []
    for each, shape in zip(graph.inputs, shapes, strict=True):
        dtype = each.dtype.numpy
        random = rng.standard_normal(shape) if each.dtype.is_float else rng.integers(0, 2, shape)
        array = in_type(named.get(each.name, np.asarray(random).astype(dtype)), dtype)
        inputs.append(np.array(array, dtype if array.ndim == 0 else None, order="C"))
    return inputs
