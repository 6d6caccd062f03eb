"""Compiles each of a program's kernels alone: on all cores, and only if the cache lacks it.

A kernel that fails or warns stays in its program, and does so again there, with its source lines.
"""

import hashlib
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from milliner.dialects.errors import MillinerError, ScheduleWarning
from milliner.dialects.program import Program
from milliner.dialects.target.host import host_topology
from milliner.lowering.tasks import separate
from milliner.package import codegen, disk_cache
from milliner.package.platform import System
from milliner.package.toolchain import python_command
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import FROM_KERNELS

_MAX_PROCESSES = 16
_KERNELS_PER_PROCESS = 4  # One takes about as long to start as so many take to compile.
_SOURCE, _SUMMARY, _QUEUE = "kernel.mlirbc", "summary.mlir", "queue"


def compile_kernels(
    program: Program, system: System, scratch: Path, show: Callable[..., None]
) -> list[str]:
    """Turn kernels into declarations. Returns their symbols; each has `SYMBOL.o` in `scratch`."""
    with program.active(), tempfile.TemporaryDirectory(dir=scratch) as private:
        folders, missing = dict[tuple[str, str], Path](), dict[Path, int]()
        for name, unit in separate.kernels_of(program):
            source, (symbol,) = unit.bytecode(), unit.functions()
            facts = repr((system, disk_cache.compiler_digest())).encode()
            folder = Path(private, hashlib.sha256(facts + source).hexdigest()[:32])
            folder.mkdir()
            folders[name, symbol] = folder
            if not disk_cache.fetch(_cache_key(folder), folder):
                (folder / _SOURCE).write_bytes(source)
                missing[folder] = len(source)
        if missing:
            _share_out(sorted(missing, key=lambda each: -missing[each]), system, show)
        compiled = {}
        for (name, symbol), folder in folders.items():
            if (folder / _SUMMARY).exists():
                compiled[name] = symbol, (folder / _SUMMARY).read_text(encoding="utf-8")
                (folder / codegen.CODE).replace(scratch / f"{symbol}.o")
        separate.declare(program, compiled)
        return [symbol for symbol, _ in compiled.values()]


def _share_out(folders: Sequence[Path], system: System, show: Callable[..., None]) -> None:
    """Forking is unsafe beside threads, and `multiprocessing` would run the user's script again."""
    queue = folders[0].with_name(_QUEUE)
    queue.write_text("\n".join(folder.name for folder in folders))
    code = f"from {__name__} import _help; _help(*sys.argv[1:])"
    command = [*python_command(code), str(queue), system.os, system.architecture]
    count = min(host_topology().threads, _MAX_PROCESSES, len(folders) // _KERNELS_PER_PROCESS)
    quiet = subprocess.DEVNULL
    with ExitStack() as stack:
        helpers = []
        for _ in range(count - 1):
            with suppress(OSError):  # Fewer processes only take longer.
                helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
                helpers.append(stack.enter_context(helper))
                stack.callback(helper.kill)
        for number, folder in _claims(queue):
            show(f"kernel {number + 1} of {len(folders)}", advance=0)
            _compile(folder, system)
        for helper in helpers:
            helper.wait()
    if any(each.returncode for each in helpers):
        for folder in folders:  # The bytes of a package must not depend on a helper's fate.
            if not (folder / _SUMMARY).exists():
                _compile(folder, system)


def _help(queue: str, os: str, architecture: str) -> None:
    for _, folder in _claims(Path(queue)):
        _compile(folder, System(os, architecture))


def _claims(queue: Path) -> Iterator[tuple[int, Path]]:
    """The kernels that no other process has taken: only one of them can make a given folder."""
    for number, key in enumerate(queue.read_text().split()):
        try:
            queue.with_name(f"{key}.taken").mkdir()
        except FileExistsError:
            continue
        yield number, queue.with_name(key)


def _compile(folder: Path, system: System) -> None:
    with (
        suppress(MillinerError, ScheduleWarning),
        warnings.catch_warnings(action="error", category=ScheduleWarning),
    ):
        program = Pipeline(FROM_KERNELS).run(Program.parse((folder / _SOURCE).read_bytes()))
        if program.digests():
            return
        summary = separate.summary(program)
        codegen.compile_code(codegen.translate(program, ()), system, folder, None)
        (folder / "written").write_text(summary, encoding="utf-8")
        (folder / "written").replace(folder / _SUMMARY)
        disk_cache.store(_cache_key(folder), [folder / codegen.CODE, folder / _SUMMARY])


def _cache_key(folder: Path) -> str:
    return f"{disk_cache.KERNELS}/{folder.name}"
