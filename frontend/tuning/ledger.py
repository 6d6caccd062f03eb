"""All that is known of one kernel's candidates, kept apart by the CPU that measured it."""

import math

from milliner.dialects.machine import Machine
from milliner.package.timing_host import cpu_name
from milliner.tuning.forecast import Sample
from milliner.tuning.messages import Answer
from milliner.tuning.portable import digest_of
from milliner.tuning.record import Choices, Entry, Heat, Key, Outcome, Verdict, target_key
from milliner.tuning.result import Trial
from milliner.tuning.search_space import Grid, Identity, SearchSpace, identity
from milliner.tuning.session import Session
from milliner.tuning.standings import Standings


class Ledger:
    """One CPU is `home`: this machine's if a worker has it, or else the first to answer.

    Its timings steer the search and pick the winner. The others only nominate their own best.
    """

    def __init__(self, session: Session, space: SearchSpace, machine: Machine) -> None:
        self._session, self._space = session, space
        self._key = Key(space.kernel, target_key(machine), session.settings.threads, cpu_name())
        self._standings: dict[str, Standings] = {}
        self.entries: dict[str, Entry] = {}  # By CPU.
        self.verdicts: dict[str, Verdict] = {}  # By code.
        self.codes: dict[Identity, str] = {}  # Different choices may give the same code.
        # Where the plain nest failed. Other inputs may mend that, so it stays out of the record.
        self.unchecked: dict[Identity, Answer] = {}

    @property
    def home(self) -> str:
        return cpu_name() if cpu_name() in self.entries else next(iter(self.entries), "")

    @property
    def best(self) -> Choices | None:
        """The recorded winner, which may be from an earlier search."""
        best = self.entries[self.home].best if self.entries else None
        return best if best is not None and self._space.has(best) else None

    def join(self, cpu: str) -> Entry:
        """Take up a CPU's entry, to add to it."""
        if cpu not in self.entries:
            entry = self._session.record.edit(self._key._replace(cpu=cpu))
            if entry.setup != (setup := self._session.settings.setup):
                entry.setup, entry.spent, entry.candidates, entry.heats = setup, 0, {}, []
            self._adopt(cpu, entry)
        return self.entries[cpu]

    def recall(self) -> None:
        """Take up the entry that suits this machine best, only to read it."""
        if key := self._session.record.decided(self._key):
            self._adopt(key.cpu, self._session.record.entries[key])

    def judge(self, cpu: str, code: str, verdict: Verdict) -> None:
        self.join(cpu).candidates[code] = self.verdicts[code] = verdict

    def refuse(self, choices: Choices, reason: str) -> None:
        """These choices give no code, so their key is a digest of the choices."""
        limit, code = self._session.settings.time_limit, digest_of(sorted(choices.items()))
        self.codes[identity(choices)] = code
        self.judge(self.home, code, Verdict(choices, choices, Outcome.REFUSED, reason, limit))

    def add(self, cpu: str, heat: Heat) -> None:
        entry = self.join(cpu)
        entry.candidates |= {code: self.verdicts[code] for code in heat.seconds}
        entry.heats.append(heat)
        self._standings.pop(cpu, None)

    def standings(self, cpu: str = "") -> Standings:
        if (cpu := cpu or self.home) not in self._standings:
            self._standings[cpu] = Standings(self.entries[cpu].heats if self.entries else [])
        return self._standings[cpu]

    def ranking(self, cpu: str = "") -> list[str]:
        """The codes that were right, and were timed on a CPU. The lowest upper bound is first."""
        standings = self.standings(cpu)
        return sorted(filter(self.is_right, standings.seconds), key=standings.at_worst)

    def is_right(self, code: str | None) -> bool:
        return code in self.verdicts and self.verdicts[code].status is Outcome.OK

    @property
    def baseline(self) -> str | None:
        """The code of the automatic schedule, once it is known to be right."""
        choices = self._space.baseline
        code = None if choices is None else self.codes.get(identity(choices))
        return code if self.is_right(code) else None

    def winner(self, cpu: str = "") -> str | None:
        standings, baseline = self.standings(cpu), self.baseline
        ranking = self.ranking(cpu)
        proven = (
            each for each in ranking if not baseline or standings.is_surely_faster(each, baseline)
        )
        return next(proven, baseline)

    def speedup(self, code: str | None) -> float | None:
        seconds, baseline = self.standings().seconds, self.baseline
        return (
            seconds[baseline] / seconds[code] if baseline in seconds and code in seconds else None
        )

    def samples(self) -> list[Sample]:
        standings = self.standings()
        return [
            Sample(verdict.values, standings.seconds[code], standings.error(code))
            if code in standings.seconds
            else Sample(verdict.values, math.inf, 0)
            for code, verdict in self.verdicts.items()
            if code in standings.seconds or verdict.status is not Outcome.OK
        ]

    def trials(self) -> list[Trial]:
        """By CPU, the fastest first. Then those that failed, and those that were not tried."""
        grid = self._space.points if isinstance(self._space, Grid) else None
        judged = (identity(each.choices) for each in self.verdicts.values())
        points = grid or {key: dict(sorted(key)) for key in (*judged, *self.unchecked)}
        cpus, kernel = sorted(self.entries, key=lambda cpu: cpu != self.home), self._space.kernel
        timed: list[Trial] = []
        others: list[Trial] = []
        for key, choices in points.items():
            verdict = self.verdicts.get(code := self.codes.get(key, ""))
            if verdict is None:
                plain = self.unchecked.get(key)
                reason = f"the plain nest failed: {plain.reason}" if plain else ""
                others.append(Trial(kernel, choices, Outcome.NOT_TRIED, None, reason))
                continue
            for cpu in (cpu for cpu in cpus if code in self.entries[cpu].candidates):
                seconds = self.standings(cpu).seconds.get(code)
                trial = Trial(kernel, choices, verdict.status, seconds, verdict.reason, cpu)
                (others if seconds is None else timed).append(trial)
        timed.sort(key=lambda each: (cpus.index(each.cpu), each.seconds))
        return timed + sorted(others, key=lambda each: (not each.cpu, not each.reason))

    def _adopt(self, cpu: str, entry: Entry) -> None:
        self.entries[cpu] = entry
        limit = self._session.settings.time_limit
        for code, verdict in entry.candidates.items():
            gets_more_time = verdict.status is Outcome.TIMED_OUT and verdict.time_limit < limit
            if not gets_more_time and self._space.has(verdict.choices, code):
                self.verdicts.setdefault(code, verdict)
                self.codes.setdefault(identity(verdict.choices), code)
