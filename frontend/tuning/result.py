"""What `tune` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from milliner._units import duration
from milliner.tuning.record import Choices, Outcome


@dataclass(frozen=True)
class Trial:
    """One candidate. Its `seconds` compare only with those of the same `kernel` and `cpu`."""

    kernel: str
    choices: Choices
    status: Outcome
    seconds: float | None = None
    reason: str = ""  # For a failure; otherwise the compiler's first warning, if any.
    cpu: str = ""


@dataclass(frozen=True, eq=False)
class Tuning:
    """`best` and `parameters` are ready for `Package.add` or `jit`. Print this for the table."""

    best: Any
    parameters: dict[Any, Any] = field(default_factory=dict)
    seconds: float | None = None
    speedup: float | None = None
    trials: Sequence[Trial] = ()
    summary: str = ""
    interrupted: bool = False

    def __repr__(self) -> str:
        return f"<Tuning: {self.summary.splitlines()[-1]}>"

    def __str__(self) -> str:
        lines: list[str] = []
        tried = [each for each in self.trials if each.cpu or each.reason]
        for kernel, trials in groupby(tried, lambda each: each.kernel):
            for cpu, rows in groupby(trials, lambda each: each.cpu):
                lines.append(f"{kernel}, on {cpu}" if cpu else kernel)
                lines += map(_row, rows)
        if untried := len(self.trials) - len(tried):
            lines.append(f"{untried} not tried")
        return "\n".join([*lines, self.summary])


def _row(trial: Trial) -> str:
    time = "" if trial.seconds is None else duration(trial.seconds)
    reason = f"  ({trial.reason})" * bool(trial.reason)
    return f"  {trial.status:<9} {time:>10}  {describe(trial.choices)}{reason}"


def describe(choices: Choices) -> str:
    return " ".join(f"{name}={value}" for name, value in choices.items()) or "automatic"
