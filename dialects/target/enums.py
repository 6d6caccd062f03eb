"""The enums that users reach as attributes of `Target`."""

from enum import Enum, auto


class Category(Enum):
    CPU = auto()
    GPU = auto()


class Architecture(Enum):
    HOST = auto()
    ARM = auto()
    X86 = auto()
    X86_64 = auto()
    AARCH64 = auto()


# These matter only on GPUs. They are here for the programs that name them.
Runtime = Enum("Runtime", "NONE DEFAULT OPENMP CUDA ROCM VULKAN")
MemorySpace = Enum("MemorySpace", "NONE GLOBAL SHARED PRIVATE MMA_FRAGMENT")
GridUnit = Enum("GridUnit", "BLOCK_X BLOCK_Y BLOCK_Z THREAD_X THREAD_Y THREAD_Z WARP_X WARP_Y")
