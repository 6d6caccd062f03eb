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


class Runtime(Enum):
    NONE = auto()
    DEFAULT = auto()
    OPENMP = auto()
    CUDA = auto()
    ROCM = auto()
    VULKAN = auto()


class MemorySpace(Enum):
    NONE = auto()
    GLOBAL = auto()
    SHARED = auto()
    PRIVATE = auto()
    MMA_FRAGMENT = auto()


class GridUnit(Enum):
    BLOCK_X = auto()
    BLOCK_Y = auto()
    BLOCK_Z = auto()
    THREAD_X = auto()
    THREAD_Y = auto()
    THREAD_Z = auto()
    WARP_X = auto()
    WARP_Y = auto()
