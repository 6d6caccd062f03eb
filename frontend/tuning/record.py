"""The tuning record: a JSON file of what the tuner has measured, and which candidates won."""

import json
import math
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_type_hints

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.machine import Machine
from milliner.package.settle import locked

FORMAT = "milliner-tuning"
FORMAT_VERSION = 1

_T = TypeVar("_T")
Choices: TypeAlias = dict[str, int | str]  # The values of knobs or of parameters, by name.


class Outcome(StrEnum):
    OK = "ok"
    WRONG = "wrong"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    REFUSED = "refused"
    NOT_TRIED = "not tried"


class Key(NamedTuple):
    """Only timings with the same key are ever compared."""

    kernel: str
    target: str
    threads: int
    cpu: str  # The one that took the timings.


@dataclass(frozen=True)
class Verdict:
    choices: Choices
    values: Choices  # Those, and what the scheduler chose for the other knobs.
    status: Outcome
    reason: str
    time_limit: float


@dataclass(frozen=True)
class Heat:
    """The times of some candidates whose calls were interleaved in one process."""

    seconds: dict[str, float]
    error: float  # The standard error of each, as a share of it.
    is_race: bool  # A race is a fresh test of candidates that earlier heats picked.


@dataclass
class Entry:
    """Candidates are keyed by a digest of their code; the best by choices, which outlast it."""

    setup: str = ""  # The measurements hold only for this compiler and tolerance.
    best: Choices | None = None
    spent: float = 0
    candidates: dict[str, Verdict] = field(default_factory=dict)
    heats: list[Heat] = field(default_factory=list)


def target_key(machine: Machine) -> str:
    vectors = f"{machine.vector_registers}x{machine.vector_bytes}"
    caches = f"{machine.l1_bytes}/{machine.l2_bytes}"
    features = ",".join(sorted(machine.features))
    return f"{machine.architecture} {machine.cpu} {vectors} {caches} {features}".strip()


class Record:
    """The entries of a file, which processes may share. Without a path, they stay in memory."""

    def __init__(self, path: str | os.PathLike[str] | None, *, writable: bool) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"a tuning record is given by its path, not by {path!r:.40}")
        self.path = None if path is None else Path(path).absolute()
        self.entries: dict[Key, Entry] = {}
        self._own: set[Key] = set()
        if writable:
            self.save()  # Find out now, and not after a long search.
        elif self.path:
            self.entries = _read(self.path)

    def edit(self, key: Key) -> Entry:
        """An entry for this process to change, and for `save` to write."""
        self._own.add(key)
        return self.entries.setdefault(key, Entry())

    def decided(self, wanted: Key) -> Key | None:
        """That of an entry with a winner: the `wanted` one, or else one from another CPU."""
        keys = [
            k for k, each in self.entries.items() if k[:3] == wanted[:3] and each.best is not None
        ]
        return wanted if wanted in keys else next(reversed(keys), None)

    def save(self) -> None:
        """Replace the file whole, keeping what other processes have added to it."""
        if self.path is None:
            return
        try:
            file = Path(os.path.realpath(self.path))
            file.parent.mkdir(parents=True, exist_ok=True)
            with locked(file.parent):
                if file.exists() and (file.stat().st_size or not file.is_file()):
                    own = {key: entry for key, entry in self.entries.items() if key in self._own}
                    self.entries |= _read(self.path) | own
                _replace(file, _text_of(self.entries))
        except OSError as error:
            raise InputError(f"cannot write it: {error.strerror}", str(self.path)) from None


def _replace(file: Path, text: str) -> None:
    staged = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        with staged.open("w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(file, staged)
        staged.replace(file)
    finally:
        staged.unlink(missing_ok=True)


def _text_of(entries: dict[Key, Entry]) -> str:
    """An entry is a line, so records merge and compare by line."""
    lines = (json.dumps(key._asdict() | vars(each), default=vars) for key, each in entries.items())
    head = f'{{"format": "{FORMAT}", "version": {FORMAT_VERSION}, "entries": [\n'
    return head + ",\n".join(lines) + "\n]}\n"


def _read(path: Path) -> dict[Key, Entry]:
    try:
        if path.exists() and not path.is_file():
            raise InputError("a tuning record must be an ordinary file", str(path))
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
        if (version := _positive(_as(int, document["version"]))) > FORMAT_VERSION:
            message = f"a tuning record of version {version:.0f} needs a newer Milliner"
            raise UnsupportedError(message, str(path))
        return dict(map(_entry, _as(list, document["entries"])))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", str(path)) from None
    except (KeyError, ValueError, OverflowError, RecursionError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        message = f"this is not a whole tuning record ({fault}): mend it, or name another file"
        raise InputError(message, str(path)) from None


def _entry(found: Any) -> tuple[Key, Entry]:
    found = _as(dict, found)
    key = Key(*(_as(kind, found[name]) for name, kind in get_type_hints(Key).items()))
    entry = Entry(
        _as(str, found["setup"]),
        None if found["best"] is None else _choices(found["best"]),
        0 if found["spent"] == 0 else _positive(found["spent"]),
        {code: _verdict(_as(dict, each)) for code, each in _as(dict, found["candidates"]).items()},
        [_heat(_as(dict, each)) for each in _as(list, found["heats"])],
    )
    if unknown := {code for heat in entry.heats for code in heat.seconds} - {*entry.candidates}:
        raise ValueError(f"a heat names {min(unknown)!r:.40}, which is no candidate")
    return key, entry


def _verdict(found: dict[str, Any]) -> Verdict:
    return Verdict(
        _choices(found["choices"]),
        _choices(found["values"]),
        Outcome(_as(str, found["status"])),
        _as(str, found["reason"]),
        _positive(found["time_limit"]),
    )


def _heat(found: dict[str, Any]) -> Heat:
    seconds = {code: _positive(each) for code, each in _as(dict, found["seconds"]).items()}
    return Heat(seconds, _positive(found["error"]), _as(bool, found["is_race"]))


def _choices(found: Any) -> Choices:
    items = _as(dict, found).items()
    return {name: value if isinstance(value, str) else _as(int, value) for name, value in items}


def _positive(found: Any) -> float:
    if type(found) not in (int, float) or not 0 < float(found) < math.inf:
        raise ValueError(f"expected a positive number, not {found!r:.40}")
    return float(found)


def _as(kind: type[_T], found: Any) -> _T:
    if type(found) is not kind:
        raise ValueError(f"expected {kind.__name__}, not {found!r:.40}")
    return found
