"""The installed commands. They are ready for Ctrl-C before their slow imports begin."""

import io
import signal
import sys
from importlib import import_module

from milliner.tools.interrupts import run_quietly


def milliner() -> int:
    return _run("milliner.tools.cli")


def milliner_opt() -> int:
    return _run("milliner.tools.opt")


def _run(module: str) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names may hold what its encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return run_quietly(lambda: import_module(module).main())
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # There is nothing left to interrupt.
