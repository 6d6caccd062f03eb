"""`Package`: functions in, a library and its HAT file out."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar

from milliner.dialects.es.graph import Graph
from milliner.dialects.interface import Interface
from milliner.dialects.machine import Machine
from milliner.dialects.naming import name_by_hash
from milliner.dialects.program import Program
from milliner.dialects.target import Target, baseline_machine
from milliner.package import build, platform
from milliner.package.hat import Description
from milliner.package.names import require_identifier
from milliner.package.toolchain import BuildError


@dataclasses.dataclass
class Function:
    name: str
    base_name: str
    target: Target
    program: Program


class Package:
    """A set of nests and graphs that are built into one library."""

    Format: ClassVar = build.Format
    Platform: ClassVar = platform.Platform

    class Mode(Enum):
        RELEASE = auto()
        DEBUG = auto()

    def __init__(self) -> None:
        self._functions: dict[str, Function] = {}
        self._description = Description()

    def add(
        self,
        source: Any,
        args: Sequence[Any] | None = None,
        base_name: str = "",
        parameters: Any = None,
        function_opts: Mapping[str, Any] | None = None,
        auxiliary: Mapping[str, Any] | None = None,
        *,
        target: Target | None = None,
    ) -> Any:
        if base_name:
            require_identifier(base_name, "a base name")
        if isinstance(source, Graph):
            added = _graph_function(source, base_name, target or Target.HOST, auxiliary or {})
        else:
            from milliner.dialects.nest.language import define

            added = define(
                source, args, base_name, parameters or {}, function_opts or {}, auxiliary or {}
            )
        for function in added if isinstance(added, list) else [added]:
            self._functions.setdefault(function.name, function)
        return added

    def build(
        self,
        name: str,
        format: build.Format = build.Format.DEFAULT,
        mode: Mode = Mode.RELEASE,
        platform: platform.Platform = platform.Platform.HOST,
        tolerance: float = 1e-5,
        output_dir: str | os.PathLike[str] | None = None,
        fail_on_error: bool = False,
        profile: bool = False,
        _opts: object = None,
        _quiet: bool = True,
    ) -> None:
        require_identifier(name, "a package's name")
        if not self._functions:
            raise BuildError("the package is empty: add a function before building it")
        program = Program()
        for function in self._functions.values():
            program.merge(function.program)
        program.machine = machine_for(next(iter(self._functions.values())).target, platform)
        build.Build(name, Path(output_dir or "."), format, platform, self._description).run(program)


def machine_for(target: Target, where: platform.Platform) -> Machine:
    """A cross build never assumes the processor of the machine that builds it."""
    if target.is_host and where is not platform.Platform.HOST:
        return baseline_machine(where.architecture)
    return target.machine


def _graph_function(
    graph: Graph, base_name: str, target: Target, auxiliary: Mapping[str, Any]
) -> Function:
    program = Program()
    program.merge(graph.program)
    with program.active():
        (function,) = program.functions().values()
        interface = Interface.of(function)
        assert interface is not None
        dataclasses.replace(interface, base_name=base_name, auxiliary=json.dumps(auxiliary)).attach(
            function
        )
        return Function(name_by_hash(function, base_name), base_name, target, program)
