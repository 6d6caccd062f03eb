"""Keeping any executor busy with tasks, and getting past the loss of its workers."""

import itertools
import math
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from dataclasses import dataclass, field
from importlib.metadata import version
from time import monotonic
from typing import Any

from milliner.tuning import worker
from milliner.tuning.helper import Child
from milliner.tuning.messages import Answer, Request, TuningError
from milliner.tuning.record import Outcome

_ATTEMPTS = 4
_GRACE_SECONDS = 1.0  # For an answer to come back after its task was given up.
_TICK_SECONDS = 0.2


class ExecutorError(TuningError):
    """The executor can run no more tasks."""


@dataclass
class _Job:
    request: Request
    parcels: dict[str, memoryview]
    receive: Callable[[Answer], None]
    deadline: float
    failures: int = 0
    sent: float = 0
    returned: list[float] = field(default_factory=list)


class Dispatcher:
    """An executor does not say how many workers it has, and their number may change.

    So the number of tasks in flight grows until they begin to queue, and shrinks if they wait long.
    """

    def __init__(self, executor: Executor, tick: Callable[[], None]) -> None:
        self._executor, self._tick = executor, tick
        self._search, self._serials = uuid.uuid4().hex, itertools.count()
        self._release = version("milliner")
        self._jobs: dict[Future[Any], _Job] = {}
        self._delivered: set[str] = set()
        self._window, self._latency = 1, math.inf

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    @property
    def has_room(self) -> bool:
        return len(self._jobs) < self._window

    def submit(
        self, task: Callable[[Child], Any], deadline: float, receive: Callable[[Answer], None]
    ) -> None:
        """`receive` is called from `poll`, unless the task is abandoned or far past `deadline`."""
        job = _Job(*Request.of(task, deadline - monotonic()), receive, deadline)
        self._send(job, job.parcels.keys() - self._delivered)

    def ask(self, task: Callable[[Child], Any], deadline: float) -> Answer | None:
        """Wait for the answer to one task. None if no worker gave one in time."""
        answers: list[Answer] = []
        self.submit(task, deadline, answers.append)
        while not answers and any(job.receive == answers.append for job in self._jobs.values()):
            self.poll()
        return answers[0] if answers else None

    def poll(self, block: bool = True) -> None:
        """Pass on the answers that have come, or that come in a moment."""
        done, _ = wait(self._jobs, _TICK_SECONDS * block, FIRST_COMPLETED)
        for future in [each for each in self._jobs if each in done or each.cancelled()]:
            self._settle(future, self._jobs.pop(future))
        for future, job in list(self._jobs.items()):
            if monotonic() > job.deadline + _GRACE_SECONDS and not future.done():
                del self._jobs[future]
                future.cancel()
        self._tick()

    def abandon(self) -> None:
        """Drop every task. Those that run on other machines end at their time limits."""
        while self._jobs:
            self._jobs.popitem()[0].cancel()
        worker.interrupt(self._search)

    def close(self) -> None:
        self.abandon()
        worker.dismiss(self._search)

    def _send(self, job: _Job, names: set[str]) -> None:
        parcels = {name: job.parcels[name].tobytes() for name in names}
        self._delivered |= names
        job.sent, job.returned = monotonic(), []
        request = Request(job.request.task, job.request.parcel_names, job.deadline - job.sent)
        arguments = self._search, next(self._serials), self._release, request, parcels
        try:
            with warnings.catch_warnings():  # Dask warns of it, but a parcel is sent once.
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self._executor.submit(worker.perform, *arguments)
        except Exception as error:
            raise ExecutorError(f"the executor takes no more tasks: {error}") from error
        self._jobs[future] = job
        note = job.returned.append
        future.add_done_callback(lambda _: note(monotonic()))

    def _settle(self, future: Future[Any], job: _Job) -> None:
        try:
            answer, busy = future.result()
        except (Exception, CancelledError) as error:
            job.failures += 1
            if job.failures == _ATTEMPTS:
                fault = f"{type(error).__name__}: {error}"
                raise ExecutorError(f"a task failed {_ATTEMPTS} times, with {fault}") from error
            return self._send(job, set())
        if answer is None:
            return self._send(job, set(job.parcels))
        is_declined = answer.status is Outcome.NOT_TRIED and answer.reason
        if is_declined and job.failures + 1 < _ATTEMPTS:  # Another worker may have another CPU.
            job.failures += 1
            return self._send(job, set())
        self._adapt(min(job.returned, default=monotonic()) - job.sent - busy, busy)
        return job.receive(answer)

    def _adapt(self, delay: float, busy: float) -> None:
        self._latency = min(self._latency, delay)
        queued = delay - self._latency
        if queued > busy:
            self._window = max(self._window - 1, 1)
        elif queued < busy / 4 and len(self._jobs) + 1 >= self._window:
            self._window += 1
