"""A plan as the Python calls that make it."""

import json
import keyword
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from milliner.dialects.naming import unused_name
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.cache import Cache
from milliner.dialects.nest.language.conversions import scalar_type
from milliner.dialects.nest.language.deferred import Call
from milliner.dialects.nest.language.enums import Layout
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.parameters import DelayedParameter
from milliner.dialects.nest.language.protocols import ScheduleLike
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.target import Target

_HOMES = {Layout: "milliner.Array.Layout", ScalarType: "milliner.ScalarType"}


def plan_source(source: ScheduleLike, target: Target, calls: Sequence[Call]) -> str:
    writer = _Writer(source.names(), calls)
    for nest in source.every_nest():
        writer.name(nest, nest.variable or "nest")
    schedule = writer.schedule(source, "schedule")
    given = "" if target == Target.HOST else writer.text(target)
    made = writer.name(object(), "plan")
    writer.lines.append(f"{made} = {schedule}.create_plan({given})")
    for call in calls:
        writer.call(made, call)
    needs_import = any("milliner." in line for line in writer.lines)
    return "\n".join(["import milliner", ""] * needs_import + writer.lines) + "\n"


class _Writer:
    def __init__(self, known: dict[Any, str], calls: Sequence[Call]) -> None:
        self.lines: list[str] = []
        self._known = known
        self._names: dict[Any, str] = {}
        self._sources = [each for call in calls for each in call.arguments]

    def name(self, thing: Any, wanted: str) -> str:
        """Its variable, which is a new one the first time."""
        if thing not in self._names:
            wanted = wanted if wanted.isidentifier() and not keyword.iskeyword(wanted) else "x"
            others = (name for each, name in self._known.items() if each is not thing)
            self._names[thing] = unused_name(wanted, {*self._names.values(), *others}, "", 2)
        return self._names[thing]

    def schedule(self, schedule: ScheduleLike, wanted: str) -> str:
        parts = [self.schedule(part, "part") for part in schedule.parts]
        for producer, call in schedule.producers:
            if call.method != "inline":
                self.schedule(producer, f"{self._names[producer.nests[-1]]}_schedule")
        made = self.name(schedule, wanted)
        if parts:
            fused = f"[{', '.join(parts)}], partial={schedule.fused_depth}"
            self.lines.append(f"{made} = milliner.fuse({fused})")
        else:
            self.lines.append(f"{made} = {self._names[schedule.nests[0]]}.create_schedule()")
        if indices := [self.text(index) for index in schedule.first_indices]:
            targets = ", ".join(indices) if len(indices) > 1 else f"({indices[0]},)"
            self.lines.append(f"{targets} = {made}.get_indices()")
        for call in [*schedule.calls(), *(call for _, call in schedule.producers)]:
            self.call(made, call)
        return made

    def call(self, subject: str, call: Call) -> None:
        line = f"{subject}.{call.method}({self._listed(call.arguments, call.options.items())})"
        is_used = any(call.result is each for each in self._sources) and call.result is not None
        if isinstance(call.result, LoopIndex) or is_used:
            line = f"{self.text(call.result)} = {line}"
        self.lines.append(line)

    def text(self, value: Any) -> str:
        match value:
            case LoopIndex():
                return self.name(value, self._known.get(value) or value.name)
            case Array():
                return self.name(value, self._known.get(value) or value.name or "array")
            case Cache():
                return self.name(value, "cache")
            case DelayedParameter():
                return value.source(self.text)
            case Target():
                options = value.arguments()
                name = str(options.pop("known_name", "HOST"))
                listed = self._listed([] if name == "HOST" else [name], options.items())
                return f"milliner.Target({listed})"
            case Enum():
                home = _HOMES.get(type(value), f"milliner.Target.{type(value).__name__}")
                return f"{home}.{value.name}"
            case list() | tuple():
                return f"[{', '.join(map(self.text, value))}]"
            case type() | np.dtype():
                return self.text(scalar_type(value))
            case np.generic():
                return self.text(value.item())
            case str():
                return json.dumps(value)
        return self._names.get(value, repr(value)) if isinstance(value, Hashable) else repr(value)

    def _listed(self, arguments: Iterable[Any], options: Iterable[tuple[str, Any]]) -> str:
        given = (f"{key}={self.text(value)}" for key, value in options if value is not None)
        return ", ".join([*map(self.text, arguments), *given])
