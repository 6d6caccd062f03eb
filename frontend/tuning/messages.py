"""What travels between a search and the processes that measure for it."""

from __future__ import annotations

import hashlib
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from milliner.dialects.errors import MillinerError
from milliner.tuning.record import Outcome

_PARCEL_BYTES = 1 << 16


class TuningError(MillinerError, RuntimeError):
    """Nothing could be measured, or no candidate gave the right result."""


@dataclass(frozen=True)
class Request:
    """A pickled task. Its large arrays (parcels) go out of band, once to each worker."""

    task: bytes
    parcel_names: tuple[str, ...]
    seconds: float  # It is given up after so long.

    @staticmethod
    def of(task: object, seconds: float) -> tuple[Request, dict[str, memoryview]]:
        parcels: list[tuple[str, memoryview]] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if (data := buffer.raw()).nbytes < _PARCEL_BYTES:
                return True
            parcels.append((hashlib.sha256(data).hexdigest(), data))
            return False

        pickled = pickle.dumps(task, protocol=5, buffer_callback=stays_inside)
        return Request(pickled, tuple(name for name, _ in parcels), seconds), dict(parcels)

    def open(self, folder: Path) -> Any:
        parcels = [np.memmap(folder / name, np.uint8, "r").data for name in self.parcel_names]
        return pickle.loads(self.task, buffers=parcels)


@dataclass(frozen=True)
class Answer:
    cpu: str
    status: Outcome
    reason: str = ""
    value: Any = None
