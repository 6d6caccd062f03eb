"""Every name that `import milliner` offers."""

from milliner.dialects.errors import InputError, MillinerError, ScheduleWarning, UnsupportedError
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.target import KNOWN_CPUS, KNOWN_DEVICES, KNOWN_GPUS, Target
from milliner.onnx import from_onnx
from milliner.package.call import CallError
from milliner.package.loader import Library, load
from milliner.package.package import Package
from milliner.package.toolchain import BuildError

__all__ = [
    "KNOWN_CPUS",
    "KNOWN_DEVICES",
    "KNOWN_GPUS",
    "BuildError",
    "CallError",
    "InputError",
    "Library",
    "MillinerError",
    "Package",
    "ScalarType",
    "ScheduleWarning",
    "Target",
    "UnsupportedError",
    "from_onnx",
    "load",
]
