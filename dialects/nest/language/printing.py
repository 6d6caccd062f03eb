"""The loops of a schedule or plan as pseudo-code."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mlir import ir

from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.navigate import find_all
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.language.arguments import adopt, unique_names
from milliner.dialects.nest.language.deferred import Handles
from milliner.dialects.nest.language.parameters import UnsetParameterError
from milliner.dialects.nest.language.protocols import NestLike, ScheduleLike
from milliner.dialects.nest.language.storage import Computed
from milliner.dialects.nest.language.trace import Trace
from milliner.dialects.nest.language.view import Subview
from milliner.dialects.nest.loop_tree import (
    Caching,
    Clearing,
    For,
    Guard,
    Keeping,
    Loop,
    Statement,
    Tree,
)
from milliner.dialects.nest.producers import inline_producers
from milliner.dialects.nest.spaces import Longest, build_loop_tree
from milliner.dialects.program import Program

_INDENT = "    "
_MARKS = {
    marks.PARALLEL: "parallel",
    marks.COLLAPSE: "parallel",
    marks.UNROLL: "unrolled",
    marks.VECTORIZE: "vectorized",
    marks.FETCH_AHEAD: "prefetching",
}


_Build = Callable[[bool], tuple[ops.Schedule, Handles]]  # `Plan.build`


def describe_plan(source: ScheduleLike, build: _Build) -> str:
    program = Program()
    try:
        with program.active():
            return "\n".join(_planned_loops(source, build, program))
    except UnsetParameterError:
        return "\n".join(_outline(source))


def _planned_loops(source: ScheduleLike, build: _Build, program: Program) -> Iterator[str]:
    """Build the schedule in a function of what it uses. Only producers' loops depend on logic."""
    trace = Trace.begin(program, source.names())
    trace.adopt = adopt
    with trace.active():
        schedule, space = build(source.every_nest() != source.nests)
    names: dict[Any, str] = {}
    for thing, bound in trace.bindings.items():
        if isinstance(bound, Subview):
            names[bound.buffer] = trace.name_of(thing) or "array"
        elif isinstance(bound, Computed):
            names.setdefault(bound.number.value, trace.name_of(thing) or f"size{len(names)}")
    indices = unique_names([index for order in space.orders() for index in order], {})
    names |= {space.loops[index]: name for index, name in indices.items()}
    made = (nest.space for nest in find_all(schedule.operation, ops.Nest))
    sources = dict(zip(made, source.every_nest(), strict=True))
    inline_producers(schedule.operation)
    return _Printer(names, sources).lines(build_loop_tree(schedule))


def _outline(source: ScheduleLike) -> Iterator[str]:
    """Without its parameters' values, only the order of the loops is known."""
    indices = source.get_indices()
    for depth, index in enumerate(indices):
        yield f"{_INDENT * depth}for {index} in ...:"
    yield f"{_INDENT * len(indices)}...  # Give the parameters values with set_value to see more."


class _Printer:
    def __init__(self, names: dict[ir.Value, str], nests: dict[ir.Value, NestLike]) -> None:
        self._names, self._nests = names, nests

    def lines(self, nodes: Sequence[Tree]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, Statement):
                yield self._statement(node)
            elif isinstance(node, Keeping):
                sizes = ", ".join(map(self._text, node.window.shape))
                ring = "" if node.window.folded is None else "  # a ring"
                yield f"{self._names[node.window.buffer]} = temporary({sizes}){ring}"
                yield from self.lines(node.body)
            elif not isinstance(node, Clearing):
                yield self._heading(node)
                yield from (_INDENT + line for line in [*self.lines(node.body)] or ["pass"])

    def _heading(self, node: For | Guard | Caching) -> str:
        if isinstance(node, Guard):
            return f"if {' and '.join(f'{self._text(each)} >= 0' for each in node.conditions)}:"
        if isinstance(node, Caching):
            return f"with {self._request(node.request)}:"
        start, stop = self._extreme("max", node.lower), self._extreme("min", node.upper)
        span = stop if start == "0" else f"{start}, {stop}"
        notes = ", ".join(word for mark, word in _MARKS.items() if mark in node.loop.marks)
        return f"for {self._name(node.loop)} in range({span}):" + (f"  # {notes}" if notes else "")

    def _request(self, request: ops.Cache | ops.Pack) -> str:
        if isinstance(request, ops.Pack):
            return f"packed({self._names[request.array]})"
        options = {
            "for_each_run_of": None if request.trigger is None else self._names[request.loop],
            "max_elements": request.max_elements,
            "element_type": request.element and request.element.name,
            "thrifty": request.thrifty,
            "double_buffer": request.double_buffer,
        }
        given = "".join(f", {key}={value}" for key, value in options.items() if value)
        return f"cache({self._names[request.array]}{given})"

    def _statement(self, statement: Statement) -> str:
        assert statement.nest is not None
        number = list(self._nests).index(statement.nest.space)
        indices = zip(self._nests[statement.nest.space].indices, statement.indices, strict=True)
        point = ", ".join(f"{index}={self._text(value)}" for index, value in indices)
        return f"logic{number if len(self._nests) > 1 else ''}({point})"

    def _extreme(self, which: str, indices: Sequence[Index]) -> str:
        listed = ", ".join(map(self._text, indices))
        return listed if len(indices) == 1 else f"{which}({listed})"

    def _text(self, index: Index) -> str:
        return index.text(self._name)

    def _name(self, atom: Atom) -> str:
        if isinstance(atom, Longest):
            return self._extreme("max", atom.extents)
        return self._names.get(atom.handle if isinstance(atom, Loop) else atom, "size")
