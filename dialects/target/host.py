"""The processor that this process runs on."""

import ctypes
import math
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.llvm_library import llvm_library
from milliner.dialects.machine import Machine
from milliner.dialects.target import processors

_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_IS_MACOS: bool = sys.platform == "darwin"
_AT_HWCAP, _AT_HWCAP2 = 16, 26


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
    if architecture == "aarch64" and _IS_MACOS:
        return processors.describe(architecture, host_cpu())
    if architecture == "aarch64":
        ask = ctypes.CDLL(None).getauxval
        ask.argtypes, ask.restype = [ctypes.c_ulong], ctypes.c_ulong
        return linux_aarch64_machine(ask(_AT_HWCAP), ask(_AT_HWCAP2))
    # LLVM reads CPUID and checks which registers the system saves.
    offered = _ask_llvm("LLVMGetHostCPUFeatures").split(",")
    return x86_machine(host_cpu(), {name[1:] for name in offered if name.startswith("+")})


def linux_aarch64_machine(*capabilities: int) -> Machine:
    """The processor's name would bring in SVE, which a kernel or hypervisor may have turned off."""
    places = processors.AARCH64_EXTENSIONS.items()
    offered = [name for name, (word, bit) in places if capabilities[word] >> bit & 1]
    return processors.describe("aarch64", "generic", offered)


def x86_machine(cpu: str, offered: set[str]) -> Machine:
    """A hypervisor can hide extensions, and then the processor's name promises too much."""
    promised = processors.x86_features(cpu)
    name = cpu if promised is not None and offered.issuperset(promised) else "x86-64"
    return processors.describe(
        "x86_64", name, filter(offered.__contains__, processors.X86_FEATURES)
    )


@cache
def host_topology() -> Topology:
    if _IS_MACOS:
        return _macos_topology()
    # Each thread has an affinity of its own, and the main thread's stands for the process.
    usable = os.sched_getaffinity(0) | os.sched_getaffinity(os.getpid())
    return linux_topology(Path("/sys"), usable, _read(Path("/proc/self/cgroup")))


def linux_topology(sysfs: Path, usable: set[int], cgroups: str = "0::/") -> Topology:
    """`cgroups` has a line for each that the process is in, as `ID:CONTROLLERS:PATH`."""
    folders = [sysfs / f"devices/system/cpu/cpu{number}" for number in sorted(usable)]
    cores = {_read(folder / "topology/thread_siblings_list") or folder for folder in folders}
    threads = min([len(usable), *_cgroup_quotas(sysfs / "fs/cgroup", cgroups)])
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


def _cgroup_quotas(root: Path, cgroups: str) -> Iterator[int]:
    """How many processors' time each cgroup of the process allows, and each above those.

    The runtime's `cores.h` follows the same rules.
    """
    for line in cgroups.splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            mounts, files = [root], ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mounts = [root / controllers, root / "cpu"]
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        for folder in (each for mount in mounts for each in _lineage(mount, path)):
            match " ".join(_read(folder / file) for file in files).split():
                case [quota, period] if quota.isdecimal() and period.isdecimal():
                    yield math.ceil(int(quota) / int(period))


def _lineage(mount: Path, path: str) -> list[Path]:
    """A container may have only its own part of the tree mounted, which drops a path's start."""
    parts = path.split("/")
    while parts and not os.access(mount.joinpath(*parts), os.F_OK):
        del parts[0]
    return [mount.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]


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
    query = llvm_library()[function]
    query.restype = ctypes.c_char_p
    return str(query().decode())


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
