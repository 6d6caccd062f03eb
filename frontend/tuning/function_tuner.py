"""Tuning one function: over a grid of parameters, or around a nest's automatic schedule."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, cast

from mlir import ir

from milliner._autoschedule import plan_with
from milliner._units import duration
from milliner.dialects.attributes import encode
from milliner.dialects.errors import InputError, MillinerError
from milliner.dialects.interface import Interface
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import find_all
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.definition import Values, define
from milliner.dialects.nest.language.function import Function
from milliner.dialects.nest.language.grid import create_parameter_grid
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.nest import Nest
from milliner.dialects.nest.language.parameters import DelayedParameter
from milliner.dialects.nest.language.schedule import Schedule
from milliner.dialects.program import Program
from milliner.dialects.target import Target
from milliner.lowering.scheduling.choices import Knob
from milliner.tuning.examples import examples_for
from milliner.tuning.ledger import Ledger
from milliner.tuning.messages import TuningError
from milliner.tuning.portable import ENTRY, Source, digest_of, plain_version
from milliner.tuning.record import Choices
from milliner.tuning.result import Tuning, describe
from milliner.tuning.search import Search
from milliner.tuning.search_space import (
    Candidate,
    Grid,
    Identity,
    Neighbourhood,
    SearchSpace,
    identity,
)
from milliner.tuning.session import Session
from milliner.tuning.tasks import Contender


@dataclass
class Subject:
    """What the user gave, and the candidates that it stands for."""

    source: Any
    args: Sequence[Any] | None
    points: Sequence[Values]
    function_opts: Mapping[str, Any] | None
    target: Target | None
    inputs: Mapping[str, Any]
    _values: dict[Identity, Values] = field(default_factory=dict)

    def space(self) -> tuple[SearchSpace, Machine]:
        """Raises what tracing does, unless that depends on the parameters."""
        if isinstance(self.source, Nest | list | tuple) and len(self.points) == 1:
            first = self._trace({})
            return Neighbourhood(_name(first), self._trace), first.plain.source.machine
        if not any(self.points):
            raise InputError(
                "there is nothing to vary: give parameters=, or tune the Nest itself to search "
                "around its automatic schedule"
            )
        grid = [self._enrol(values) for values in self.points]
        errors: list[MillinerError] = []
        for choices in grid:
            try:
                first = self._trace(choices)
            except MillinerError as error:
                errors.append(error)
            else:
                name = _name(first, *sorted(choices))
                return Grid(name, self._trace, grid), first.plain.source.machine
        raise errors[0]

    def realise(self, choices: Choices) -> tuple[Any, Values, Mapping[str, Knob]]:
        """A source for `Package.add`, its parameters, and its knobs."""
        values = self._values[identity(choices)] if self._values else self.points[0]
        if isinstance(self.source, Nest | list | tuple):
            chosen = {} if self._values else cast(dict[str, int], choices)
            plan, knobs = plan_with(self.source, self.target, chosen, values or None)
            return plan, values, {} if self._values else knobs
        if isinstance(self.source, Schedule):
            return self.source.create_plan(self.target), values, {}
        return self.source, values, {}

    def _enrol(self, values: Values) -> Choices:
        """A unique key for a point, though names may repeat and values may print alike."""
        choices: Choices = {}
        for place, (parameter, value) in enumerate(values.items()):
            name = parameter.name if parameter.name not in ("", *choices) else f"parameter{place}"
            choices[name] = _printable(value)
        if self._values.setdefault(identity(choices), values) is not values:
            choices["#"] = len(self._values)
            self._values[identity(choices)] = values
        return choices

    def _trace(self, choices: Choices) -> Candidate:
        try:
            source, values, knobs = self.realise(choices)
            function = define(source, self.args, "", values, self.function_opts)
        except ArithmeticError as error:  # Such as division by 0. It refuses this candidate alone.
            raise InputError(f"{type(error).__name__}: {error}") from error
        assert isinstance(function, Function)
        program = _as_entry(function)
        plain = plain_version(program)
        examples = examples_for(plain, ENTRY, self.inputs)
        contender = Contender(Source.of(program), examples, _packers(program))
        return Candidate(choices, contender, Contender(Source.of(plain), examples), knobs)


def points_of(parameters: Any) -> list[Values]:
    """A dict is as for `create_parameter_grid`, and a list of dicts as for `Package.add`."""
    if parameters is None:
        return [{}]
    if isinstance(parameters, Mapping):
        parameters = create_parameter_grid(parameters)
    points = list(parameters) if isinstance(parameters, Iterable) else [parameters]
    if not points:
        raise InputError("the grid of parameters is empty")
    for point in points:
        if not isinstance(point, Mapping):
            raise InputError(f"parameters is a dict, or a list of dicts; not {parameters!r:.60}")
        if strays := [key for key in point if not isinstance(key, DelayedParameter)]:
            raise InputError(f"the keys of parameters come from create_parameters: {strays[0]!r}")
    return points


def tune_function(subject: Subject, session: Session) -> Tuning:
    space, machine = subject.space()
    ledger = Ledger(session, space, machine)
    if session.settings.budget:
        used = monotonic() - session.start  # To trace once, as the winner will be again.
        left = max(session.settings.budget - 2 * used, 0)
        with session.running(has_result=lambda: bool(ledger.winner())):
            Search(session, space, ledger, saves_best=True).run(left)
    interrupted = session.was_interrupted
    if not ledger.entries:
        ledger.recall()
    code, trials = ledger.winner(), ledger.trials()
    is_unmeasured = not session.settings.budget or not trials
    if code:
        choices = ledger.verdicts[code].choices
    elif space.baseline is not None and (interrupted or is_unmeasured):
        choices = ledger.best or space.baseline
    elif interrupted:
        raise KeyboardInterrupt
    elif failure := next((each for each in trials if each.reason), None):
        first = f"{describe(failure.choices)}: {failure.status}: {failure.reason}"
        advice = ". Give inputs= if it needs special values" * bool(ledger.unchecked)
        raise TuningError(f"no candidate worked. {first}{advice}")
    else:
        raise TuningError("the record has no candidate of this grid: give a budget to search")
    best, values, _ = subject.realise(choices)
    seconds, speedup = ledger.standings().seconds.get(code or ""), ledger.speedup(code)
    facts = [describe(choices), *([duration(seconds)] if seconds else [])]
    facts += [f"{speedup:.3f}x the automatic schedule"] if speedup and choices else []
    facts += ["as the budget was too short to check any"] * (
        not trials and bool(session.settings.budget)
    )
    summary = f"Best of {len(ledger.verdicts)} on {session.settings.threads} thread(s): "
    return Tuning(
        best, dict(values), seconds, speedup, trials, summary + ", ".join(facts), interrupted
    )


def _printable(value: Any) -> int | str:
    if isinstance(value, list | tuple) and all(isinstance(each, LoopIndex) for each in value):
        return ",".join(index.name for index in value)
    return int(value) if isinstance(value, numbers.Integral) else str(value)


def _name(first: Candidate, *parameter_names: str) -> str:
    """The same for every schedule of the same logic, at the same sizes."""
    plain = first.plain
    digest = digest_of(plain.source.digest, plain.examples.sizes, parameter_names)
    return f"{'grid' if parameter_names else 'nest'}_{digest}"


def _as_entry(function: Function) -> Program:
    """A copy to measure, without the notes that set equal code apart."""
    program = function.program.copy()
    with program.active():
        entry = program.functions()[function.name]
        entry.attributes["sym_name"] = encode(ENTRY)
        if "sym_visibility" in entry.attributes:
            del entry.attributes["sym_visibility"]
        replace(Interface.required(entry), base_name="", auxiliary="{}").attach(entry)
    return program


def _packers(program: Program) -> dict[str, str]:
    with program.active():
        entry = program.functions()[ENTRY]
        return {
            Interface.required(entry).parameters[pack.array.arg_number].name: pack.pack_function
            for pack in find_all(entry, ops.Pack)
            if pack.pack_function and isinstance(pack.array, ir.BlockArgument)
        }
