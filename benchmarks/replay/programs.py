"""The fixed set of programs. Both commits read the same model files, which are made here."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from replay.compilers import HOME
from replay.jobs import TUTORIAL

Recipe = dict[str, Any]  # What `jobs.add_program` needs, as JSON.
Programs = Iterator[tuple[str, Recipe]]

_INPUTS = HOME / "inputs"
_CASES_IN_A_PACKAGE = 10
_QUICK = (
    *("tutorial/packed", "tutorial/automatic", "nests/0", "graphs/layers-[01]"),
    *("graphs/every-op-float32", "small/mlp*", "small/softmax*", "small/layer-norm*"),
)


def _tutorial(_: Path) -> Programs:
    return ((step, {"tutorial": step}) for step in TUTORIAL)


def _nests(_: Path) -> Programs:
    for first in range(0, 60, _CASES_IN_A_PACKAGE):
        seeds = list(range(first, first + _CASES_IN_A_PACKAGE))
        yield str(first), {"seeds": seeds, "automatic": False}
        yield f"{first}-automatic", {"seeds": seeds, "automatic": True}


def _graphs(_: Path) -> Programs:
    """The fuzzer uses the compiler's insides, so its graphs travel as `es` IR, which is stable."""
    from support.random_graphs import RandomGraph, RandomLayers, every_op

    from milliner import ScalarType

    cases = {f"layers-{seed}": RandomLayers(seed) for seed in range(12)}
    for seed, name in enumerate(["float32", "float16", "float64", "int32", "uint8"]):
        cases[f"every-op-{name}"] = RandomGraph(seed, every_op(ScalarType[name], seed))
    for name, case in cases.items():
        (file := _INPUTS / f"{name}.mlir").write_text(str(case.graph))
        case.graph.program.save_constants(_INPUTS)
        yield name, {"file": str(file)}


def _models(listing: Callable[[Any, Path], Any]) -> Callable[[Path], Programs]:
    def group(folder: Path) -> Programs:
        import cases  # It needs packages that the other groups do not.

        for case in listing(cases, folder):
            name = re.sub(r"\W+", "-", case.title.lower()).strip("-")
            yield name, {"file": str(case.model), "dims": case.dims}

    return group


GROUPS = {
    "tutorial": _tutorial,
    "nests": _nests,
    "graphs": _graphs,
    "small": _models(lambda cases, _: cases.small(_INPUTS)),
    "minilm": _models(lambda cases, _: map(cases.minilm, (32, 128, 512))),
    "exported": _models(lambda cases, folder: cases.exported(folder)),
}


def chosen(patterns: Sequence[str], models: Path) -> list[tuple[str, Recipe]]:
    """The programs that match any `GROUP` or `GROUP/PATTERN`; without any, all."""
    patterns = [x for each in patterns or GROUPS for x in (_QUICK if each == "quick" else [each])]
    _INPUTS.mkdir(parents=True, exist_ok=True)
    groups: dict[str, dict[str, Recipe]] = {}
    found = {}
    for group, _, pattern in (each.partition("/") for each in patterns):
        if group not in GROUPS:
            sys.exit(f"replay: there is no group '{group}'; there are {', '.join(GROUPS)}")
        if group not in groups:
            groups[group] = dict(GROUPS[group](models))
        if not (names := [name for name in groups[group] if fnmatch(name, pattern or "*")]):
            sys.exit(f"replay: {group} has no '{pattern}'; it has {', '.join(groups[group])}")
        found |= {f"{group}/{name}": groups[group][name] for name in names}
    return list(found.items())
