"""The helper process. It imports the compiler once, and forks a child for each task.

So a task starts in milliseconds, and nothing that it damages outlives it. The helper has one
thread, which makes forking safe. If its owner dies, it deletes their folder and ends.
"""

import gc
import os
import resource
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from time import monotonic
from typing import IO, NoReturn

from milliner.dialects.errors import MillinerError
from milliner.package.timing_host import cpu_name
from milliner.tuning.messages import Answer, Request
from milliner.tuning.record import Outcome

_LONGEST_TIMER = 1e8


class Failure(Exception):
    """Ends a task with a status other than OK."""

    def __init__(self, status: Outcome, reason: str) -> None:
        self.status, self.reason = status, reason


@dataclass
class Child:
    """What a task is given. Files in `folder` last from one task to the next."""

    folder: Path
    deadline: float
    helper: Connection
    step: str = "starting"

    def begin(self, step: str, limit: float = _LONGEST_TIMER) -> None:
        """The process dies, wherever it is, if it has not begun another step in `limit` seconds."""
        self.step, left = step, self.deadline - monotonic()
        late = Answer(cpu_name(), Outcome.TIMED_OUT, f"{step} took more than {limit:.3g} s")
        self.helper.send((step, late if limit < left else Answer(cpu_name(), Outcome.NOT_TRIED)))
        signal.setitimer(signal.ITIMER_REAL, max(min(limit, left, _LONGEST_TIMER), 1e-3))


def _supervise(request: Request, deadline: float, owner: Connection, folder: Path) -> Answer:
    reader, writer = Pipe(duplex=False)
    step, answer = "starting", Answer(cpu_name(), Outcome.NOT_TRIED)
    with tempfile.TemporaryFile() as said:
        if not (process := os.fork()):
            try:
                owner.close()
                os.dup2(said.fileno(), 2)
                _work(request, Child(folder, deadline, writer))
            finally:
                os._exit(1)
        try:
            writer.close()
            with suppress(EOFError, OSError):
                while wait([reader, owner]) == [reader]:  # Only the owner's end wakes `owner`.
                    step, answer = reader.recv()
        finally:
            for kill in (os.kill, os.killpg):  # The group has the tools that it started.
                with suppress(OSError):
                    kill(process, signal.SIGKILL)
            ending = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        if not step or ending == -signal.SIGALRM:
            return answer
        cause = signal.strsignal(-ending) if ending < 0 else f"exit status {ending}"
        words = last_line(said)
        return Answer(cpu_name(), Outcome.CRASHED, f"{step}: {cause}" + f" ({words})" * bool(words))


def last_line(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2][:200]


def _work(request: Request, child: Child) -> NoReturn:
    os.setpgid(0, 0)
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    status, reason, value = Outcome.OK, "", None
    try:
        child.begin(child.step)
        value = request.open(child.folder)(child)
    except Failure as failure:
        status, reason = failure.status, failure.reason
    except MillinerError as error:
        status, reason = Outcome.REFUSED, str(error)
    except Exception as error:
        status, reason = Outcome.CRASHED, f"{child.step}: {type(error).__name__}: {error}"
    signal.setitimer(signal.ITIMER_REAL, 0)
    child.helper.send(("", Answer(cpu_name(), status, reason, value)))
    os._exit(0)


def serve(warm_up: Callable[[], None]) -> None:
    """The command line has the descriptor of the connection to the owner, and the folder."""
    owner, folder = Connection(int(sys.argv[1])), Path(sys.argv[2])
    tempfile.tempdir = str(folder)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    warm_up()
    gc.freeze()  # Or each child's collector would copy every page.
    try:
        while True:
            request, deadline = owner.recv()
            owner.send(_supervise(request, deadline, owner, folder))
    except (EOFError, ConnectionError):
        shutil.rmtree(folder, ignore_errors=True)
