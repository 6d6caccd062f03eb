"""From a program at any level to the files of a package."""

import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Flag, auto
from numbers import Real
from pathlib import Path

from milliner.dialects.attributes import encode
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.machine import Machine
from milliner.dialects.program import Program
from milliner.dialects.target import Target, baseline_machine
from milliner.dialects.target.levels import family_of, level_machines
from milliner.lowering.debug.clone import DebugMode, DefaultTolerance
from milliner.lowering.tasks.profile import request_profile
from milliner.package import disk_cache
from milliner.package.bindings import Built, Language, companions, require_writable
from milliner.package.c_names import require_identifier
from milliner.package.hat import Description, hat_text
from milliner.package.link import Linker
from milliner.package.machine_code import Compilation
from milliner.package.platform import Platform, System
from milliner.package.progress import progress
from milliner.package.publish import publish
from milliner.package.stable_names import assemble_stable_names, with_stable_names
from milliner.package.stages import STAGES_FOLDER, StageWriter
from milliner.package.sysroot import sysroot
from milliner.package.system_names import system_names
from milliner.package.toolchain import BuildError
from milliner.package.versions import Versions
from milliner.package.weights import (
    CONSTANTS,
    WEIGHTS,
    place_weights,
    require_free_name,
    require_room,
    store_constants,
)
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import STANDARD

PLATFORM = "milliner.platform"  # On the module, so that a stage file knows what it was for.
_STEPS_AFTER_PASSES = 3


class Format(Flag):
    """What to write. Every package has its `.hat` file and at least one library."""

    DEFAULT = auto()  # Both libraries on the host; the static one in a cross build.
    HAT_PACKAGE = auto()
    DYNAMIC_LIBRARY = auto()
    STATIC_LIBRARY = auto()
    SOURCE = auto()
    MLIR = auto()
    MLIR_VERBOSE = auto()
    HAT_DYNAMIC = HAT_PACKAGE | DYNAMIC_LIBRARY
    HAT_STATIC = HAT_PACKAGE | STATIC_LIBRARY
    HAT_SOURCE = HAT_PACKAGE | SOURCE
    MLIR_DYNAMIC = HAT_DYNAMIC | MLIR
    MLIR_STATIC = HAT_STATIC | MLIR
    MLIR_SOURCE = HAT_SOURCE | MLIR


def machine_for(target: Target, platform: Platform) -> Machine:
    """A cross build never assumes the processor of the machine that builds it."""
    if target.is_host and platform is not Platform.HOST:
        return baseline_machine(platform.architecture)
    if target.suits_any_platform:
        return family_of(level_machines(platform.architecture))
    return target.machine


@dataclass(frozen=True)
class Build:
    """One package to write. With a `tolerance`, it is a debug build."""

    name: str
    folder: Path
    format: Format
    platform: Platform
    tolerance: float | None = None
    description: Description = field(default_factory=Description)
    pipeline: Pipeline | None = None  # A given one runs in this process, on the whole program.
    profile: bool = False
    weights: str | None = None  # One of `WEIGHTS`. By default, what the program says.
    bindings: Sequence[Language] = ()

    def __post_init__(self) -> None:
        require_identifier(self.name, "a package's name")
        for option, kind in ((self.format, Format), (self.platform, Platform)):
            if not isinstance(option, kind):
                raise InputError(f"expected a member of Package.{kind.__name__}, not {option!r}")
        if Format.SOURCE in self.format:
            raise UnsupportedError(
                "source formats are not supported: use HAT_STATIC or HAT_DYNAMIC"
            )
        if self.weights not in (None, *WEIGHTS):
            raise InputError(
                f"weights must be 'embedded', 'external' or 'auto', not {self.weights!r}"
            )
        tolerance: object = 0 if self.tolerance is None else self.tolerance
        if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
            raise InputError(f"the tolerance must be a number, 0 or more, not {tolerance!r}")

    @property
    def stages_folder(self) -> Path | None:
        wanted = self.format & (Format.MLIR | Format.MLIR_VERBOSE)
        return self.folder / STAGES_FOLDER / self.name if wanted else None

    def run(self, program: Program) -> Path:
        """Lower `program`, which has its machine, perhaps in place. Returns the HAT file."""
        assert program.machine is not None
        system = self.platform.system(program.machine.architecture)
        libraries = self.libraries(system)
        self._describe(program)
        with _writing(self.folder):  # Find out now, and not after a long compilation.
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
            require_writable(self.bindings, self.name, self.folder)
            require_free_name(program, self.folder / self.name)
        steps = len(self.pipeline.passes if self.pipeline else STANDARD)
        steps = steps * len(program.machine.readers) + _STEPS_AFTER_PASSES
        cache_limit = disk_cache.size_limit()
        with (
            _writing(Path(tempfile.gettempdir())),
            tempfile.TemporaryDirectory(prefix="milliner-") as private,
            progress(f"Building {self.name}", steps) as begin,
            ThreadPoolExecutor() as pool,
        ):
            scratch = Path(private)
            root = pool.submit(sysroot, system, scratch)
            names = pool.submit(system_names, scratch)
            stages = StageWriter(self.name, scratch / "stages") if self.stages_folder else None
            kind = Versions if program.machine.is_family else Compilation
            compilation = kind(program, system, scratch, begin, self.pipeline, stages)
            compilation.lower()
            contents = compilation.contents(self.name)
            require_room(contents, system)
            contents = with_stable_names(contents, names.result())
            aliases = pool.submit(assemble_stable_names, contents, system, scratch)
            header = scratch / f"{self.name}.hat"
            header.write_text(
                hat_text(contents, self.description, system, libraries, names.result())
            )
            constants = pool.submit(store_constants, contents, system, scratch)
            objects = [
                *compilation.finish(contents.services.values()),
                *aliases.result(),
                CONSTANTS,
            ]
            if stages:
                stages.write_page()
            begin("linking")
            hidden = [*constants.result(), *compilation.hidden]
            Linker(contents, system, scratch, root.result(), objects, hidden).link(libraries)
            begin("writing")
            written = filter(None, [*libraries.values(), contents.weights_file, header.name])
            files = [scratch / name for name in written]
            trees = {stages.folder: self.stages_folder} if stages and self.stages_folder else {}
            built = Built(
                header, libraries, contents.weights_file, system, self.description.version
            )
            with _writing(self.folder):
                others = companions(built, self.bindings, self.folder)
                publish(files, self.folder, self.name, trees, others)
        disk_cache.trim(cache_limit)
        return self.folder / header.name

    def libraries(self, system: System) -> dict[str, str]:
        """The files to link, by kind."""
        dynamic = Format.DYNAMIC_LIBRARY in self.format
        static = Format.STATIC_LIBRARY in self.format
        if not dynamic and not static:
            dynamic = self.platform is Platform.HOST
            static = not dynamic or Format.DEFAULT in self.format
        needed = {language.library for language in self.bindings}
        dynamic, static = dynamic or "dynamic" in needed, static or "static" in needed
        files = {"static": self.name + system.static_suffix} if static else {}
        if dynamic:
            if system.dynamic_suffix is None:
                advice = "use HAT_STATIC, or --format hat-static"
                advice = "Python needs a dynamic library" if "dynamic" in needed else advice
                raise UnsupportedError(f"{self.platform.name} packages are static: {advice}")
            files["dynamic"] = self.name + system.dynamic_suffix
            if system.os == "windows":
                files["import"] = f"{self.name}{'.dll' * static}.lib"
        return files

    def _describe(self, program: Program) -> None:
        """Put the options in the IR, where passes and later builds of a stage find them."""
        if self.profile and program.machine and program.machine.is_family:
            raise UnsupportedError("a profile is of one version: name one target, as in x86-64-v3")
        if self.profile:
            request_profile(program)
        with program.active():
            program.operation.attributes[PLATFORM] = encode(self.platform)
            if self.weights is not None:
                place_weights(program, self.weights)
            if self.tolerance is not None:
                earlier = DebugMode.of(program.operation)
                cloned = earlier is not None and earlier.cloned
                is_default = isinstance(self.tolerance, DefaultTolerance)
                DebugMode(float(self.tolerance), cloned, is_default).attach(program.operation)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error)
        raise BuildError(f"cannot write in this folder: {reason}", os.fspath(folder)) from None
