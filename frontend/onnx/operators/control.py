"""Branches and loops."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.es.control import ShapeChangeError
from milliner.es import Tensor
from milliner.onnx.node import Node, UnknownValueError, converts
from milliner.onnx.operators.common import filled, with_rank

MAX_UNROLLED = 1024

# From a step's number and the state: the next state, and then a row for each of some tables.
Step: TypeAlias = Callable[..., Sequence[Tensor]]


@converts("If")
def if_(node: Node) -> list[Tensor]:
    def branch(name: str) -> Callable[[], list[Tensor]]:
        return lambda: node.subgraph(name)

    then, otherwise = branch("then_branch"), branch("else_branch")
    node.ignore("then_branch", "else_branch")
    if node[0].known_value() is None:
        try:
            return es.If(node[0], then, otherwise)
        except ShapeChangeError:
            pass
    return then() if node.scalar(0) else otherwise()


@converts("Loop")
def loop(node: Node) -> list[Tensor]:
    """As in runtimes, a false condition from the body ends even a loop that was given none."""
    limit, going = node.optional(0), node.optional(1)
    state = [node[position] for position in range(2, node.input_count)]
    yes = node.builder.constant(True)

    def step(number: Tensor, *state: Tensor) -> list[Tensor]:
        return node.subgraph("body", number, yes, *state)

    def counted_step(number: Tensor, *state: Tensor) -> list[Tensor]:
        goes_on, *results = step(number, *state)
        if not node.value_of(goes_on, "the condition of a loop with growing results").all():
            raise UnsupportedError("a loop with growing results cannot end early")
        return results

    def unfinished(number: Tensor, going: Tensor, *state: Tensor) -> Tensor:
        return going if limit is None else going & (number < limit.reshape(()))

    def open_step(number: Tensor, going: Tensor, *state: Tensor) -> list[Tensor]:
        goes_on, *following = step(number, *state)
        return [number + 1, goes_on.reshape(()), *following[: len(state)]]

    if node.output_count <= len(state):
        first = [node.builder.constant(0), yes if going is None else going.reshape(()), *state]
        try:
            return es.While(first, unfinished, open_step)[2:]
        except (ShapeChangeError, UnknownValueError):
            pass
    if limit is None:
        raise UnsupportedError("a loop with growing results needs a trip count")
    count = max(node.scalar(0), 0) if going is None or node.scalar(1) else 0
    return repeat(node, count, counted_step, state)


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
    if len(lengths := {x.shape[0] for x in sequences}) > 1:
        raise InputError(f"the scanned axes have different lengths, {sorted(lengths)}")

    def step(number: Tensor, *state: Tensor) -> list[Tensor]:
        return node.subgraph("body", *state, *(es.Gather(x, number) for x in sequences))

    results = repeat(node, lengths.pop(), step, state)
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


def repeat(node: Node, count: int, step: Step, state: Sequence[Tensor]) -> list[Tensor]:
    """The state after `count` steps, and then each table, with a row from each step.

    The loop is unrolled only if its shapes depend on the step.
    """
    start, size = node.builder.constant(0), len(state)
    first = step(start, *state)
    if len(first) < size:
        raise InputError(f"the body gives {len(first)} values for a state of {size}")
    tables = [filled(row, (count, *row.shape)) for row in first[size:]]
    if count == 0:
        return [*state, *tables]

    def advance(number: Tensor, *carried: Tensor) -> list[Tensor]:
        results = step(number, *carried[:size])
        rows = zip(carried[size:], results[size:], strict=True)
        return [number + 1, *results[:size], *(es.Scatter(x, number, row) for x, row in rows)]

    if count > 1:
        try:
            held = [start, *state, *tables]
            return es.While(held, lambda number, *_: number < count, advance)[1:]
        except (ShapeChangeError, UnknownValueError):
            if count > MAX_UNROLLED:
                message = f"a loop whose shapes depend on the step has at most {MAX_UNROLLED} steps"
                raise UnsupportedError(f"{message}, not {count}") from None
    steps = [first]
    for number in range(1, count):
        steps.append(step(node.builder.constant(number), *steps[-1][:size]))
    columns = zip(*(results[size:] for results in steps), strict=True)
    return [*steps[-1][:size], *(es.Concat([row[None] for row in rows], 0) for rows in columns)]
