"""What the searches of one call to `tune` share: the clock, the record and the executor."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any

from milliner.dialects.target import Target
from milliner.package.disk_cache import compiler_digest
from milliner.package.progress import is_shown, progress
from milliner.tuning.dispatch import Dispatcher, ExecutorError
from milliner.tuning.helper import Child
from milliner.tuning.messages import Answer, TuningError
from milliner.tuning.portable import digest_of
from milliner.tuning.record import Outcome, Record

TIME_LIMIT = 10.0
_MOST_LOCAL_WORKERS = 4  # More would mostly measure each other.
_SAVE_SECONDS = 1.0
_LINE_SECONDS = 5.0
_LEAST_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Settings:
    budget: float
    threads: int
    threads_were_given: bool
    time_limit: float = TIME_LIMIT
    tolerance: float | None = None
    executor: Executor | None = None
    progress: bool = True

    @property
    def setup(self) -> str:
        return digest_of(compiler_digest(), self.tolerance)


class Session:
    def __init__(self, settings: Settings, record: Record) -> None:
        self.settings, self.record = settings, record
        self.subject = self.status = ""  # For the progress display.
        self.patience = max(10 * settings.budget, _LEAST_PATIENCE_SECONDS)
        self.was_interrupted = False
        self.start = self._saved = self._printed = monotonic()
        self.dispatcher: Dispatcher
        self._show: Callable[[str, float], None] = lambda status, done: None

    @contextmanager
    def running(self, has_result: Callable[[], bool]) -> Iterator[None]:
        """Ctrl-C only ends the block. So does a broken executor, once there is a result."""
        try:
            with self._equipped():
                yield
        except KeyboardInterrupt:
            self.was_interrupted = True
        except ExecutorError as error:
            if not has_result():
                raise
            warnings.warn(f"tuning ended early: {error}", RuntimeWarning, stacklevel=5)

    @contextmanager
    def _equipped(self) -> Iterator[None]:
        settings = self.settings
        with ExitStack() as stack:
            stack.callback(self.record.save)
            executor = settings.executor or stack.enter_context(_local_pool(settings.threads))
            self.dispatcher = Dispatcher(executor, self.tick)
            stack.callback(self.dispatcher.close)
            if settings.progress and is_shown():
                self._show = stack.enter_context(progress("Tuning", settings.budget))
            elif settings.progress and sys.stderr:
                self._show = self._print
            yield

    def tick(self) -> None:
        self._show(self.subject + self.status, monotonic() - self.start)
        if (now := monotonic()) > self._saved + _SAVE_SECONDS:
            self.record.save()
            self._saved = now + 20 * (monotonic() - now)  # A large record is saved less often.

    def ask(self, task: Callable[[Child], Any], status: str) -> Answer:
        """Run a task that the search cannot do without, even if that overruns the budget."""
        answer = self.ask_until(task, status, math.inf)
        assert answer is not None
        return answer

    def ask_until(self, task: Callable[[Child], Any], status: str, cutoff: float) -> Answer | None:
        """The same, but gives None if it is not done by then."""
        before, self.status = self.status, status
        answer = self.dispatcher.ask(task, min(monotonic() + self.patience, cutoff))
        if monotonic() >= cutoff and (answer is None or answer.status is Outcome.NOT_TRIED):
            return None
        if answer is None:
            raise ExecutorError(f"no worker answered in {self.patience:.0f} s, while {status}")
        if answer.status is Outcome.NOT_TRIED:
            too_long = f"{status} took more than {self.patience:.0f} s: tune smaller sizes"
            raise TuningError(answer.reason or too_long)
        self.status = before
        return answer

    def _print(self, status: str, elapsed: float) -> None:
        """In a notebook or a log, a line now and then."""
        if monotonic() > self._printed + max(_LINE_SECONDS, self.settings.budget / 20):
            self._printed = monotonic()
            print(f"Tuning, {elapsed:.0f} of {self.settings.budget:g} s: {status}", file=sys.stderr)


def _local_pool(threads: int) -> Executor:
    return ThreadPoolExecutor(min(max(Target.HOST.num_cores // threads, 1), _MOST_LOCAL_WORKERS))
