"""What a child process is asked to do. Each task pickles, and is called with its `Child`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliner.package.call import prepared
from milliner.tuning.candidate_builder import Buffers, Built, Runner, arguments_of, build, discard
from milliner.tuning.examples import Examples
from milliner.tuning.helper import Child, Failure
from milliner.tuning.mismatch import first_mismatch
from milliner.tuning.portable import ENTRY, Source
from milliner.tuning.record import Heat, Outcome
from milliner.tuning.timing import Rounds

_SHORTEST_TRYOUT, _LONGEST_TRYOUT = 0.03, 0.2
_MIN_ROUNDS = 3
_HOPELESS = 1.1  # So many times slower than its rival, a candidate is unlikely to run again.


def greet(child: Child) -> None:
    """A task that does nothing, for the name of the CPU that its answer carries."""


@dataclass(frozen=True)
class Contender:
    source: Source
    examples: Examples
    packers: Mapping[str, str] = field(default_factory=dict)  # For arguments that arrive packed.

    def runner(self, built: Built, shared: dict[object, Buffers]) -> Runner:
        """Contenders that take the same arguments get the same memory, so that none is favoured."""
        library, arguments = built.library, arguments_of(built.library[ENTRY])
        packers = {name: library[packer] for name, packer in self.packers.items()}
        unpacked = arguments | {name: f.signature.arguments[0] for name, f in packers.items()}
        if (kind := tuple(unpacked.values())) not in shared:
            shared[kind] = Buffers(self.examples, unpacked)
        buffers, packed = shared[kind], {}
        for name, packer in packers.items():
            packed[name] = np.zeros(int(arguments[name].shape[0]), arguments[name].dtype)
            prepared(packer, [buffers.values[name], packed[name]])()
        return Runner(library[ENTRY], buffers, packed, built.threads)


class Expected(NamedTuple):
    written: dict[str, NDArray[Any]]
    seconds: float


def run_plain(plain: Contender, child: Child) -> Expected:
    child.begin("compiling")
    runner = plain.runner(build(child, plain.source, 1), {})
    child.begin("running")
    seconds = runner.check()
    return Expected(runner.buffers.written, seconds)


@dataclass(frozen=True)
class Tryout:
    """Check a newcomer, and time it against its rival. Also gives its first warning."""

    newcomer: Contender
    rival: Contender | None
    expected: Expected
    threads: int
    time_limit: float
    tolerance: float | None

    def __call__(self, child: Child) -> tuple[Heat, str]:
        child.begin("compiling", self.time_limit)
        built = build(child, self.newcomer.source, self.threads)
        is_worth_keeping = False
        try:
            heat = self._measure(child, built)
            own, *rivals = heat.seconds.values()
            is_worth_keeping = all(own < _HOPELESS * other for other in rivals)
        finally:
            if not is_worth_keeping:
                discard(child, self.newcomer.source)
        return heat, built.warning

    def _measure(self, child: Child, built: Built) -> Heat:
        child.begin("making inputs")
        contenders, shared = [self.newcomer], dict[object, Buffers]()
        runners = [self.newcomer.runner(built, shared)]
        limit = self.time_limit + self.expected.seconds
        child.begin("running", limit)
        runners[0].check()
        child.begin("checking")
        if fault := first_mismatch(
            runners[0].buffers.values, self.expected.written, self.tolerance
        ):
            raise Failure(Outcome.WRONG, fault)
        if self.rival:
            child.begin("compiling its rival")
            contenders.append(self.rival)
            runners.append(self.rival.runner(build(child, self.rival.source, self.threads), shared))
            runners[1]()  # The first call also allocates.
        rounds = Rounds(runners)
        while not len(rounds) or not self._is_enough(rounds):
            child.begin("running", 2 * limit)
            rounds.play()
        return _heat(contenders, rounds, is_race=False)

    def _is_enough(self, rounds: Rounds) -> bool:
        if rounds.elapsed > _LONGEST_TRYOUT and len(rounds) >= _MIN_ROUNDS:
            return True
        return rounds.elapsed > _SHORTEST_TRYOUT and (not self.rival or rounds.first_is_slower())


def race(contenders: Sequence[Contender], threads: int, seconds: float, child: Child) -> Heat:
    """Time contenders that have all been checked."""
    shared: dict[object, Buffers] = {}
    runners = [each.runner(build(child, each.source, threads), shared) for each in contenders]
    return _heat(contenders, _played(runners, seconds), is_race=True)


def _played(runners: Sequence[Any], seconds: float) -> Rounds:
    for runner in runners:  # The first call also allocates.
        runner()
    rounds = Rounds(runners)
    while rounds.elapsed < seconds or len(rounds) < _MIN_ROUNDS:
        rounds.play()
    return rounds


def _heat(contenders: Sequence[Contender], rounds: Rounds, is_race: bool) -> Heat:
    pairs = zip(contenders, rounds.seconds(), strict=True)
    seconds = {each.source.digest: float(f"{time:.5g}") for each, time in pairs}
    return Heat(seconds, float(f"{rounds.error():.2g}"), is_race)


class Profile(NamedTuple):
    seconds: float  # For one call of each graph.
    kernels: dict[str, float]  # For all the calls of each.


@dataclass(frozen=True)
class ProfileModels:
    """Time versions of a program side by side, whole and by kernel. All must match the first."""

    sources: Sequence[Source]
    graphs: Mapping[str, Examples]
    threads: int
    seconds: float
    tolerance: float | None

    def __call__(self, child: Child) -> list[Profile]:
        child.begin("compiling the model")
        libraries = [
            build(child, each, self.threads, profile=True).library for each in self.sources
        ]
        child.begin("running the model")
        totals, kernels = np.zeros(len(libraries)), [dict[str, float]() for _ in libraries]
        seconds = self.seconds / len(self.graphs) / 2
        for name, examples in self.graphs.items():
            buffers = Buffers(examples, arguments_of(libraries[0][name]))
            runners = [Runner(each[name], buffers, {}, self.threads) for each in libraries]
            self._compare(runners, buffers)
            totals += _played(runners, seconds).seconds()
            twins = [each[f"{name}_profile"] for each in libraries]
            calls = [call["kernel"] for call in twins[0].signature.auxiliary["profile"]]
            ticks = {"": np.zeros(len(calls), np.int64)}
            timers = [
                partial(_kernel_seconds, Runner(twin, buffers, ticks, self.threads))
                for twin in twins
            ]
            for found, row in zip(kernels, _played(timers, seconds).seconds(), strict=True):
                for kernel, time in zip(calls, row, strict=True):
                    found[kernel] = found.get(kernel, 0) + float(time)
        return list(map(Profile, totals.tolist(), kernels))

    def _compare(self, runners: Sequence[Runner], buffers: Buffers) -> None:
        runners[0].check()
        wanted = {name: array.copy() for name, array in buffers.written.items()}
        for runner in runners[1:]:
            runner.check()
            if fault := first_mismatch(buffers.values, wanted, self.tolerance):
                raise Failure(Outcome.WRONG, fault)


def _kernel_seconds(twin: Runner) -> NDArray[np.float64]:
    twin()
    return twin.own[""].astype(np.float64) * 1e-9
