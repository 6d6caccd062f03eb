"""`Target`: a processor as the user describes it."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Callable, Sequence
from enum import Enum, StrEnum
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar

from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.machine import Machine
from milliner.dialects.target import enums, processors
from milliner.dialects.target.host import host_cpu, host_machine, host_topology
from milliner.dialects.target.known import GPUS, KNOWN_CPUS, KNOWN_GPUS, CpuModel, find_cpu
from milliner.dialects.target.levels import (
    LEVELS,
    PORTABLE,
    family_of,
    level_machine,
    level_machines,
)

_T = TypeVar("_T")

# Extensions by their usual names, each with the first processor that has it, best first.
_X86_LEVELS = {"AVX512": "skylake-avx512", "AVX2": "skylake", "AVX": "sandybridge"}
_USUAL_NAMES = {"avx512f": "AVX512", "fma": "FMA3", "avxvnni": "AVX-VNNI"}
_ARCHITECTURE_ALIASES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}


class UnknownTargetError(MillinerError, RuntimeError):
    """No processor has this name."""


class _OnFirstUse(Generic[_T]):
    """A class attribute that is slow to make."""

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make = cache(make)

    def __get__(self, instance: object, owner: type) -> _T:
        return self._make()


def _models() -> Any:
    names = reversed([*KNOWN_CPUS, *KNOWN_GPUS])  # Where two spell alike, the first stays.
    members = {re.sub(r"[ .-]", "_", name.upper()): name for name in names}
    return StrEnum("Model", dict(reversed(members.items())))


class Target:
    """A processor. `known_name` supplies the defaults, and any other argument overrides one.

    The name is "HOST", a product such as "Raspberry Pi 4B", or any CPU that LLVM knows, such as
    "znver3". `cache_sizes` are in kilobytes, from level 1 up.

    "portable", or several names with commas, asks for one library with a version for each. The
    attributes then describe the best of them.
    """

    Architecture: ClassVar = enums.Architecture
    Category: ClassVar = enums.Category
    GridUnit: ClassVar = enums.GridUnit
    MemorySpace: ClassVar = enums.MemorySpace
    Runtime: ClassVar = enums.Runtime
    Model = _OnFirstUse(_models)
    HOST: _OnFirstUse[Target] = _OnFirstUse(lambda: Target())

    def __init__(
        self,
        known_name: str = "HOST",
        category: enums.Category | None = None,
        architecture: enums.Architecture | str | None = None,
        runtime: enums.Runtime | None = None,
        name: str | None = None,
        family: str | None = None,
        extensions: Sequence[str] | None = None,
        num_threads: int | None = None,
        num_cores: int | None = None,
        vector_bytes: int = 0,
        vector_registers: int = 0,
        frequency_GHz: float | None = None,
        tensor_core_info: Any = None,
        turbo_frequency_GHz: float | None = None,
        cache_sizes: Sequence[int] | None = None,
        cache_lines: Sequence[int] | None = None,
    ) -> None:
        self._given = {key: value for key, value in locals().items() if value and key != "self"}
        known_name = str(known_name or "HOST")
        gpu = GPUS.get(known_name, {})
        self.category = category or enums.Category["GPU" if gpu else "CPU"]
        self.runtime = runtime or gpu.get("runtime", enums.Runtime.DEFAULT)
        self.tensor_core_info = tensor_core_info
        if self.category is enums.Category.GPU:
            self.warp_size = gpu.get("warp_size", 32)
            self.max_threads_per_block = 1024
            self.max_block_size = [1024, 1024, 64]
            self.max_shared_memory_per_block = gpu.get("max_shared_memory_per_block", 49152)

        wanted = _architecture_name(architecture)
        self._is_host = known_name == "HOST" and wanted in (None, host_machine().architecture)
        self._suits_any_platform = known_name == PORTABLE and wanted is None
        self._family = _family_named(known_name, wanted)
        if self._family and (extensions or vector_bytes or vector_registers or cache_sizes):
            raise InputError(f"each version of {known_name!r} has its own vectors and caches")
        product = self._family_model() or self._find(known_name, wanted)
        self._processor = self._family or _processor(product, self._is_host)
        native = _extensions(self._processor, product)
        if extensions and set(extensions) != set(native) and product.architecture == "x86_64":
            cpu = next((cpu for level, cpu in _X86_LEVELS.items() if level in extensions), "x86-64")
            self._processor, self._is_host = processors.describe("x86_64", cpu), False

        own = "HOST" if known_name == "HOST" or gpu else product.architecture.upper()
        self.architecture = architecture or enums.Architecture[own]
        self.name = name or (host_cpu() if known_name == "HOST" else known_name)
        self.family = family or product.cpu
        self.extensions = list(extensions or native)
        self.num_cores = num_cores or product.cores
        self.num_threads = num_threads or product.threads
        # Programs written for Apple's product name expect no vector width; `machine` has it.
        vectors = None if known_name == "Apple M1 Max" else self._processor
        self.vector_bytes = vector_bytes or (vectors.vector_bytes if vectors else 0)
        self.vector_registers = vector_registers or (vectors.vector_registers if vectors else 0)
        self.frequency_GHz = frequency_GHz or gpu.get("frequency_GHz", product.frequency_GHz)
        self.turbo_frequency_GHz = turbo_frequency_GHz or self.frequency_GHz
        self.cache_sizes = list(cache_sizes or product.cache_kilobytes)
        lines = host_topology().cache_lines if self._is_host else [64] * len(self.cache_sizes)
        self.cache_lines = list(cache_lines or lines)

    @property
    def is_host(self) -> bool:
        """Whether the instructions are those that were detected on this machine."""
        return self._is_host

    @property
    def suits_any_platform(self) -> bool:
        """Whether it is "portable" on whichever architecture it is built for."""
        return self._suits_any_platform

    @property
    def machine(self) -> Machine:
        """What the passes need to know. Raises `UnsupportedError` unless they can build for it."""
        if self.category is not enums.Category.CPU:
            raise UnsupportedError(f"GPU targets are not supported, and {self.name!r} is one")
        if self._processor is None:
            raise UnsupportedError(f"32-bit x86 is not supported, and {self.name!r} is that")
        base = self._processor
        width = self.vector_bytes or base.vector_bytes
        if not isinstance(width, int) or width < 0 or width & (width - 1):
            raise InputError(f"vector_bytes must be a power of two, not {width!r}")
        caches = [int(size * 1024) for size in self.cache_sizes]
        return dataclasses.replace(
            base,
            vector_bytes=width,
            vector_registers=self.vector_registers or base.vector_registers,
            l1_bytes=caches[0] if caches else base.l1_bytes,
            l2_bytes=caches[1] if caches[1:] else base.l2_bytes,
        )

    def arguments(self) -> dict[str, Any]:
        """The keywords that make it again, with the attributes that were changed since."""
        fresh = vars(Target(**self._given))
        changed = {key: value for key, value in vars(self).items() if value != fresh.get(key)}
        return self._given | changed

    def is_compatible_with(self, other: Target) -> bool:
        """Whether functions for both may share a package."""
        shared = ("name", "category", "runtime", "architecture")
        return all(getattr(self, key) == getattr(other, key) for key in shared)

    def __eq__(self, other: object) -> bool:
        unsaid = {"_given": None}
        return isinstance(other, Target) and vars(self) | unsaid == vars(other) | unsaid

    def __hash__(self) -> int:
        return hash((self.name, self.category))

    def __repr__(self) -> str:
        return f"Target({self.name!r})"

    def _family_model(self) -> CpuModel | None:
        if (best := self._family) is None:
            return None
        caches = best.l1_bytes // 1024, best.l2_bytes // 1024
        return CpuModel(best.architecture, best.cpu, cache_kilobytes=caches)

    def _find(self, name: str, architecture: str | None) -> CpuModel:
        if self._is_host or name in GPUS:
            found = host_topology()
            own = host_machine().architecture
            return CpuModel(own, host_cpu(), found.cores, found.threads, found.cache_kilobytes)
        if name == "HOST" and architecture == "x86":
            return CpuModel("x86", "i686")
        if name == "HOST" and architecture is not None:
            return CpuModel(architecture, processors.baseline_machine(architecture).cpu)
        product = find_cpu(name, architecture)
        if product is None:
            close = difflib.get_close_matches(
                name, {*KNOWN_CPUS, *KNOWN_GPUS, *LEVELS, PORTABLE}, 3
            )
            advice = f"did you mean {' or '.join(map(repr, close))}?" if close else "see KNOWN_CPUS"
            raise UnknownTargetError(f"no target is named {name!r}; {advice}")
        if product.architecture == "x86_64" and processors.x86_features(product.cpu) is None:
            return dataclasses.replace(product, architecture="x86")
        if architecture == "aarch64" and product.cpu in processors.cpu_names(architecture):
            return dataclasses.replace(product, architecture=architecture)
        return product


def as_target(target: Target | str | None) -> Target:
    if isinstance(target, str):
        return Target(target)
    if not isinstance(target, Target | None):
        raise InputError(f"expected a Target, not {target!r}")
    return target or Target.HOST


def _family_named(text: str, architecture: str | None) -> Machine | None:
    """None if `text` names a single processor."""
    names = [*dict.fromkeys(filter(None, map(str.strip, text.split(","))))]
    if "," not in text and not text.startswith(PORTABLE):
        return None
    named = [_architecture_name(x.removeprefix(f"{PORTABLE}-")) for x in names if x not in LEVELS]
    found = (find_cpu(name, None) for name in names if name != "generic")  # That is a name in each.
    offered = [architecture, *named, *(each.architecture for each in found if each)]
    architecture = next(filter(None, offered), None) or host_machine().architecture
    versions = {each.name: each for name in names for each in _versions_named(name, architecture)}
    if len({each.architecture for each in versions.values()}) != 1:
        raise InputError(f"{text!r} must list processors of one architecture")
    return family_of(versions.values())


def _versions_named(name: str, architecture: str) -> list[Machine]:
    stem, _, suffix = name.partition("-")
    if stem == PORTABLE and (chosen := _architecture_name(suffix) if suffix else architecture):
        return level_machines(chosen)
    if name in LEVELS:
        return [level_machine(name)]
    if name.startswith(PORTABLE):
        raise UnknownTargetError(f"no target is named {name!r}; did you mean {PORTABLE!r}?")
    target = Target(name, architecture=None if name == "HOST" else architecture)
    return [dataclasses.replace(target.machine, name=target.name)]


def _architecture_name(architecture: enums.Architecture | str | None) -> str | None:
    """LLVM's name for an architecture; None for the host's, or one that it does not know."""
    text = architecture.name if isinstance(architecture, Enum) else str(architecture)
    name = text.lower().replace("-", "_")
    name = _ARCHITECTURE_ALIASES.get(name, name)
    return name if name in (*processors.TRIPLES, "x86") else None


def _processor(product: CpuModel, is_host: bool) -> Machine | None:
    if product.architecture == "x86":
        return None
    if product.level:
        return dataclasses.replace(level_machine(product.level), name=None)
    return host_machine() if is_host else processors.describe(product.architecture, product.cpu)


def _extensions(processor: Machine | None, product: CpuModel) -> list[str]:
    features = processor.features if processor else ()
    return [*(_USUAL_NAMES.get(name, name.upper()) for name in features), *product.extensions]
