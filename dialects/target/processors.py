"""What LLVM knows of processors: their names and their instruction sets."""

import re
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache

from milliner.dialects.llvm_library import folder_of
from milliner.dialects.llvm_tools import require_success, run_tool
from milliner.dialects.machine import Machine

TRIPLES = {"x86_64": "x86_64-linux", "aarch64": "aarch64-linux", "arm": "arm-linux-gnueabihf"}

# The extensions that LLVM uses unasked. It needs an intrinsic to use any other.
X86_FEATURES = (
    *("sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "sse4a", "popcnt", "lzcnt", "movbe"),
    *("bmi", "bmi2", "tbm", "avx", "avx2", "fma", "fma4", "xop", "f16c", "gfni"),
    *("avxvnni", "avxifma", "avxvnniint8", "avxneconvert"),
    *("avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl", "avx512vbmi", "avx512vbmi2"),
    *("avx512ifma", "avx512vnni", "avx512bitalg", "avx512vpopcntdq", "avx512bf16", "avx512fp16"),
)
AARCH64_FEATURES = ("neon", "fp-armv8")
# The optional ones, each with its word and bit among Linux's AT_HWCAP and AT_HWCAP2.
AARCH64_EXTENSIONS = {"dotprod": (0, 20), "i8mm": (1, 13), "bf16": (1, 14)}


@cache
def cpu_names(architecture: str) -> tuple[str, ...]:
    listing = _run("llc", f"-mtriple={TRIPLES[architecture]}", "-mcpu=help")
    require_success(listing, "llc")
    return tuple(re.findall(r"^  (\S+) +- Select the \S+ processor", listing.stderr, re.MULTILINE))


@cache
def x86_features(cpu: str) -> tuple[str, ...] | None:
    """The extensions of an x86 processor, or None if it cannot run 64-bit code."""
    return _features("x86_64", cpu, X86_FEATURES, base="x86-64")


@cache
def aarch64_extensions(cpu: str) -> tuple[str, ...]:
    return _features("aarch64", cpu, [*AARCH64_EXTENSIONS], base=cpu) or ()


def _features(
    architecture: str, cpu: str, candidates: Sequence[str], base: str
) -> tuple[str, ...] | None:
    """No tool prints them, but LLVM inlines a function only into one that has all its features."""
    callees = "".join(
        f'define void @"{feature}"() "target-cpu"="{base}" "target-features"="+{feature}" '
        "{ ret void }\n"
        for feature in candidates
    )
    calls = "".join(f'call void @"{feature}"()\n' for feature in candidates)
    caller = f'define void @caller() "target-cpu"="{cpu}" {{\n{calls}ret void }}'
    options = f"-mtriple={TRIPLES[architecture]}", "-passes=inline", "-S"
    inlined = _run("opt", *options, text=callees + caller)
    if inlined.returncode:
        return None
    missing = re.findall(r'call void @"?([\w.]+)', inlined.stdout)
    return tuple(feature for feature in candidates if feature not in missing)


def describe(architecture: str, cpu: str, features: Iterable[str] | None = None) -> Machine:
    """A processor with the vector registers of `features`, by default those of `cpu`."""
    if architecture == "arm":  # Its vector unit flushes subnormal numbers to zero.
        return Machine(architecture, cpu, (), vector_bytes=0, vector_registers=0)
    if architecture == "aarch64":
        offered = (*AARCH64_FEATURES, *(aarch64_extensions(cpu) if features is None else features))
        return Machine(architecture, cpu, offered, vector_bytes=16, vector_registers=32)
    offered = tuple((x86_features(cpu) or ()) if features is None else features)
    width = 64 if "avx512f" in offered else 32 if "avx" in offered else 16
    return Machine(architecture, cpu, offered, width, vector_registers=32 if width == 64 else 16)


def baseline_machine(architecture: str) -> Machine:
    """What every processor of an architecture can run."""
    cpu = {"x86_64": "x86-64", "aarch64": "generic", "arm": "arm1176jzf-s"}[architecture]
    return describe(architecture, cpu, ["sse2"] if architecture == "x86_64" else [])


def _run(tool: str, *options: str, text: str = "") -> subprocess.CompletedProcess[str]:
    return run_tool([folder_of("llvm") / "bin" / tool, *options], tool, text=text)
