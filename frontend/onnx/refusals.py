"""Why nodes cannot be compiled, and one short report of it all."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mlir import ir

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.size import Symbol


class Refusal(NamedTuple):
    cause: str
    unknowns: frozenset[ir.Value] = frozenset()  # Inputs and loop variables that must be known.
    decides_shape: bool = False
    operator: str = ""
    node: str = ""
    sizes: frozenset[str] = frozenset()  # Inputs' open sizes that must be fixed.


class RefusalError(UnsupportedError):
    """Carries refusals outward. It has none if they were recorded already."""

    def __init__(self, *refusals: Refusal) -> None:
        super().__init__("; ".join(each.cause for each in refusals))
        self.refusals = refusals


class UnknownValueError(UnsupportedError):
    """A shape depends on the values of the graph's `inputs`."""

    def __init__(self, message: str, inputs: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.inputs = set(inputs)


def unknown(subject: str, sources: Iterable[ir.Value], decides_shape: bool = True) -> RefusalError:
    cause = f"{subject} must be known at compile time"
    return RefusalError(Refusal(cause, frozenset(sources), decides_shape))


def undecided(cause: str, origins: Mapping[Symbol, frozenset[ir.Value]]) -> RefusalError:
    """Blame the open sizes that `cause` names, or the data that they are measured from."""
    named = [x for x in origins if re.search(rf"(?<!\w){re.escape(x.name)}(?!\w)", cause)]
    unknowns = frozenset().union(*(origins[x] for x in named))
    sizes = frozenset(x.name for x in named if not origins[x])
    return RefusalError(Refusal(cause, unknowns, decides_shape=True, sizes=sizes))


def refusals_in(error: UnsupportedError) -> Sequence[Refusal]:
    return error.refusals if isinstance(error, RefusalError) else [Refusal(error.message)]


def report(refusals: Sequence[Refusal], inputs: Mapping[ir.Value, str]) -> UnsupportedError:
    """A line for each operator and cause, and then how to fix the inputs that are to blame."""

    def blamed(refusals: Iterable[Refusal]) -> list[str]:
        return sorted({inputs[x] for each in refusals for x in each.unknowns if x in inputs})

    groups = defaultdict(list)
    for each in refusals:
        groups[each.operator, each.cause].append(each)
    lines = ["cannot compile these nodes:"]
    for (operator, cause), group in groups.items():
        count = "node" if len(group) == 1 else f"{len(group)} nodes, such as"
        names = ", ".join(map(repr, blamed(group)))
        lines.append(
            f"{count} {group[0].node!r} ({operator}): {cause}"
            + (names and f", but depends on {names}")
        )
    if sizes := sorted({name for each in refusals for name in each.sizes}):
        flags = " ".join(f"--dim {shlex.quote(f'{name}=N')}" for name in sizes)
        lines.append(f"set {flags}, or dims={{{', '.join(f'{name!r}: N' for name in sizes)}}}")
    if not (culprits := blamed(refusals)):
        return UnsupportedError("\n  ".join(lines))
    flags = " ".join(f"--constant {shlex.quote(f'{name}=VALUE')}" for name in culprits)
    entries = ", ".join(f"{name!r}: VALUE" for name in culprits)
    lines.append(f"set {flags} (numbers such as 1,2,3, or a .npy file), or constants={{{entries}}}")
    return UnknownValueError("\n  ".join(lines), blamed(x for x in refusals if x.decides_shape))
