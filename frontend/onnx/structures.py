"""Sequences and optionals. Their structure is settled at compile time, so they leave no code.

An optional that has an element is just that element.
"""

from collections.abc import Iterable, Sequence

from milliner.dialects.errors import UnsupportedError
from milliner.es import GraphBuilder, Tensor

# These take one in any position.
_TAKERS = "ConcatFromSequence", "Identity", "Loop", "Optional", "Sequence"


class Structure(Tensor):
    """A sequence, or with no `items` an empty optional. As a tensor it is only a placeholder."""

    def __init__(self, builder: GraphBuilder, items: Iterable[Tensor] | None) -> None:
        super().__init__(builder, builder.constant(False).ir_value)
        self.items = None if items is None else list(items)


def check_inputs(operator: str, inputs: Sequence[object]) -> None:
    if "." in operator or not operator.startswith(_TAKERS):
        refuse(inputs, "it takes no sequence or optional")


def refuse(
    values: Iterable[object],
    message: str = "the structure of a sequence or an optional must be known at compile time",
) -> None:
    if any(isinstance(x, Structure) for x in values):
        raise UnsupportedError(message)
