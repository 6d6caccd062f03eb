"""What an executor runs. A worker only passes each task on to a helper process of its own.

`multiprocessing` would run the user's script again, and refuses to start in Dask's workers.
"""

import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from importlib.metadata import version
from multiprocessing import Pipe
from pathlib import Path
from time import monotonic

from milliner.package.toolchain import python_command
from milliner.tuning.helper import last_line
from milliner.tuning.messages import Answer, Request, TuningError

_IDLE_SECONDS = 30  # Nothing tells a remote worker that a search is over.
_START = """from milliner.tuning import candidate_builder, helper, tasks
helper.serve(candidate_builder.warm_up)"""


class _Helper:
    def __init__(self, folder: Path) -> None:
        self.connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `stop` closes it.
        with theirs:
            self._process = subprocess.Popen(
                [*python_command(_START), str(theirs.fileno()), folder],
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # NumPy would start threads.
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the search to deal with.
            )

    def ask(self, request: Request, deadline: float) -> Answer:
        try:
            self.connection.send((request, deadline))
            answer: Answer = self.connection.recv()
        except (EOFError, OSError):
            self.stop()
            cause = last_line(self._log) or f"status {self._process.returncode}"
            raise TuningError(f"the process that measures has ended: {cause}") from None
        return answer

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def close(self) -> None:
        self.stop()
        self.connection.close()
        self._log.close()


class _HelperPool:
    """The helpers that this process has for one search, and the folder that they share."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="milliner-tuning-"))
        self.idle: list[_Helper] = []
        self.busy: set[_Helper] = set()
        self.timer: threading.Timer | None = None

    def receive(self, parcels: Mapping[str, bytes]) -> None:
        for name, data in parcels.items():
            staged = self.folder / f"{name}.{threading.get_ident()}"
            staged.write_bytes(data)
            staged.replace(self.folder / name)

    def acquire(self) -> _Helper:
        if self.timer:
            self.timer.cancel()
        helper = self.idle.pop() if self.idle else _Helper(self.folder)
        self.busy.add(helper)
        return helper

    def release(self, helper: _Helper, is_sound: bool, search: str) -> None:
        if is_sound and helper in self.busy:
            self.idle.append(helper)
        else:
            helper.close()
        self.busy.discard(helper)
        if not self.busy and search in _pools:
            self.timer = threading.Timer(_IDLE_SECONDS, dismiss, [search, True])
            self.timer.daemon = True
            self.timer.start()

    def interrupt(self) -> None:
        while self.busy:
            self.busy.pop().stop()

    def close(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.interrupt()
        for helper in self.idle:
            helper.close()
        shutil.rmtree(self.folder, ignore_errors=True)


_lock = threading.Lock()
_pools: dict[str, _HelperPool] = {}
_dismissed: set[str] = set()  # A thread may start a task just as its search ends.


def _forget() -> None:
    """A fork, such as a worker of a process pool, must not keep its parent's helpers alive."""
    global _lock
    _lock = threading.Lock()
    while _pools:
        _, pool = _pools.popitem()
        for helper in (*pool.idle, *pool.busy):
            helper.connection.close()


os.register_at_fork(after_in_child=_forget)


def perform(
    search: str, serial: int, release: str, request: Request, parcels: Mapping[str, bytes]
) -> tuple[Answer | None, float]:
    """Gives the answer, or None for want of a parcel, and the seconds that it took.

    `serial` keeps an executor from reusing the result of a like call.
    """
    start = monotonic()
    if (own := version("milliner")) != release:
        raise TuningError(f"a worker has Milliner {own}, and needs {release}")
    with _lock:
        if search in _dismissed:
            return None, 0
        pool = _pools[search] = _pools.get(search) or _HelperPool()
        helper = pool.acquire()
    answer, is_sound = None, False
    try:
        pool.receive(parcels)
        if all((pool.folder / name).exists() for name in request.parcel_names):
            answer = helper.ask(request, start + request.seconds)
        is_sound = True
    finally:
        with _lock:
            pool.release(helper, is_sound, search)
    return answer, monotonic() - start


def interrupt(search: str) -> None:
    """End the tasks that this process is running for a search."""
    with _lock:
        if search in _pools:
            _pools[search].interrupt()


def dismiss(search: str, only_if_idle: bool = False) -> None:
    """End the helpers that this process has for a search, and delete their files."""
    with _lock:
        if not only_if_idle:
            _dismissed.add(search)
        if search in _pools and not (only_if_idle and _pools[search].busy):
            _pools.pop(search).close()
