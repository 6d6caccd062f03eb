"""Tuning the slowest kernels of a graph, each alone, and then checking them in the whole model."""

from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

from milliner._units import duration
from milliner.dialects.machine import Machine
from milliner.dialects.program import Program
from milliner.package.timing_host import cpu_name
from milliner.pipeline import Pipeline
from milliner.tuning.ledger import Ledger
from milliner.tuning.messages import Answer, TuningError
from milliner.tuning.model_kernels import Model, with_tuning
from milliner.tuning.record import Choices, Key, Outcome, target_key
from milliner.tuning.result import Tuning, describe
from milliner.tuning.search import Search
from milliner.tuning.session import Session
from milliner.tuning.tasks import ProfileModels, greet

_SLOT_SECONDS = 6.0  # Less would hardly find a gain in one kernel.
_MOST_SLOTS = 1000
_PROFILE_SECONDS = 0.5
_CHECK_SHARE, _LONGEST_CHECK = 0.08, 30.0


def tune_graph(
    program: Program,
    machine: Machine,
    pipeline: Pipeline,
    inputs: Mapping[str, Any],
    session: Session,
) -> Tuning:
    """The best is a copy of `program` that carries the choices for its kernels."""
    lowered = with_tuning(program, {})
    lowered.machine = machine
    tuner = _Tuner(Model(lowered, pipeline), machine, session)
    if session.settings.budget and tuner.model.kernels:
        with session.running(has_result=lambda: bool(tuner.ledgers)):
            tuner.run(inputs)
    return tuner.result(program)


class _Tuner:
    def __init__(self, model: Model, machine: Machine, session: Session) -> None:
        self.model, self._machine, self._session = model, machine, session
        self.ledgers: dict[str, Ledger] = {}  # Of the kernels that were searched this time.
        self._threads = self._threads_to_use()
        self._chosen = self._recorded(cpu_name())
        self._lines: list[str] = []
        self._seconds: float | None = None
        self._speedup: float | None = None

    def run(self, inputs: Mapping[str, Any]) -> None:
        """The model is built twice, even if that takes more than the budget."""
        session, settings = self._session, self._session.settings
        examples = self.model.examples(inputs)
        cpu = session.ask(greet, "waiting for a worker").cpu
        self._chosen, start = self._recorded(cpu), monotonic()
        sources = [self.model.source(self._chosen)]
        task = ProfileModels(sources, examples, self._threads, _PROFILE_SECONDS, settings.tolerance)
        if (answer := session.ask(task, "profiling the model")).status is not Outcome.OK:
            advice = "If it needs special values, give it inputs"
            raise TuningError(f"the model fails: {answer.reason}. {advice}")
        (profile,), building = answer.value, monotonic() - start
        self._seconds = profile.seconds

        timing = min(max(_CHECK_SHARE * settings.budget, _PROFILE_SECONDS), _LONGEST_CHECK)
        left = session.start + settings.budget - monotonic() - building - timing
        try:
            self._search(profile.kernels, max(left, 0), cpu)
            session.subject = ""
        except KeyboardInterrupt:
            session.was_interrupted = True
            session.subject = "Ctrl-C again skips "
        if winners := self._new_winners():
            sources.append(self.model.source(self._chosen | winners))
            checking = replace(task, seconds=timing)
            self._accept(winners, session.ask(checking, "checking the whole model"))
        for kernel, ledger in self.ledgers.items():
            if ledger.entries:
                ledger.entries[ledger.home].best = self._chosen.setdefault(kernel, {})

    def result(self, program: Program) -> Tuning:
        tuned = {kernel: choices for kernel, choices in self._chosen.items() if choices}
        trials = [trial for ledger in self.ledgers.values() for trial in ledger.trials()]
        count = f"{len(tuned)} of {len(self.model.kernels)} kernels"
        summary = f"Tuned schedules for {count}, on {self._threads} thread(s)"
        if not self.model.kernels:
            summary = "There is nothing to tune: no kernel is waiting for a schedule"
        elif not self._chosen and not self._session.settings.budget:
            summary = "The record has none of these kernels, for this target and these threads"
        if trials:
            summary += f", after {len(trials)} trial(s)"
        if self._seconds:
            summary += f": {duration(self._seconds)} a call"
        if self._speedup:
            summary += f", {self._speedup:.3f}x as fast as before"
        best, summary = with_tuning(program, tuned), "\n".join([*self._lines, summary])
        interrupted = self._session.was_interrupted
        return Tuning(best, {}, self._seconds, self._speedup, trials, summary, interrupted)

    def _threads_to_use(self) -> int:
        """A build that only reads a record may run on a machine with other cores."""
        settings, target = self._session.settings, target_key(self._machine)
        if settings.budget or settings.threads_were_given:
            return settings.threads
        keys = self._session.record.entries
        known = (k.threads for k in keys if k.kernel in self.model.kernels and k.target == target)
        return min(known, key=lambda n: abs(n - settings.threads), default=settings.threads)

    def _key(self, kernel: str, cpu: str) -> Key:
        return Key(kernel, target_key(self._machine), self._threads, cpu)

    def _recorded(self, cpu: str) -> dict[str, Choices]:
        record = self._session.record
        found = {name: record.decided(self._key(name, cpu)) for name in self.model.kernels}
        return {name: record.entries[key].best or {} for name, key in found.items() if key}

    def _search(self, times: Mapping[str, float], seconds: float, cpu: str) -> None:
        end, slots = monotonic() + seconds, self._slots(times, seconds, cpu)
        for done, kernel in enumerate(list(slots), 1):
            allowed = (end - monotonic()) / sum(slots.values()) * slots.pop(kernel)
            if allowed > 0 or not self.ledgers:
                self._session.subject = f"kernel {done}/{done + len(slots)}, "
                space = self.model.space(kernel)
                ledger = self.ledgers[kernel] = Ledger(self._session, space, self._machine)
                Search(self._session, space, ledger, saves_best=False).run(max(allowed, 0))

    def _slots(self, times: Mapping[str, float], seconds: float, cpu: str) -> dict[str, int]:
        """Shares in proportion to the kernels' times, counting what earlier searches spent."""
        entries, setup = self._session.record.entries, self._session.settings.setup
        had = dict.fromkeys(self.model.kernels, 0.5)
        for kernel in had:
            if (entry := entries.get(self._key(kernel, cpu))) and entry.setup == setup:
                had[kernel] += entry.spent / _SLOT_SECONDS
        count, slots = min(max(int(seconds / _SLOT_SECONDS), 1), _MOST_SLOTS), dict[str, int]()
        while had and sum(slots.values()) < count:
            kernel = max(had, key=lambda name: times.get(name, 0) / had[name])
            if self.model.has_knobs(kernel):
                had[kernel] += max(seconds / count / _SLOT_SECONDS, 1)
                slots[kernel] = slots.get(kernel, 0) + 1
            else:
                del had[kernel]
        return slots

    def _new_winners(self) -> dict[str, Choices]:
        winners = {}
        for kernel, ledger in self.ledgers.items():
            code = ledger.winner()
            if code and ledger.verdicts[code].choices != self._chosen.get(kernel, {}):
                winners[kernel] = ledger.verdicts[code].choices
        return winners

    def _accept(self, winners: Mapping[str, Choices], answer: Answer) -> None:
        """A kernel keeps its new schedule only if that is faster in the model too."""
        if answer.status is not Outcome.OK:
            self._lines.append(f"The new schedules are dropped: {answer.status}: {answer.reason}")
            return
        before, after = answer.value
        gains = {name: before.kernels[name] - after.kernels[name] for name in winners}
        kept = {name: choices for name, choices in winners.items() if gains[name] > 0}
        seconds = after.seconds + sum(gain for gain in gains.values() if gain < 0)
        self._seconds = before.seconds
        if not kept or seconds >= before.seconds:
            self._lines.append("The new schedules are dropped: the whole model is no faster")
            return
        self._chosen |= kept
        self._seconds, self._speedup = seconds, before.seconds / seconds
        for name, choices in kept.items():
            change = f"{duration(before.kernels[name])} to {duration(after.kernels[name])}"
            self._lines.append(f"{name}: {change}, with {describe(choices)}")
