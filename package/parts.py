"""A package of many nests is compiled in parts, each in a process, since passes use one core.

A part is a program like any other: some of the public functions, and all that they call.
"""

import pickle
import subprocess
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from milliner.dialects.attributes import encode
from milliner.dialects.errors import MillinerError
from milliner.dialects.interface import Interface
from milliner.dialects.navigate import callee_name, descendants, find_all, operations
from milliner.dialects.nest import ops
from milliner.dialects.program import Program
from milliner.dialects.target.host import host_topology
from milliner.lowering.llvm import abi
from milliner.package import codegen
from milliner.package.exports import Contents, is_random
from milliner.package.platform import System
from milliner.package.toolchain import BuildError, python_command
from milliner.pipeline import Pipeline

# The bytes of a package must not depend on this machine, so this ignores its cores.
FUNCTIONS_PER_PART = 12
_MAX_WORKERS = 16

_SOURCE, _REQUEST, _ANSWER = "part.mlir", "request.pickle", "answer.pickle"


def split(program: Program) -> list[Program]:
    """The parts of a program; none if it is small, or if its functions are not independent."""
    with program.active():
        functions = program.functions()
        public = [name for name, function in functions.items() if abi.is_public(function)]
        count = len(public) // FUNCTIONS_PER_PART
        if count < 2 or not _holds_only_independent_nests(program):
            return []
        ends = [len(public) * n // count for n in range(count + 1)]
        return [_part(program, public[start:end]) for start, end in pairwise(ends)]


def _holds_only_independent_nests(program: Program) -> bool:
    """Graphs share kernels and packed weights, and nests may share the functions that pack."""
    children = operations(program.module.body)
    return (
        all(child.name == "func.func" for child in children)
        and not any(interface.is_graph for interface in filter(None, map(Interface.of, children)))
        and not any(pack.pack_function for pack in find_all(program.operation, ops.Pack))
    )


def _part(program: Program, public: Sequence[str]) -> Program:
    functions, needed, pending = program.functions(), set(public), list(public)
    while pending:
        callees = set(map(callee_name, descendants(functions[pending.pop()], "func.call")))
        pending += callees - needed
        needed |= callees
    part = program.copy(only=needed)
    for name, function in part.functions().items():
        if name not in public:
            function.attributes["sym_visibility"] = encode("private")
    return part


def compile_parts(
    parts: Sequence[Program], name: str, system: System, scratch: Path, begin: Callable[[str], None]
) -> tuple[Contents, list[str]]:
    """Returns what the parts hold together, and their object files, which are in `scratch`."""
    folders = [scratch / f"part{number}" for number in range(len(parts))]
    seeder = next(filter(is_random, parts), None)
    for part, folder in zip(parts, folders, strict=True):
        folder.mkdir()
        (folder / _SOURCE).write_text(part.text(locations=True), encoding="utf-8")
        part.save_constants(folder)
        request = name, system, folder is folders[0], part is seeder
        (folder / _REQUEST).write_bytes(pickle.dumps(request))
    compiled: list[Contents] = []
    with ThreadPoolExecutor(min(host_topology().threads, _MAX_WORKERS)) as pool:
        begin(f"part 1 of {len(parts)}")
        for folder, answer in zip(folders, pool.map(_ask, folders), strict=True):
            outcome, raised = pickle.loads(answer)
            for warning in raised:
                warnings.warn_explicit(*warning)
            if isinstance(outcome, Exception):
                raise outcome
            compiled.append(outcome)
            (folder / codegen.CODE).replace(folder.with_suffix(".o"))
            begin(f"part {min(len(compiled) + 1, len(parts))} of {len(parts)}")
    exports = [export for each in compiled for export in each.exports]
    constants = {digest: data for each in compiled for digest, data in each.constants.items()}
    whole = replace(compiled[0], exports=exports, constants=dict(sorted(constants.items())))
    whole = replace(whole, is_random=any(each.is_random for each in compiled))
    return whole, [f"{folder.name}.o" for folder in folders]


def _ask(folder: Path) -> bytes:
    """Forking is unsafe beside threads, and `multiprocessing` would run the user's script again."""
    code = f"from {__name__} import _answer; _answer(sys.argv[1])"
    command = [*python_command(code), str(folder)]
    finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if finished.returncode:
        said = finished.stderr.decode(errors="replace").strip() or f"status {finished.returncode}"
        raise BuildError(f"a part of the package failed to compile: {said}")
    return (folder / _ANSWER).read_bytes()


def _answer(place: str) -> None:
    folder = Path(place)
    name, system, is_first, is_seeder = pickle.loads((folder / _REQUEST).read_bytes())
    outcome: Contents | Exception
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            program = Pipeline().run(Program.read(folder / _SOURCE))
            outcome = Contents.of(program, name)
            is_here = {"set_seed": is_seeder}
            services = [x for key, x in outcome.services.items() if is_here.get(key, is_first)]
            codegen.compile_code(codegen.translate(program, services), system, folder, None)
        except (MillinerError, OSError) as error:
            outcome = error
    raised = [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
    (folder / _ANSWER).write_bytes(pickle.dumps((outcome, raised)))
