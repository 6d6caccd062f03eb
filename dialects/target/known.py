"""The names that a target can be given, and the defaults that each supplies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from milliner.dialects.target.enums import Category, Runtime
from milliner.dialects.target.levels import LEVELS
from milliner.dialects.target.processors import TRIPLES, cpu_names


@dataclass(frozen=True)
class CpuModel:
    """A processor by the name that it is sold under."""

    architecture: str
    cpu: str  # LLVM's name for its cores.
    cores: int = 0
    threads: int = 0
    cache_kilobytes: tuple[int, ...] = ()
    frequency_GHz: float = 0.0
    extensions: tuple[str, ...] = ()  # Beyond those that `cpu` implies.
    level: str | None = None  # If it is one that LLVM has no name for.


PRODUCTS = {
    "Intel 6400": CpuModel("x86_64", "skylake", 4, 4, (32, 256, 6144), 2.7),
    "Intel 6700": CpuModel("x86_64", "skylake", 4, 8, (32, 256, 8192), 3.4),
    "Intel 7700T": CpuModel("x86_64", "skylake", 4, 8, (32, 256, 8192), 2.9),
    "Intel 7960X": CpuModel("x86_64", "skylake-avx512", 16, 32, (32, 1024, 22528), 2.8),
    "Intel 9221": CpuModel("x86_64", "cascadelake", 32, 64, (32, 1024, 73216), 2.3, ("AVX-VNNI",)),
    "Intel 8351N": CpuModel(
        "x86_64", "icelake-server", 36, 72, (48, 1280, 55296), 2.4, ("AVX-VNNI",)
    ),
    "Raspberry Pi Zero": CpuModel("arm", "arm1136jf-s", 1, 2, (16, 128), 1.0),
    "Raspberry Pi 3B": CpuModel("arm", "cortex-a53", 4, 8, (32, 512), 1.2),
    "Raspberry Pi 4B": CpuModel("arm", "cortex-a72", 4, 8, (32, 1024), 1.5),
    "Apple M1 Max": CpuModel("aarch64", "apple-m1", 10, 10, (128, 12288), 3.2),
    "ARM Cortex-M4": CpuModel("arm", "cortex-m4", 1, 1),
    "ARM Cortex-M4F": CpuModel("arm", "cortex-m4", 1, 1),
}

_NVIDIA = {"runtime": Runtime.CUDA, "warp_size": 32, "max_shared_memory_per_block": 49152}
_AMD = {"runtime": Runtime.ROCM, "warp_size": 64, "max_shared_memory_per_block": 65536}
GPUS: dict[str, dict[str, Any]] = {
    **{f"NVidia {model}": _NVIDIA for model in ("P100", "V100", "A100", "RTX A6000")},
    "AMD MI100": {**_AMD, "frequency_GHz": 1.502},
}


def find_cpu(name: str, preferred: str | None) -> CpuModel | None:
    """A name that several architectures share means the `preferred` one, or else the widest."""
    if name in PRODUCTS:
        return PRODUCTS[name]
    for architecture in sorted(TRIPLES, key=lambda each: each != preferred):
        if name in cpu_names(architecture):
            return CpuModel(architecture, name)
    if level := LEVELS.get(name):
        caches = level.cache_kilobytes
        return CpuModel(level.architecture, level.cpu, cache_kilobytes=caches, level=name)
    return None


@cache
def _all_cpus() -> tuple[str, ...]:
    from_llvm = (name for architecture in TRIPLES for name in cpu_names(architecture))
    return tuple(dict.fromkeys([*PRODUCTS, *from_llvm]))


class _CpuNames(Sequence[str]):
    """Listing LLVM's processors runs a tool, which an import should not wait for."""

    def __getitem__(self, position: Any) -> Any:
        return _all_cpus()[position]

    def __len__(self) -> int:
        return len(_all_cpus())

    def __repr__(self) -> str:
        return repr(_all_cpus())


KNOWN_CPUS: Sequence[str] = _CpuNames()
KNOWN_GPUS: Sequence[str] = tuple(GPUS)
KNOWN_DEVICES = {Category.CPU: KNOWN_CPUS, Category.GPU: KNOWN_GPUS}
