"""A list of passes, Milliner's, upstream's and a user's in any mix."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import takewhile, zip_longest
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Self

from milliner.dialects.context import mlir_context
from milliner.dialects.errors import InputError
from milliner.dialects.es.custom.declarations import LIVE
from milliner.dialects.es.graph import Graph
from milliner.dialects.extensions import Extension, extended
from milliner.dialects.program import Program
from milliner.lowering.framework.guards import answerable
from milliner.lowering.framework.passes import (
    Pass,
    built_in_pass,
    registered_passes,
    registered_rules,
    rule_pass,
)
from milliner.lowering.framework.rules import Rule, tallying
from milliner.lowering.upstream.functions import has_work
from milliner.pipeline.plugins import Plugin
from milliner.pipeline.report import PassReport, Report
from milliner.pipeline.running import run_own, run_upstream, upstream_manager
from milliner.pipeline.standard import PLUGINS_GO_BEFORE, STAGES, STANDARD, UPSTREAM
from milliner.pipeline.syntax import name_of, options_of, steps_in

# Called after each pass, with its name and the seconds that it took.
Observer = Callable[[str, float], None]
PassLike = str | Pass | Rule


class Pipeline:
    """Passes in order. Without any given, the standard pipeline.

    A step is a `Pass`, a `Rule`, or text that names passes or stages. The methods that edit a
    pipeline do so in place, and return it.
    """

    _latest: Pipeline  # Kept alive, as scripts call `Pipeline().load_plugin(f)` for its operators.

    def __init__(self, passes: Iterable[PassLike] | None = None) -> None:
        self._own: dict[str, Pass] = {}
        self._extensions: tuple[Extension, ...] = ()
        self._disabled_rules: frozenset[str] = frozenset()
        self.report = Report()  # Of the latest run.
        self.passes: tuple[str, ...] = STANDARD
        if passes is not None:
            self.passes = self._admit(passes)

    @staticmethod
    def parse(text: str) -> Pipeline:
        """Read MLIR's textual form, such as `builtin.module(es-simplify,func.func(cse))`."""
        return Pipeline([text])

    def __str__(self) -> str:
        return f"builtin.module({','.join(self.passes)})"

    def __repr__(self) -> str:
        return f"<Pipeline of {len(self.passes)} passes>"

    def __iter__(self) -> Iterator[str]:
        return iter(self.passes)

    def with_passes(self, passes: Iterable[PassLike]) -> Pipeline:
        """A pipeline of other `passes`, which may name this one's own, and its stages."""
        other = copy(self)
        other._own, other.report = dict(self._own), Report()
        other.passes = other._admit(passes)
        return other

    def until(self, name: str) -> Pipeline:
        """A copy that stops after a stage, or after the last run of a pass."""
        return self.with_passes(self.passes[: self._span(name).stop])

    def insert_before(self, name: str, *steps: PassLike) -> Self:
        """Insert before a stage, or before the first run of a pass."""
        return self._insert(self._span(name).start, steps)

    def insert_after(self, name: str, *steps: PassLike) -> Self:
        """Insert after a stage, or after the last run of a pass."""
        return self._insert(self._span(name).stop, steps)

    def disable(self, *names: str) -> Self:
        """Remove passes, and switch rules off, by name."""
        for name in names:
            rules = {each.name for own in self._own.values() for each in own.rules}
            is_rule = name in rules or any(each.name == name for each in registered_rules())
            kept = tuple(step for step in self.passes if name_of(step) != name)
            if not is_rule and kept == self.passes and not self.find(name):
                known = [*rules, *(each.name for each in registered_rules()), *self.passes]
                raise InputError(f"there is no pass or rule named '{name}'{_hint(name, known)}")
            self.passes = kept
            self._disabled_rules |= {name}
        return self

    def load_plugin(self, plugin: str | os.PathLike[str] | ModuleType) -> Self:
        """Add a plugin's passes where its `extend(pipeline)` puts them, or among the first."""
        loaded = Plugin.of(plugin) if isinstance(plugin, ModuleType) else Plugin.read(Path(plugin))
        names = self._admit(loaded.passes)
        self._extensions += loaded.extensions
        Pipeline._latest = self
        if loaded.extend:
            with answerable("plugin", loaded.name):
                loaded.extend(self)
            return self
        for own, name in zip(loaded.passes, names, strict=True):
            mark = UPSTREAM[0] if loaded.comes_first(own) else PLUGINS_GO_BEFORE
            self._insert(
                self._span(mark).start if mark in self.passes else len(self.passes), [name]
            )
        return self

    def find(self, name: str) -> Pass | None:
        """The pass of this name, unless it is one of MLIR's."""
        return self._own.get(name) or built_in_pass(name)

    def available(self) -> dict[str, Pass]:
        """Every pass that `find` knows, in this pipeline or not."""
        return registered_passes() | self._own

    def optimise(self, graph: Graph) -> Graph:
        """A copy of `graph` after the passes that come before the first that lowers it."""
        optimised = Graph(graph.name, _copy_of(graph))
        early = self.with_passes(graph_steps(self))
        early.run(optimised.program)
        self.report = early.report
        return optimised

    def run(self, source: Program | Graph | str, observer: Observer | None = None) -> Program:
        """Run every pass on IR as text, or on a copy of a graph. A `Program` changes in place."""
        if isinstance(source, str):
            program = Program.parse(source)
        elif isinstance(source, Graph | Program):
            program = _copy_of(source) if isinstance(source, Graph) else source
        else:
            raise InputError(f"a pipeline runs on a graph, or on IR as text, not on {source!r}")
        self.report = report = Report()
        with program.active(), extended(self._extensions):
            for step, after in zip_longest(self.passes, self.passes[1:]):
                name, start = name_of(step), perf_counter()
                with tallying(self._disabled_rules) as tally:
                    self._run_step(step, after, program)
                program.release_constants()
                seconds = perf_counter() - start
                report.passes.append(PassReport(name, seconds, tally.fired, tally.declined))
                if observer:
                    observer(name, seconds)
        return program

    def _run_step(self, step: str, after: str | None, program: Program) -> None:
        if step in UPSTREAM and not has_work(program.operation, is_first_pass=step == UPSTREAM[0]):
            return
        if own := self.find(name_of(step)):
            run_own(step, own, program, self.find(name_of(after)) if after else None)
        else:
            run_upstream(step, program)

    def _insert(self, position: int, steps: Iterable[PassLike]) -> Self:
        self.passes = (*self.passes[:position], *self._admit(steps), *self.passes[position:])
        return self

    def _span(self, name: str) -> range:
        """From the first run of a pass to its last. A pass that two stages run marks neither."""
        others = {step for stage, steps in STAGES.items() if stage != name for step in steps}
        members = set(STAGES[name]) - others if name in STAGES else {name}
        found = [at for at, step in enumerate(self.passes) if name_of(step) in members]
        if not found:
            hint = _hint(name, [*self.passes, *STAGES])
            raise InputError(f"the pipeline has no pass or stage named '{name}'{hint}")
        start, stop = found[0], found[-1] + 1
        if name in STAGES:
            ends = STAGES[name][0], STAGES[name][-1]
            start -= ends[0] in others and self.passes[start - 1 : start] == ends[:1]
            stop += ends[1] in others and self.passes[stop : stop + 1] == ends[1:]
        return range(start, stop)

    def _admit(self, steps: Iterable[PassLike] | PassLike) -> tuple[str, ...]:
        """Validate the steps, and return the text of each."""
        texts: list[str] = []
        for step in [steps] if isinstance(steps, PassLike) else steps:
            if isinstance(step, Rule):
                step = self._pass_of(step)
            if isinstance(step, Pass):
                self._adopt(step)
                texts.append(step.name)
            elif isinstance(step, str):
                for text in steps_in(step, lambda name: self.find(name) is not None):
                    texts += self._stage(text) if text in STAGES else [self._checked(text)]
            else:
                raise InputError(f"expected a pass, a rule or the name of a pass, not {step!r}")
        return tuple(texts)

    def _stage(self, name: str) -> Sequence[str]:
        """A stage as this pipeline has it, with what was inserted within it or just after."""
        try:
            start, stop = self._span(name).start, self._span(name).stop
        except InputError:
            return STAGES[name]
        while stop < len(self.passes) and self.passes[stop] not in STANDARD:
            stop += 1
        while name in ("upstream", "graph") and start and self.passes[start - 1] not in STANDARD:
            start -= 1
        return self.passes[start:stop]

    def _pass_of(self, rule: Rule) -> Pass:
        name = rule.name.replace("_", "-").strip("-<>")
        known = self._own.get(name)
        if known and known.rules == (rule,):
            return known
        return rule_pass(name, "One rule.", rule, is_built_in=False)

    def _adopt(self, own: Pass) -> None:
        known = self._own.get(own.name)
        if not own.is_built_in and known is not own:
            if own.name in (*STANDARD, *STAGES):
                raise InputError(f"'{own.name}' is the name of a built-in pass or stage")
            if known and own.name in self.passes:
                raise InputError(f"the pipeline already has another pass named '{own.name}'")
            self._own[own.name] = own

    def _checked(self, step: str) -> str:
        if step in STANDARD:
            return step
        if own := self.find(name := name_of(step)):
            options_of(step, own)
            return step
        try:
            with mlir_context():
                upstream_manager(step)
        except ValueError as error:
            reason = str(error).strip().partition("\n")[0].rpartition("error: ")[2]
            if "does not refer to a registered pass" in reason and "(" not in step:
                hint = _hint(name, [*self.available(), *STAGES])
                raise InputError(f"'{name}' is not a pass{hint}; see --list-passes") from None
            raise InputError(f"cannot use '{step}': {reason}") from None
        return step


def default_pipeline() -> Pipeline:
    """For a build that was given none. Like `Graph.evaluate`, it knows every plugin's operators."""
    pipeline = Pipeline()
    pipeline._extensions = tuple(LIVE)
    return pipeline


def cut_after_upstream(pipeline: Pipeline) -> tuple[Pipeline, Pipeline]:
    """The passes that bring a file to `es` and `nest`, and the rest."""
    steps = pipeline.passes
    count = max((at + 1 for at, step in enumerate(steps) if step in UPSTREAM), default=0)
    return pipeline.with_passes(steps[:count]), pipeline.with_passes(steps[count:])


def graph_steps(pipeline: Pipeline) -> list[str]:
    """Those before the first that lowers a graph."""
    lowering = set(STANDARD) - {*UPSTREAM, *STAGES["debug"], *STAGES["graph"]}
    return list(takewhile(lambda step: step not in lowering, pipeline))


def _copy_of(graph: Graph) -> Program:
    program = Program()
    program.merge(graph.program)
    return program


def _hint(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name), sorted(set(known)), 1)
    return f" (did you mean '{close[0]}'?)" if close else ""
