"""Every name that `import milliner` offers."""

from milliner.dialects.errors import InputError, MillinerError, ScheduleWarning, UnsupportedError
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.target import KNOWN_CPUS, KNOWN_DEVICES, KNOWN_GPUS, Target
from milliner.onnx import from_onnx
from milliner.package.loader import load
from milliner.package.package import Package

__all__ = [
    "KNOWN_CPUS",
    "KNOWN_DEVICES",
    "KNOWN_GPUS",
    "InputError",
    "MillinerError",
    "Package",
    "ScalarType",
    "ScheduleWarning",
    "Target",
    "UnsupportedError",
    "from_onnx",
    "load",
]
