"""Taking up a `.mlir` file: a stage of an earlier build, or IR that a person or a tool wrote."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from milliner.dialects.attributes import lookup
from milliner.dialects.errors import InputError
from milliner.dialects.es.inference import infer_shapes
from milliner.dialects.interface import INTERFACE, interface_from_types
from milliner.dialects.navigate import descendants, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.program import Program, blaming
from milliner.dialects.target import Target
from milliner.lowering.debug.clone import DebugMode
from milliner.lowering.framework.graphs import graphs_in
from milliner.lowering.llvm import abi
from milliner.lowering.upstream.fix_shapes import fix_shapes
from milliner.package.build import PLATFORM, machine_for
from milliner.package.c_names import require_identifier
from milliner.package.platform import Platform
from milliner.pipeline.pipeline import Pipeline, cut_after_upstream


def read_ir(
    path: Path,
    platform: Platform | None,
    target: Target | None,
    *,
    debug: bool,
    pipeline: Pipeline | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
) -> tuple[Program, Platform]:
    """A program that is ready to build. The file's platform and processor are the defaults."""
    program = Program.read(path)
    with program.active():
        recorded = lookup(program.operation, PLATFORM, Platform) or Platform.HOST
        platform = platform or recorded
        if program.machine is None or target is not None or platform is not recorded:
            machine = machine_for(target or Target.HOST, platform)
            if program.machine not in (None, machine) and descendants(
                program.operation, "llvm.func"
            ):
                message = "this stage is already tied to its processor: compile an earlier one"
                raise InputError(message, str(path))
            program.machine = machine
        if shapes:
            fix_shapes(program.operation, shapes)
        cut_after_upstream(pipeline or Pipeline())[0].run(program)
        if debug and not DebugMode.of(program.operation) and not _has_plain_meaning(program):
            message = "this stage has no graph or schedule left to check: compile an earlier one"
            raise InputError(message, str(path))
        for graph in graphs_in(program.operation):
            infer_shapes(graph)
        for function in abi.defined_functions(program.operation):
            if abi.is_public(function) and INTERFACE not in function.attributes:
                with blaming(function):
                    interface_from_types(function).attach(function)
    return program, platform


def require_c_names(program: Program) -> None:
    """Before a build, while each function still knows its place in the file."""
    with program.active():
        for function in filter(abi.is_public, abi.defined_functions(program.operation)):
            if marks.PLAIN not in function.attributes:
                with blaming(function):
                    require_identifier(symbol_name(function), "the name of a graph or function")


def _has_plain_meaning(program: Program) -> bool:
    names = (operation.name for operation in descendants(program.operation))
    return any(name == "nest.schedule" or name.startswith("es.") for name in names)
