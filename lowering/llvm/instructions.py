"""The optional instructions that generated code may use, and how a library checks for them.

Code is compiled for an architecture's baseline plus the features listed here, and is only tuned
for the named CPU. So the check at a function's entry covers every instruction that follows.
"""

from collections import defaultdict

from milliner.dialects.machine import Machine
from milliner.dialects.target.processors import AARCH64_EXTENSIONS

# Each feature's word and bit in the runtime's `milliner_cpu_has`.
FEATURE_WORDS = 6
_LEAF_1_ECX, _LEAF_7_EBX, _LEAF_7_ECX, _LEAF_7_EDX, _LEAF_7_1_EAX, _EXTENDED_ECX = range(6)

_FEATURES: dict[str, dict[str, tuple[int, int]]] = {
    "x86_64": {
        "sse3": (_LEAF_1_ECX, 0),
        "ssse3": (_LEAF_1_ECX, 9),
        "fma": (_LEAF_1_ECX, 12),
        "sse4.1": (_LEAF_1_ECX, 19),
        "sse4.2": (_LEAF_1_ECX, 20),
        "popcnt": (_LEAF_1_ECX, 23),
        "avx": (_LEAF_1_ECX, 28),
        "f16c": (_LEAF_1_ECX, 29),
        "bmi": (_LEAF_7_EBX, 3),
        "avx2": (_LEAF_7_EBX, 5),
        "bmi2": (_LEAF_7_EBX, 8),
        "avx512f": (_LEAF_7_EBX, 16),
        "avx512dq": (_LEAF_7_EBX, 17),
        "avx512cd": (_LEAF_7_EBX, 28),
        "avx512bw": (_LEAF_7_EBX, 30),
        "avx512vl": (_LEAF_7_EBX, 31),
        "avx512vbmi": (_LEAF_7_ECX, 1),
        "avx512vnni": (_LEAF_7_ECX, 11),
        "avx512fp16": (_LEAF_7_EDX, 23),
        "avxvnni": (_LEAF_7_1_EAX, 4),
        "avx512bf16": (_LEAF_7_1_EAX, 5),
        "lzcnt": (_EXTENDED_ECX, 5),
    },
    "aarch64": AARCH64_EXTENSIONS,  # NEON and FMA are in the baseline.
    "arm": {},
}


def used_features(machine: Machine) -> list[str]:
    return [name for name in _FEATURES[machine.architecture] if name in machine.features]


def feature_masks(machine: Machine) -> dict[int, int]:
    """The bits that must be set, by word."""
    masks: dict[int, int] = defaultdict(int)
    for name in used_features(machine):
        word, bit = _FEATURES[machine.architecture][name]
        masks[word] |= 1 << bit
    return masks
