"""The search for one kernel: time each candidate against the best, then the best few again."""

import math
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from milliner._units import duration
from milliner.dialects.errors import MillinerError
from milliner.tuning.forecast import most_promising
from milliner.tuning.helper import Child
from milliner.tuning.ledger import Ledger
from milliner.tuning.messages import Answer
from milliner.tuning.record import Choices, Outcome, Verdict
from milliner.tuning.search_space import Candidate, SearchSpace, identity
from milliner.tuning.session import Session
from milliner.tuning.standings import FEWEST_RACES
from milliner.tuning.tasks import Contender, Expected, Tryout, greet, race, run_plain

_LEADERS = 3  # New candidates are variations of so many.
_FINAL_SHARE, _LONGEST_FINAL = 0.2, 60.0
_FINAL_FIELDS = (6, 4, 4, 2, 2, 2)  # The weaker finalists drop out.
_RACE_SECONDS = 0.4
_TRYOUTS_PER_RACE = 4
_BASELINE_LIMITS = 6  # The automatic schedule gets so many time limits, as it is the baseline.
_PLAIN_RESULTS_KEPT = 8
_CALLS_PER_RACE = 4  # The fewest of each contender.
_LEAST_OPENING = 10.0  # Seconds.
_SHORTEST_BUDGET = 3.0  # Less would run out before a worker has built anything.


class _OutOfTimeError(Exception):
    pass


class Search:
    def __init__(
        self, session: Session, space: SearchSpace, ledger: Ledger, *, saves_best: bool
    ) -> None:
        """With `saves_best`, the winner so far always goes into the record."""
        self._session, self._space, self._ledger = session, space, ledger
        self._saves_best = saves_best
        self._dispatcher, self._settings = session.dispatcher, session.settings
        self._plain: dict[str, Answer] = {}  # By the code of the plain nest.
        self._running: set[str] = set()
        self._tryouts_since_race = 0
        self._cutoff = math.inf  # Nothing is waited for beyond this.

    def run(self, seconds: float) -> None:
        """Only the opening, without which there is nothing to report, can overrun `seconds`."""
        start, ledger = monotonic(), self._ledger
        end, budget = start + seconds - _RACE_SECONDS, self._settings.budget
        if self._space.baseline is not None:  # That is a fair answer, even if it is never timed.
            self._cutoff = start + max(seconds, _LEAST_OPENING)
            if budget >= _SHORTEST_BUDGET:
                self._cutoff = min(self._cutoff, self._session.start + budget)
        try:
            ledger.join(self._session.ask(greet, "waiting for a worker").cpu)
            self._open()
            final = min(
                max(_FINAL_SHARE * seconds, self._race_cost(3)), seconds / 3, _LONGEST_FINAL
            )
            self._cutoff = max(end, monotonic()) + _RACE_SECONDS
            self._explore(end - final)
            self._hold_final(min(final, end - monotonic(), (monotonic() - start) / 4))
        except _OutOfTimeError:
            pass
        finally:
            self._dispatcher.abandon()
            for entry in ledger.entries.values():
                entry.spent = round(entry.spent + monotonic() - start, 1)

    def _open(self) -> None:
        """Whatever the budget: the automatic schedule, an earlier winner, or else any candidate."""
        baseline, best = self._space.baseline, self._ledger.best
        if baseline is not None:
            self._try_now(baseline, _BASELINE_LIMITS * self._settings.time_limit)
        if best is not None:
            self._try_now(best, self._settings.time_limit)
        while not self._plain and (choices := self._next()) is not None:
            self._try_now(choices, self._settings.time_limit)
        for _ in range(FEWEST_RACES):
            if self._ledger.baseline and self._challenger():
                self._race(self._field(2), _RACE_SECONDS / 2, wait=True)

    def _try_now(self, choices: Choices, time_limit: float) -> None:
        if (candidate := self._admit(choices)) and (task := self._tryout(candidate, time_limit)):
            self._judge(candidate, self._ask(task, "trying a first candidate"))

    def _ask(self, task: Callable[[Child], Any], status: str) -> Answer:
        answer = self._session.ask_until(task, status, self._cutoff)
        if answer is None:
            raise _OutOfTimeError
        return answer

    def _explore(self, end: float) -> None:
        dispatcher = self._dispatcher
        while monotonic() < end and not self._is_hopeless:
            if not dispatcher.has_room:
                dispatcher.poll()
            elif self._tryouts_since_race >= _TRYOUTS_PER_RACE and self._challenger():
                self._race(self._field(3), min(_RACE_SECONDS, end - monotonic()), wait=False)
            elif (choices := self._next()) is not None:
                candidate = self._admit(choices)
                if candidate and (task := self._tryout(candidate, self._settings.time_limit)):
                    dispatcher.submit(task, end, partial(self._judge, candidate))
                dispatcher.poll(block=False)
            elif dispatcher.is_idle:
                break
            else:
                dispatcher.poll()
        while not dispatcher.is_idle and monotonic() < end + _RACE_SECONDS:
            dispatcher.poll()
        dispatcher.abandon()

    @property
    def _is_hopeless(self) -> bool:
        """Around an automatic schedule, all candidates have one plain nest."""
        return self._space.baseline is not None and bool(self._ledger.unchecked)

    def _hold_final(self, seconds: float) -> None:
        """One race at a time, with nothing else running."""
        end, setting_up = monotonic() + seconds, seconds / len(_FINAL_FIELDS) / 2
        fields = _FINAL_FIELDS[:: 1 if seconds > 2 * len(_FINAL_FIELDS) * _RACE_SECONDS else 2]
        for done, size in enumerate(fields):
            share = (end - monotonic()) / (len(fields) - done)
            while size > 1 and self._race_cost(size + 1) > share:
                size -= 1
            if done and self._race_cost(2) > end - monotonic():
                return
            began, racing = monotonic(), max(0.9 * share - setting_up, share / 4)
            self._race(self._field(size), racing, wait=True)
            setting_up = monotonic() - began - racing

    def _next(self) -> Choices | None:
        ledger = self._ledger
        leaders = [ledger.verdicts[code].choices for code in ledger.ranking()[:_LEADERS]]
        offers = self._space.offers(leaders, set(ledger.codes))
        return most_promising(offers, ledger.samples()).choices if offers else None

    def _admit(self, choices: Choices) -> Candidate | None:
        """The candidate, if its code is valid and new."""
        try:
            candidate = self._space.trace(choices)
        except MillinerError as error:
            self._ledger.refuse(choices, str(error))
            return None
        self._ledger.codes[identity(choices)] = code = candidate.code
        if code in self._ledger.verdicts or code in self._running:
            return None
        self._running.add(code)
        return candidate

    def _tryout(self, candidate: Candidate, time_limit: float) -> Tryout | None:
        if (plain := self._run_plain(candidate.plain)).status is not Outcome.OK:
            self._ledger.unchecked[identity(candidate.choices)] = plain
            self._running.discard(candidate.code)
            return None
        expected: Expected = plain.value
        rival = next(iter(self._contenders(self._ledger.ranking()[:1])), None)
        threads, tolerance = self._settings.threads, self._settings.tolerance
        self._tryouts_since_race += 1
        return Tryout(candidate.contender, rival, expected, threads, time_limit, tolerance)

    def _run_plain(self, plain: Contender) -> Answer:
        if (code := plain.source.digest) not in self._plain:
            if len(self._plain) == _PLAIN_RESULTS_KEPT:
                self._plain.popitem()
            self._plain[code] = self._ask(partial(run_plain, plain), "running the plain nest")
        return self._plain[code]

    def _judge(self, candidate: Candidate, answer: Answer) -> None:
        self._running.discard(candidate.code)
        if answer.status is Outcome.NOT_TRIED:
            return
        heat, reason = answer.value or (None, answer.reason)
        limit = self._settings.time_limit
        verdict = Verdict(candidate.choices, candidate.values, answer.status, reason, limit)
        self._ledger.judge(answer.cpu, candidate.code, verdict)
        if heat:
            self._ledger.add(answer.cpu, heat)
        self._review(answer.cpu)

    def _challenger(self) -> str | None:
        """One that seems faster than the winner so far, but has not proved it."""
        ledger = self._ledger
        seconds, winner = ledger.standings().seconds, ledger.winner()
        fastest = min(ledger.ranking(), key=seconds.__getitem__, default=None)
        return None if fastest == winner else fastest

    def _field(self, size: int) -> list[str]:
        """The winner so far, those that may well beat it, and the automatic schedule."""
        ledger = self._ledger
        hopefuls = sorted(ledger.ranking(), key=ledger.standings().at_best)
        nominees = [code for cpu in ledger.entries for code in ledger.ranking(cpu)[:1]]
        unseen = [code for code in nominees if code not in hopefuls]
        field = dict.fromkeys(filter(None, [ledger.winner(), *unseen, *hopefuls]))
        others = [code for code in field if code != ledger.baseline]
        return [*others[:size], ledger.baseline] if ledger.baseline else others[: max(size, 2)]

    def _contenders(self, codes: list[str]) -> list[Contender]:
        traced = (self._space.trace(self._ledger.verdicts[code].choices) for code in codes)
        return [each.contender for each in traced if each.code in codes]

    def _race_cost(self, size: int) -> float:
        seconds = self._ledger.standings().seconds.values()
        return _CALLS_PER_RACE * size * min(seconds, default=0)

    def _race(self, codes: list[str], seconds: float, *, wait: bool) -> None:
        self._tryouts_since_race = 0
        if len(contenders := self._contenders(codes)) < 2:
            return
        task = partial(race, contenders, self._settings.threads, seconds)
        deadline = (
            monotonic() + seconds + 2 * self._race_cost(len(codes)) + self._settings.time_limit
        )
        deadline = min(deadline, self._cutoff)
        if not wait:
            self._dispatcher.submit(task, deadline, self._score)
        elif answer := self._dispatcher.ask(task, deadline):
            self._score(answer)

    def _score(self, answer: Answer) -> None:
        if answer.status is Outcome.OK:
            self._ledger.add(answer.cpu, answer.value)
            self._review(answer.cpu)

    def _review(self, cpu: str) -> None:
        ledger = self._ledger
        if self._saves_best and (winner := ledger.winner(cpu)):
            ledger.entries[cpu].best = ledger.verdicts[winner].choices
        failed = sum(each.status is not Outcome.OK for each in ledger.verdicts.values())
        words = [f"{len(ledger.verdicts)} tried", *[f"{failed} failed"] * bool(failed)]
        if seconds := ledger.standings().seconds.get(winner := ledger.winner() or ""):
            words.append(f"best {duration(seconds)}")
        if speedup := ledger.speedup(winner):
            words[-1] += f" ({speedup:.2f}x)"
        self._session.status = ", ".join(words)
