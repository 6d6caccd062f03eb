"""Branches and loops."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.es.conditions import agreed
from milliner.dialects.es.control_flow import ShapeChangeError
from milliner.dialects.size import (
    Dim,
    product,
)
from milliner.es import Tensor
from milliner.importing.common import shaped, with_rank
from milliner.onnx import structures
from milliner.onnx.node import Node, converts, sources_of
from milliner.onnx.operators.loops import Step, any_loop, counted_loop, unrolled_loop
from milliner.onnx.refusals import unknown


@converts("If")
def if_(node: Node) -> list[Tensor]:
    def branch(name: str) -> Callable[[], list[Tensor]]:
        return lambda: node.subgraph(name)

    then, otherwise = branch("then_branch"), branch("else_branch")
    node.ignore("then_branch", "else_branch")
    if not shapes.is_fixed(node[0].shape):
        node[0] = node[0].reshape(())
    holds = node.sizes.integers(node[0]) if product(node[0].shape) == 1 else [node[0]]
    if isinstance(holds[0], int):
        return node.subgraph("then_branch" if holds[0] else "else_branch", inline=True)
    with suppress(ShapeChangeError):
        return es.If(node[0], then, otherwise)
    return _measured_if(node, then, otherwise)


def _measured_if(node: Node, *branches: Callable[[], list[Tensor]]) -> list[Tensor]:
    """Branches whose shapes differ: one `If` gives the shapes, and a second the elements."""
    if node.sizes.is_fixable(node[0]) and sources_of(node[0]):
        raise unknown("input 0", sources_of(node[0]))
    found: list[list[shapes.Shape]] = []

    def sizes_of(branch: Callable[[], list[Tensor]]) -> list[Tensor]:
        found.append([x.shape for x in branch()])
        if list(map(len, found[0])) != list(map(len, found[-1])):
            node.scalar(0)  # Branches of different ranks are refused, as it is not known.
        return [node.builder.constant(size) for shape in found[-1] for size in shape]

    chosen = iter(es.If(node[0], *(partial(sizes_of, branch) for branch in branches)))
    (holds,) = node.sizes.integers(node[0])

    def either(a: Dim, b: Dim, size: Tensor) -> Dim:
        if node.sizes.is_in_scope(a, b) and (a == b or not isinstance(holds, Tensor)):
            return a if isinstance(holds, Tensor) else b + holds * (a - b)
        return node.sizes.count(size, "size")

    wanted = [list(map(either, a, b, chosen)) for a, b in zip(*found, strict=True)]

    def results(branch: Callable[[], list[Tensor]]) -> list[Tensor]:
        pairs = zip(branch(), wanted, strict=True)
        return [shaped(x, shape, "a branch changed its shape") for x, shape in pairs]

    return es.If(node[0], *(partial(results, branch) for branch in branches))


@converts("Loop")
def loop(node: Node) -> list[Tensor]:
    """As in runtimes, a false condition from the body ends even a loop that was given none."""
    yes = node.builder.constant(True)
    limit, going = node.optional(0), yes if node.optional(1) is None else node[1]
    state = [node[position] for position in range(2, node.input_count)]
    structures.refuse([limit, going])
    inline = any(isinstance(x, structures.Structure) for x in state)
    ranks = [len(x.type.tensor_type.shape.dim) for x in node.attribute("body").input[:2]]

    def step(number: Tensor, *state: Tensor) -> list[Tensor]:
        declared = [x[(None,) * rank] for x, rank in zip([number, yes], ranks, strict=False)]
        goes_on, *results = node.subgraph("body", *declared, *state, step=number, inline=inline)
        structures.refuse([goes_on, *results[len(state) :]])
        return [goes_on, *_with_state(results, state)]

    return (unrolled_loop if inline else any_loop)(node, limit, going, step, state)


@converts("Scan")
def scan(node: Node) -> list[Tensor]:
    if node.version >= 9:
        return _scan(node, node.inputs)
    if node.optional(0) is not None:
        raise UnsupportedError("'sequence_lens' is not supported")
    batches = [with_rank(node[position], 1) for position in range(1, node.input_count)]

    def scan_one(number: Tensor) -> list[Tensor]:
        return _scan(node, [es.Gather(x, number) for x in batches])

    return repeat(node, batches[0].shape[0], scan_one, [])


def _scan(node: Node, inputs: list[Tensor]) -> list[Tensor]:
    if not 1 <= (scanned := node.attribute("num_scan_inputs")) <= len(inputs):
        raise InputError(f"it cannot scan {scanned} of {len(inputs)} inputs")
    state, sequences = inputs[:-scanned], inputs[-scanned:]
    sequences = [
        _moved(x, shapes.axis(axis, x.ndim), 0)[:: -1 if backward else 1]
        for x, axis, backward in _with_order(node, "input", sequences)
    ]
    lengths = [x.shape[0] for x in sequences]
    with sequences[0].emitter.checking():
        length = agreed(lambda: f"the scanned axes have different lengths, {lengths}", *lengths)

    def step(number: Tensor, *state: Tensor) -> list[Tensor]:
        rows = [es.Gather(x, number) for x in sequences]
        return node.subgraph("body", *state, *rows, step=number)

    results = repeat(node, length, step, state)
    return results[: len(state)] + [
        _moved(x[:: -1 if backward else 1], 0, shapes.axis(axis, x.ndim))
        for x, axis, backward in _with_order(node, "output", results[len(state) :])
    ]


def _with_order(node: Node, kind: str, tensors: list[Tensor]) -> list[tuple[Tensor, int, int]]:
    axes, directions = (
        node.attribute(f"scan_{kind}_{name}") or [0] * len(tensors)
        for name in ("axes", "directions")
    )
    if kind == "input":
        directions = node.attribute("directions") or directions  # Its name in opset 8.
    if not len(tensors) == len(axes) == len(directions):
        raise InputError(f"needs an axis and a direction for each of {len(tensors)} {kind}s")
    return list(zip(tensors, axes, directions, strict=True))


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(target, order.pop(source))
    return x.transpose(order)


def repeat(node: Node, count: Dim, step: Step, state: Sequence[Tensor]) -> list[Tensor]:
    """The state after `count` steps, and then each table, with a row from each step.

    `step` takes its number and the state, and gives the next state and the rows.
    """
    yes = node.builder.constant(True)
    return counted_loop(node, count, lambda *given: [yes, *_with_state(step(*given), state)], state)


def _with_state(results: Sequence[Tensor], state: Sequence[Tensor]) -> Sequence[Tensor]:
    if len(results) < len(state):
        raise InputError(f"the body gives {len(results)} values for a state of {len(state)}")
    return results
