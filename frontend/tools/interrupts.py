"""Ctrl-C ends a command quietly, with status 130, wherever it arrives."""

import signal
import threading
import traceback
from collections.abc import Callable
from types import FrameType

_INTERRUPTED = 130
_RETRY_SECONDS = 0.05


def run_quietly(command: Callable[[], int]) -> int:
    """Native code may turn an interrupt into any other error."""
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    is_ours = is_default and threading.current_thread() is threading.main_thread()
    is_interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        if frame and _is_loading_native_code(frame):
            retry = threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number])
            retry.daemon = True
            retry.start()
        else:
            raise KeyboardInterrupt

    try:
        if is_ours:
            signal.signal(signal.SIGINT, interrupt)
        return command()
    except BaseException as error:
        if is_interrupted or isinstance(error, KeyboardInterrupt):
            return _INTERRUPTED
        raise
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_loading_native_code(frame: FrameType) -> bool:
    """An extension module that is interrupted as it starts may print a traceback, or abort."""
    names = (each.f_code.co_qualname for each, _ in traceback.walk_stack(frame))
    return any(name.startswith("ExtensionFileLoader.") for name in names)
