"""The installed commands. They are ready for Ctrl-C before their slow imports begin."""

import gc
import io
import signal
import sys
from importlib import import_module

from milliner.tools.interrupts import run_quietly

_YOUNG_OBJECTS = 100_000  # A compiler makes many that last, and few cycles.


def milliner() -> int:
    return _run("milliner.tools.cli")


def milliner_opt() -> int:
    return _run("milliner.tools.opt")


def _run(module: str) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may hold what its encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        return run_quietly(lambda: import_module(module).main())
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # There is nothing left to interrupt.
        gc.freeze()  # Nor any need to collect what the system is about to take back.
