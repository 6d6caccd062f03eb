"""RNN, GRU and LSTM. The inputs of all the steps go through one product, before the loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from milliner import es
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.size import (
    Dim,
)
from milliner.es import Tensor
from milliner.importing.common import filled, precise, shaped, with_rank
from milliner.onnx.node import Node, converts
from milliner.onnx.operators.activations import ACTIVATIONS
from milliner.onnx.operators.control import repeat

Activation = Callable[[Tensor], Tensor]

# Each formula, and the defaults of the alpha and the beta that it takes.
_FORMULAS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1, 0)),
    "elu": (ACTIVATIONS["Elu"][1], (1,)),
    "hardsigmoid": (ACTIVATIONS["HardSigmoid"][1], (0.2, 0.5)),
    "leakyrelu": (ACTIVATIONS["LeakyRelu"][1], (0.01,)),
    "relu": (es.Relu, ()),
    "scaledtanh": (lambda x, alpha, beta: alpha * es.Tanh(beta * x), (1, 1)),
    "sigmoid": (es.Sigmoid, ()),
    "softplus": (ACTIVATIONS["Softplus"][1], ()),
    "softsign": (ACTIVATIONS["Softsign"][1], ()),
    "tanh": (es.Tanh, ()),
    "thresholdedrelu": (lambda x, alpha: es.Where(x >= alpha, x, 0), (1,)),  # The operator has >.
}


@dataclass
class _Cell:
    """One direction of a layer. A step takes its share of the input product, and the state."""

    node: Node
    direction: int
    weights: Tensor  # [hidden, gates * hidden]
    bias: Tensor
    activations: list[Activation]

    def gates(self, x: Tensor) -> list[Tensor]:
        hidden = int(self.weights.shape[0])
        return [x[..., start : start + hidden] for start in range(0, x.shape[-1], hidden)]

    def clipped(self, x: Tensor) -> Tensor:
        limit = self.node.attribute("clip")
        return x if limit is None else es.Min(es.Max(x, -limit), limit)

    def rnn(self, x: Tensor, h: Tensor) -> list[Tensor]:
        return [self.activations[0](self.clipped(h @ self.weights + self.bias + x))]

    def gru(self, x: Tensor, h: Tensor) -> list[Tensor]:
        (f, g), split = self.activations, 2 * h.shape[1]
        if self.node.attribute("linear_before_reset"):
            *opening, memory = self.gates(h @ self.weights + self.bias)
        else:
            opening = self.gates(h @ self.weights[:, :split] + self.bias[:split])
        *given, new = self.gates(x)
        update, reset = (f(self.clipped(a + b)) for a, b in zip(opening, given, strict=True))
        if self.node.attribute("linear_before_reset"):
            new += reset * memory
        else:
            new += (reset * h) @ self.weights[:, split:] + self.bias[split:]
        return [(1 - update) * g(self.clipped(new)) + update * h]

    def lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        f, g, out = self.activations
        *gates, new = self.gates(h @ self.weights + self.bias + x)

        def gate(number: int, cell: Tensor) -> Tensor:
            total = gates[number]
            if (peepholes := self.node.optional(7)) is not None:
                rows = precise(peepholes).reshape(-1, 3, h.shape[1])
                total += rows[self.direction, number] * cell
            return f(self.clipped(total))

        admit = gate(0, c)
        keep = 1 - admit if self.node.attribute("input_forget") else gate(2, c)
        c = keep * c + admit * g(self.clipped(new))
        return [gate(1, c) * out(c), c]


# The step, the number of gates, the default activations, and the inputs that start the state.
_KINDS: dict[str, tuple[Callable[..., list[Tensor]], int, list[bytes], list[int]]] = {
    "RNN": (_Cell.rnn, 1, [b"tanh"], [5]),
    "GRU": (_Cell.gru, 3, [b"sigmoid", b"tanh"], [5]),
    "LSTM": (_Cell.lstm, 4, [b"sigmoid", b"tanh", b"tanh"], [5, 6]),
}


@converts(*_KINDS)
def recurrent(node: Node) -> list[Tensor]:
    step, gates, defaults, starts = _KINDS[node.op_type]
    x, w, r = (precise(with_rank(node[position], 3, 3)) for position in range(3))
    way = node.choice("direction", "forward", "reverse", "bidirectional", "foward")  # GRU 1's typo.
    backward = [False, True] if way == "bidirectional" else [way == "reverse"]
    batch_first = node.choice("layout", 0, 1)
    node.ignore("output_sequence")

    def swapped(x: Tensor) -> Tensor:
        return x.transpose(1, 0, 2) if batch_first else x

    def optional(position: int, *shape: Dim) -> Tensor:
        if (given := node.optional(position)) is None:
            return filled(x, shape)
        given = swapped(given) if given.ndim == 3 else given
        misfit = f"input {position} cannot have the shape {list(node[position].shape)}"
        return precise(shaped(given, shape, misfit))

    x, count, hidden = swapped(x), len(backward), node.attribute("hidden_size", r.shape[2])
    misfit = f"the weights {list(w.shape)} and {list(r.shape)} do not fit the layer"
    if int(hidden) < 1:
        raise InputError(misfit)
    r = shaped(r, (count, gates * hidden, hidden), misfit)
    w = shaped(w, (count, gates * hidden, w.shape[2]), misfit)
    biases = optional(3, count, 2 * gates * hidden).reshape(count, 2, -1)
    states = [optional(position, count, x.shape[1], hidden) for position in starts]
    activations = list(_activations(node, defaults * count))
    results = []
    for at in range(count):
        own = activations[at * len(defaults) :][: len(defaults)]
        cell = _Cell(node, at, r[at].T, biases[at, 1], own)
        inputs = x @ w[at].T + biases[at, 0]
        results.append(_run(cell, step, inputs, [each[at] for each in states], backward[at]))
    *finals, y = (es.Concat([x[None] for x in each], 0) for each in zip(*results, strict=True))
    y = y.transpose((2, 1, 0, 3) if batch_first else (1, 0, 2, 3))
    return [each.astype(node[0].dtype) for each in (y, *map(swapped, finals))]


def _run(
    cell: _Cell, step: Callable[..., list[Tensor]], x: Tensor, state: list[Tensor], backward: bool
) -> list[Tensor]:
    """The last state, and each step's output. Past a sequence's end, the state stands still."""
    count, lengths = x.shape[0], cell.node.optional(4)

    def advance(number: Tensor, *state: Tensor) -> list[Tensor]:
        time = count - 1 - number if backward else number
        following = step(cell, es.Gather(x, time), *state)
        if lengths is None:
            return [*following, following[0]]
        within = time < lengths.astype("int64").reshape(x.shape[1], 1)
        pairs = zip([*following, following[0]], [*state, filled(x, ())], strict=True)
        return [es.Where(within, new, old) for new, old in pairs]

    *state, y = repeat(cell.node, count, advance, state)
    return [*state, y[::-1] if backward else y]


def _activations(node: Node, defaults: list[bytes]) -> Iterator[Activation]:
    """Each takes the next alpha, and the next beta, if it needs them."""
    names = node.attribute("activations") or defaults
    if len(names) < len(defaults):
        raise InputError(f"needs {len(defaults)} activations, not {len(names)}")
    given = [iter(node.attribute(f"activation_{name}", ())) for name in ("alpha", "beta")]
    for name in (each.decode(errors="replace") for each in names):
        if name.lower() not in _FORMULAS:
            raise UnsupportedError(f"the activation {name!r} is not supported")
        formula, fallbacks = _FORMULAS[name.lower()]
        yield _bound(formula, list(map(next, given, fallbacks)))


def _bound(formula: Callable[..., Tensor], parameters: list[float]) -> Activation:
    return lambda x: formula(x, *parameters)
