"""Classes of processors by the instructions that matter here. `portable` has code for each."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from milliner.dialects.machine import Machine
from milliner.dialects.target import processors

PORTABLE = "portable"


class Level(NamedTuple):
    architecture: str
    cpu: str  # LLVM's name.
    features: tuple[str, ...]  # Beyond those of `cpu`.
    cache_kilobytes: tuple[int, ...]  # The least that is usual among them.


_VNNI, _DOT = ("avx512vnni",), ("dotprod",)

# Within an architecture, each has all the instructions of the one before.
LEVELS = {
    "x86-64-v2": Level("x86_64", "x86-64-v2", (), (32, 256)),
    "x86-64-v3": Level("x86_64", "x86-64-v3", (), (32, 512)),
    "x86-64-v4": Level("x86_64", "x86-64-v4", (), (32, 1024)),
    "x86-64-v4-vnni": Level("x86_64", "x86-64-v4", _VNNI, (32, 1024)),
    "x86-64-v4-bf16": Level("x86_64", "x86-64-v4", (*_VNNI, "avx512bf16"), (32, 1024)),
    "neon": Level("aarch64", "generic", (), (32, 256)),
    "neon-dotprod": Level("aarch64", "generic", _DOT, (32, 512)),
    "neon-bf16": Level("aarch64", "generic", (*_DOT, "bf16"), (32, 512)),
    "armv6": Level("arm", "arm1176jzf-s", (), (16, 128)),
}


def level_machine(name: str) -> Machine:
    architecture, cpu, features, (l1, l2) = LEVELS[name]
    base = processors.describe(architecture, cpu)
    features = (*base.features, *features)
    return replace(base, features=features, l1_bytes=l1 * 1024, l2_bytes=l2 * 1024, name=name)


def level_machines(architecture: str) -> list[Machine]:
    return [level_machine(x) for x, level in LEVELS.items() if level.architecture == architecture]


def family_of(versions: Iterable[Machine]) -> Machine:
    """The machine that stands for all of them. In all else it is the best."""
    family = tuple(sorted(versions, key=lambda each: (each.vector_bytes, len(each.features))))
    return replace(family[-1], family=family, name=None)
