"""A list of passes, Milliner's and upstream's in any mix, run on MLIR's pass manager."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from time import perf_counter

from mlir import ir
from mlir.passmanager import ExternalPass, PassManager

from milliner.dialects.context import mlir_context
from milliner.dialects.errors import InputError
from milliner.dialects.program import Program, reported
from milliner.lowering.passes import Pass, registered_passes
from milliner.pipeline.standard import STANDARD

# Called after each pass, with its name and the seconds that it took.
Observer = Callable[[str, float], None]


class Pipeline:
    """Passes by name, in order. Without any given, the standard pipeline."""

    def __init__(self, passes: Iterable[str] = STANDARD) -> None:
        self.passes = tuple(passes)

    @staticmethod
    def parse(text: str) -> Pipeline:
        """Read MLIR's textual form, such as `builtin.module(es-simplify,func.func(cse))`."""
        text = text.strip()
        if text.startswith("builtin.module(") and text.endswith(")"):
            text = text.removeprefix("builtin.module(")[:-1]
        pipeline = Pipeline(_split(text))
        with mlir_context():
            for name in pipeline.passes:
                _manager(name, [])
        return pipeline

    def __str__(self) -> str:
        return f"builtin.module({','.join(self.passes)})"

    def run(self, program: Program, observer: Observer | None = None) -> None:
        """Rewrite `program` in place."""
        with program.active():
            for name in self.passes:
                start = perf_counter()
                _run_pass(name, program)
                if observer:
                    observer(name, perf_counter() - start)


def _run_pass(name: str, program: Program) -> None:
    raised: list[BaseException] = []
    try:
        with reported():
            _manager(name, raised).run(program.operation)
    except InputError:
        if raised:
            raise raised[0] from None
        raise
    program.release_constants()


def _manager(name: str, raised: list[BaseException]) -> PassManager:
    manager = PassManager("builtin.module")
    if own := registered_passes().get(name):
        manager.add(_guarded(own, raised), name=name, argument=name, description=own.summary)
        return manager
    try:
        manager.add(name)
    except ValueError:
        raise InputError(f"'{name}' is not a pass; see milliner-opt --list-passes") from None
    return manager


def _guarded(own: Pass, raised: list[BaseException]) -> Callable[..., None]:
    """An exception that crossed the pass manager would leave the context marked as running."""

    def run(module: ir.Operation, handle: ExternalPass) -> None:
        try:
            own.run(module.operation)
        except BaseException as error:
            raised.append(error)
            handle.signal_pass_failure()

    return run


def _split(text: str) -> Iterator[str]:
    depth = start = 0
    for position, character in enumerate(text + ","):
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            if name := text[start:position].strip():
                yield name
            start = position + 1
    if depth:
        raise InputError(f"the brackets do not balance in the pipeline '{text}'")
