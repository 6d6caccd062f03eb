"""From a program for one machine to its object files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from milliner.dialects.program import Program
from milliner.package import codegen
from milliner.package.exports import Contents, Service
from milliner.package.kernels import compile_kernels
from milliner.package.platform import System
from milliner.package.stages import StageWriter
from milliner.pipeline import Pipeline
from milliner.pipeline.pipeline import default_pipeline
from milliner.pipeline.standard import FOR_ANY_MACHINE, FROM_KERNELS, STANDARD


@dataclass
class Compilation:
    """Call `lower`, and then `finish`. The objects are written in `folder`."""

    program: Program
    system: System
    folder: Path
    begin: Callable[..., None]  # Takes the name of each step.
    pipeline: Pipeline | None = None  # Like `stages`, it must see the whole program.
    stages: StageWriter | None = None
    kernels: list[str] = field(default_factory=list)  # The symbols of those compiled apart.
    hidden: list[str] = field(default_factory=list)  # The symbols that its objects share.
    passes_done: int = 0

    def lower_graphs(self) -> None:
        """Go ahead with the first passes, if those are known to ask nothing about the machine."""
        if not self.pipeline and not self.stages:
            self._run(default_pipeline().with_passes(FOR_ANY_MACHINE))
            self.passes_done = len(FOR_ANY_MACHINE)

    def lower(self) -> None:
        """Bring the program to the LLVM dialect, in place."""
        pipeline = self.pipeline or default_pipeline()
        if self.pipeline or self.stages:
            self._run(pipeline)
            return
        self._run(pipeline.with_passes(STANDARD[self.passes_done : -len(FROM_KERNELS)]))
        self.kernels = compile_kernels(self.program, self.system, self.folder, self.begin)
        self.hidden += self.kernels
        self._run(pipeline.with_passes(FROM_KERNELS))

    def contents(self, name: str) -> Contents:
        return Contents.of(self.program, name)

    def finish(self, services: Iterable[Service]) -> list[str]:
        self.begin("machine code")
        llvm_ir = codegen.translate(self.program, services)
        codegen.compile_code(llvm_ir, self.system, self.folder, self.stages)
        return [codegen.CODE, *(f"{symbol}.o" for symbol in self.kernels)]

    def _run(self, pipeline: Pipeline) -> None:
        upcoming = iter(pipeline.passes)

        def after(name: str, seconds: float | None) -> None:
            if self.stages:
                self.stages.add_program(self.program, name, seconds)
            if following := next(upcoming, None):
                self.begin(following)

        after("traced", None)
        pipeline.run(self.program, after)
