"""The loop language's enums and named constants."""

import math
from enum import Enum, auto
from typing import Final


class Role(Enum):
    """Who owns an array or scalar, and which way its values flow."""

    CONST = auto()
    INPUT = auto()
    INPUT_OUTPUT = auto()
    OUTPUT = auto()
    TEMP = auto()


class Layout(Enum):
    FIRST_MAJOR = auto()  # As in C.
    LAST_MAJOR = auto()  # As in Fortran.
    DEFERRED = auto()  # Left to `Array.deferred_layout`.

    def to_numpy_order(self) -> str | None:
        """The `order` that NumPy's functions take, if there is one."""
        return {Layout.FIRST_MAJOR: "C", Layout.LAST_MAJOR: "F"}.get(self)


class AllocateFlags(Enum):
    """Where a TEMP array would like to live. The compiler decides, by its size."""

    NONE = auto()
    GLOBAL = auto()
    STACK = auto()
    HEAP = auto()
    THREAD_LOCAL = auto()


class _Automatic(Enum):
    AUTO = auto()

    def __repr__(self) -> str:
        return self.name


AUTO: Final = _Automatic.AUTO
inf: Final = math.inf
k_dynamic_size: Final = -1


# The rest have no effect on a CPU. They are here for the programs that name them.
CacheIndexing = Enum(
    "CacheIndexing", "GLOBAL_TO_PHYSICAL LOGICAL_TO_PHYSICAL LOGICAL_TO_GLOBAL NONE"
)
CacheStrategy = Enum("CacheStrategy", "BLOCKED STRIPED")
MMASchedulingPolicy = Enum("MMASchedulingPolicy", "PASS_ORDER BLOCK_ORDER")
MMAFragmentOp = Enum("MMAFragmentOp", "NONE ReLU ReLU_NoConditional SET SCALE")
MMAShape = Enum(
    "MMAShape",
    """M64xN64xK1_B4 M64xN64xK1_B2 M64xN64xK2_B4 M64xN64xK2_B2 M64xN64xK4_B4 M64xN64xK4_B2
    M32xN32xK2_B1 M32xN32xK4_B1 M32xN32xK8_B1 M16xN16xK4_B1 M16xN16xK8_B1 M16xN16xK16_B1
    M32xN8xK16_B1 M8xN32xK16_B1""",
)
