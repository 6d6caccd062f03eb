"""From a program at any level to the files of a package."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Flag, auto
from pathlib import Path

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.program import Program
from milliner.lowering.llvm.constants import constant_symbol
from milliner.package import codegen
from milliner.package.exports import exports_of, thread_setter
from milliner.package.hat import Description, hat_text
from milliner.package.link import Linker
from milliner.package.platform import Platform, System
from milliner.package.publish import publish
from milliner.package.sysroot import sysroot
from milliner.package.toolchain import BuildError
from milliner.pipeline import Pipeline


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


@dataclass(frozen=True)
class Build:
    """One package to write."""

    name: str
    folder: Path
    format: Format
    platform: Platform
    description: Description = field(default_factory=Description)
    pipeline: Pipeline = field(default_factory=Pipeline)

    def run(self, program: Program) -> Path:
        """Lower `program`, which has its machine, in place. Returns the HAT file."""
        machine = program.machine
        assert machine is not None
        system = self.platform.system(machine.architecture)
        libraries = self._libraries(system)
        with _writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        with _writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as private:
            scratch = Path(private)
            self.pipeline.run(program)
            exports = exports_of(program)
            names = [thread_setter(self.name), *(export.name for export in exports)]
            if len(set(names)) < len(names):
                raise InputError(f"the package itself defines '{names[0]}': rename the function")
            header = scratch / f"{self.name}.hat"
            text = hat_text(self.name, exports, self.description, system, machine, libraries, False)
            header.write_text(text, encoding="ascii")
            self._compile(program, system, names, libraries, scratch)
            with _writing(self.folder):
                publish(
                    [*(scratch / f for f in libraries.values()), header], self.folder, self.name
                )
        return self.folder / header.name

    def _libraries(self, system: System) -> dict[str, str]:
        """The files to link, by kind."""
        if Format.SOURCE in self.format:
            raise UnsupportedError(
                "source formats are not supported: use HAT_STATIC or HAT_DYNAMIC"
            )
        dynamic, static = (
            Format.DYNAMIC_LIBRARY in self.format,
            Format.STATIC_LIBRARY in self.format,
        )
        if not dynamic and not static:
            dynamic = self.platform is Platform.HOST
            static = not dynamic or Format.DEFAULT in self.format
        files = {"static": self.name + system.static_suffix} if static else {}
        if dynamic:
            if system.dynamic_suffix is None:
                raise UnsupportedError(f"{self.platform.name} packages are static: use HAT_STATIC")
            files["dynamic"] = self.name + system.dynamic_suffix
            if system.os == "windows":
                files["import"] = f"{self.name}{'.dll' * static}.lib"
        return files

    def _compile(
        self,
        program: Program,
        system: System,
        exports: list[str],
        libraries: dict[str, str],
        scratch: Path,
    ) -> None:
        codegen.check_constants(program)
        llvm_ir = codegen.translate(program, exports[0])
        with program.active():
            digests = sorted(program.digests())
        objects = [codegen.CODE, *[codegen.CONSTANTS] * bool(digests)]
        with ThreadPoolExecutor() as pool:
            root = pool.submit(sysroot, system, scratch)
            jobs = [pool.submit(codegen.compile_code, llvm_ir, system, scratch, listings=False)]
            if digests:
                jobs.append(
                    pool.submit(codegen.assemble_constants, program, digests, system, scratch)
                )
            for job in jobs:
                job.result()
            private = [constant_symbol(digest) for digest in digests]
            linker = Linker(self.name, system, scratch, root.result(), objects, exports, private)
            jobs = (
                [pool.submit(linker.static, libraries["static"])] if "static" in libraries else []
            )
            if "dynamic" in libraries:
                linker.dynamic(libraries["dynamic"], libraries.get("import"))
            for job in jobs:
                job.result()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error)
        raise BuildError(f"cannot write in this folder: {reason}", os.fspath(folder)) from None
