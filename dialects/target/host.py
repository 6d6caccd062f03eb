"""The processor that this process runs on."""

import ctypes
import math
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.machine import Machine
from milliner.dialects.target import processors

_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


@dataclass(frozen=True)
class Topology:
    """What this process may use. Caches hold data and are listed from level 1 up."""

    cores: int
    threads: int
    cache_kilobytes: tuple[int, ...] = ()
    cache_lines: tuple[int, ...] = ()


@cache
def host_cpu() -> str:
    return _ask_llvm("LLVMGetHostCPUName")


@cache
def host_machine() -> Machine:
    architecture = _ARCHITECTURES.get(platform.machine().lower())
    if architecture is None:
        raise UnsupportedError(f"cannot build for this {platform.machine()} host; name a target")
    if architecture == "aarch64":
        # On Linux the name would bring in SVE, which a kernel or hypervisor may have turned off.
        return processors.describe(architecture, host_cpu() if _is_macos() else "generic")
    # LLVM reads CPUID and checks which registers the system saves.
    offered = _ask_llvm("LLVMGetHostCPUFeatures").split(",")
    return x86_machine(host_cpu(), {name[1:] for name in offered if name.startswith("+")})


def x86_machine(cpu: str, offered: set[str]) -> Machine:
    """A hypervisor can hide extensions, and then the processor's name promises too much."""
    promised = processors.x86_features(cpu)
    name = cpu if promised is not None and offered.issuperset(promised) else "x86-64"
    return processors.describe(
        "x86_64", name, filter(offered.__contains__, processors.X86_FEATURES)
    )


@cache
def host_topology() -> Topology:
    if _is_macos():
        return _macos_topology()
    return linux_topology(Path("/sys"), os.sched_getaffinity(0))


def linux_topology(sysfs: Path, usable: set[int]) -> Topology:
    folders = [sysfs / f"devices/system/cpu/cpu{number}" for number in sorted(usable)]
    cores = {_read(folder / "topology/thread_siblings_list") or folder for folder in folders}
    threads = min(len(usable), _cgroup_quota(sysfs / "fs/cgroup") or len(usable))
    caches = [
        folder
        for folder in sorted(folders[0].glob("cache/index*"))
        if _read(folder / "type") != "Instruction" and _read(folder / "size").endswith("K")
    ]
    return Topology(
        min(len(cores), threads),
        threads,
        tuple(int(_read(folder / "size")[:-1]) for folder in caches),
        tuple(int(_read(folder / "coherency_line_size") or 64) for folder in caches),
    )


def _cgroup_quota(root: Path) -> int | None:
    """How many processors' time a container is given, under either version of cgroups."""
    words = _read(root / "cpu.max").split() or [
        _read(root / f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period")
    ]
    return math.ceil(int(words[0]) / int(words[1])) if all(map(str.isdigit, words)) else None


def _macos_topology() -> Topology:
    listing = subprocess.run(["/usr/sbin/sysctl", "hw"], capture_output=True, text=True).stdout
    pairs = (line.partition(": ") for line in listing.splitlines())
    found = {key: int(value) for key, _, value in pairs if value.isdigit()}
    sizes = [  # Those of the performance cores come first.
        found.get(f"hw.perflevel0.{level}cachesize") or found.get(f"hw.{level}cachesize", 0)
        for level in ("l1d", "l2", "l3")
    ]
    kilobytes = tuple(size // 1024 for size in sizes if size)
    threads = os.cpu_count() or 1
    lines = (found.get("hw.cachelinesize", 128),) * len(kilobytes)
    return Topology(found.get("hw.physicalcpu", threads), threads, kilobytes, lines)


def _ask_llvm(function: str) -> str:
    library = "libLLVM.dylib" if _is_macos() else "libLLVM.so"
    query = ctypes.CDLL(str(processors.llvm_folder() / "lib" / library))[function]
    query.restype = ctypes.c_char_p
    return str(query().decode())


def _is_macos() -> bool:
    return sys.platform == "darwin"


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
