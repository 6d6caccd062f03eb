"""An import path that programs written for Accera use."""

from milliner.dialects.target import KNOWN_CPUS, KNOWN_DEVICES, KNOWN_GPUS, Target
from milliner.dialects.target.enums import GridUnit

__all__ = ["KNOWN_CPUS", "KNOWN_DEVICES", "KNOWN_GPUS", "GridUnit", "Target"]
