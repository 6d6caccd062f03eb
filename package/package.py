"""`Package`: functions in, a library and its HAT file out."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from enum import Enum, Flag, auto
from pathlib import Path
from typing import Any, Literal, TypeAlias

from mlir import ir

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.graph import Graph
from milliner.dialects.interface import Interface
from milliner.dialects.naming import name_by_hash
from milliner.dialects.navigate import callee_name, descendants
from milliner.dialects.nest import marks
from milliner.dialects.nest.language.definition import auxiliary_text, define
from milliner.dialects.nest.language.function import Function
from milliner.dialects.program import Program
from milliner.dialects.target import Target
from milliner.dialects.target.target import as_target
from milliner.lowering.debug.clone import DEFAULT_TOLERANCE
from milliner.package import toml
from milliner.package.bindings import languages_named
from milliner.package.build import Build, machine_for
from milliner.package.build import Format as _Format
from milliner.package.c_names import require_identifier
from milliner.package.hat import Description
from milliner.package.platform import Platform as _Platform
from milliner.package.toolchain import BuildError
from milliner.pipeline import Pipeline


@dataclass(frozen=True)
class BuiltPackage:
    """Where a build put its files. Only the MLIR formats have stages."""

    module_name: str
    module_dir: Path
    hat_filepath: Path
    generated_mlir_filepath: Path | None = None
    lowered_mlir_filepath: Path | None = None
    translated_ll_filepath: Path | None = None
    optimized_ll_filepath: Path | None = None
    asm_filepath: Path | None = None
    object_filepath: Path | None = None  # Object files are not kept.


class Options(Flag):
    NONE = 0
    DISABLE_AUTO_UNROLL = auto()  # Always so: only a plan unrolls.
    HIGH_PRECISION_FLOATING_POINT_OPS = auto()


class Package:
    """A set of nests and graphs that are built into one library."""

    Format: TypeAlias = _Format
    Platform: TypeAlias = _Platform
    _Options: TypeAlias = Options

    class Mode(Enum):
        RELEASE = auto()
        DEBUG = auto()  # Each call also runs the plain version, and reports any difference.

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
        target: Target | str | None = None,
    ) -> Any:
        """Add a graph, or a nest, schedule, plan, function or callable that takes `args`.

        Returns a `Function`, or a list of them if `parameters` is a list. `target` is for graphs,
        since a plan has its own.
        """
        if base_name:
            require_identifier(base_name, "a base name")
        added: Function | list[Function]
        if isinstance(source, Graph):
            if args or parameters or function_opts:
                raise InputError("a graph takes no args, parameters or function_opts")
            added = _graph_function(source, base_name or "", as_target(target), auxiliary or {})
        elif target is not None:
            raise InputError("only a graph takes a target here: use create_plan(target)")
        else:
            added = define(source, args, base_name, parameters, function_opts, auxiliary)
        functions = added if isinstance(added, list) else [added]
        first = next(iter(self._functions.values()), functions[0]).target
        if other := next(
            (f.target for f in functions if not f.target.is_compatible_with(first)), None
        ):
            raise UnsupportedError(f"one package cannot be for both {first} and {other}")
        for function in functions:
            self._functions.setdefault(function.name, function)
        return added

    def add_description(
        self,
        author: str | None = None,
        license: str | None = None,
        other: Mapping[str, Any] | None = None,
        version: str | None = None,
    ) -> None:
        """Describe the package. None leaves a field alone, and in `other` it deletes the key."""
        given = {"author": author, "license_url": license, "version": version}
        texts = {key: str(text) for key, text in given.items() if text is not None}
        if not isinstance(other, Mapping | None):
            raise InputError(f"'other' must be a dictionary, not {other!r}")
        merged = {**self._description.auxiliary, **(other or {})}
        auxiliary = {key: item for key, item in merged.items() if item is not None}
        toml.value([texts, auxiliary])
        self._description = replace(self._description, **texts, auxiliary=deepcopy(auxiliary))

    def build(
        self,
        name: str,
        format: Format = Format.DEFAULT,
        mode: Mode = Mode.RELEASE,
        platform: Platform = Platform.HOST,
        tolerance: float = DEFAULT_TOLERANCE,
        output_dir: str | os.PathLike[str] | None = None,
        fail_on_error: bool = False,
        profile: bool = False,
        _opts: Options = Options.NONE,
        _quiet: bool = True,
        *,
        pipeline: Pipeline | None = None,
        target: Target | str | None = None,
        weights: Literal["embedded", "external", "auto"] = "embedded",
        bindings: str | Sequence[str] | None = None,
    ) -> list[BuiltPackage]:
        """Write `name.hat` and its library into `output_dir`, by default the current folder.

        With `profile`, each graph gets a twin that times its kernels, for `milliner bench`.
        A `target`, such as "portable", takes the place of the functions' own.
        With `weights="external"`, large constants go in `name.weights`, and not in the library.
        With "auto", they do so if there are more than 500 MB.
        `bindings` names the languages, of "python" and "rust", that get a project in a subfolder.
        `fail_on_error` and `_quiet` are accepted for Accera's sake, and change nothing.
        """
        if not isinstance(mode, Package.Mode):
            raise InputError(f"expected a member of Package.Mode, not {mode!r}")
        if tolerance is None:
            raise InputError("the tolerance must be a number, 0 or more, not None")
        if not isinstance(pipeline, Pipeline | None):
            raise InputError(f"expected a milliner.pipeline.Pipeline, not {pipeline!r}")
        checked = tolerance if mode is Package.Mode.DEBUG else None
        build = Build(
            name,
            Path(output_dir or "."),
            format,
            platform,
            checked,
            self._description,
            pipeline,
            bool(profile),
            weights,
            languages_named(bindings),
        )
        header = build.run(self._program(platform, _opts, target))
        if build.stages_folder is None:
            return [BuiltPackage(name, build.folder, header)]
        stages = sorted(build.stages_folder.glob("*_*.*"), key=lambda f: int(f.name.split("_")[0]))
        return [BuiltPackage(name, build.stages_folder, header, stages[0], *stages[-4:])]

    def _program(
        self, platform: Platform, options: Options, target: Target | str | None
    ) -> Program:
        if not self._functions:
            raise BuildError("the package is empty: add a function before building it")
        program = Program()
        for function in self._functions.values():
            program.merge(function.program)
        own = [function.target for function in self._functions.values()]
        machines = [
            machine_for(x, platform) for x in (own if target is None else [as_target(target)])
        ]
        program.machine = min(machines, key=lambda machine: len(machine.features))
        with program.active():
            called = {callee_name(call) for call in descendants(program.operation, "func.call")}
            for name, operation in program.functions().items():
                if name in called and name not in self._functions:  # It is another package's.
                    operation.attributes["sym_visibility"] = ir.StringAttr.get("private")
                if Options.HIGH_PRECISION_FLOATING_POINT_OPS in options:
                    operation.attributes[marks.PRECISE] = ir.UnitAttr.get()
        return program


def _graph_function(
    graph: Graph, base_name: str, target: Target, auxiliary: Mapping[str, Any]
) -> Function:
    program = Program()
    program.merge(graph.program)
    with program.active():
        (function,) = program.functions().values()
        text = auxiliary_text(auxiliary)
        replace(Interface.required(function), base_name=base_name, auxiliary=text).attach(function)
        name = name_by_hash(function, base_name, target.machine, target.name)
    return Function(name, base_name, program, target, (), dict(auxiliary), {})
