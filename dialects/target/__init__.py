"""The processor that a function is built for."""

from milliner.dialects.target.known import KNOWN_CPUS, KNOWN_DEVICES, KNOWN_GPUS
from milliner.dialects.target.processors import baseline_machine
from milliner.dialects.target.target import Target

__all__ = ["KNOWN_CPUS", "KNOWN_DEVICES", "KNOWN_GPUS", "Target", "baseline_machine"]
