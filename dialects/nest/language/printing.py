"""The loops of a schedule or plan as pseudo-code."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mlir import ir

from milliner.dialects.analysis.index import Atom, Index
from milliner.dialects.attributes import encode
from milliner.dialects.navigate import descendants
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import buffer_name
from milliner.dialects.nest.language.arguments import unique_names
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.deferred import Handles
from milliner.dialects.nest.language.enums import Role
from milliner.dialects.nest.language.parameters import UnsetParameterError, resolve
from milliner.dialects.nest.language.protocols import NestLike, ScheduleLike
from milliner.dialects.nest.language.scalar import Scalar
from milliner.dialects.nest.language.storage import Computed
from milliner.dialects.nest.language.trace import Trace
from milliner.dialects.nest.language.view import Subview
from milliner.dialects.nest.loop_tree import Caching, For, Guard, Loop, Statement, Tree
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.spaces import Longest, build_loop_tree
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType

_INDENT = "    "
_MARKS = {
    marks.PARALLEL: "parallel",
    marks.COLLAPSE: "parallel",
    marks.UNROLL: "unrolled",
    marks.VECTORIZE: "vectorized",
}


_Build = Callable[[bool], tuple[ops.Schedule, Handles]]  # `Plan.build`


def describe_plan(source: ScheduleLike, arrays: Callable[[], list[Array]], build: _Build) -> str:
    program = Program()
    try:
        with program.active():
            return "\n".join(_planned_loops(source, arrays(), build, program))
    except UnsetParameterError:
        return "\n".join(_outline(source))


def _planned_loops(
    source: ScheduleLike, arrays: list[Array], build: _Build, program: Program
) -> Iterator[str]:
    """Build the schedule without its logic, in a function of its sizes."""
    nests = source.nests
    sizes = [size for nest in nests for size in resolve(nest.extents) if isinstance(size, Scalar)]
    trace = Trace.begin(program, source.names(), [ir.IndexType.get()] * len(sizes))
    names: dict[Any, str] = {}
    with trace.active():
        for size, value in zip(sizes, trace.entry.arguments, strict=True):
            trace.bindings[size] = Computed(Number(value, ScalarType.index))
            names[value] = trace.name_of(size) or f"size{value.arg_number}"
        for array in (each for each in arrays if each.role is not Role.CONST):
            stand_in = ir.MemRefType.get([1] * len(array.shape), array.element_type.in_memory)
            buffer = ops.Temp(stand_in).buffer
            buffer.owner.attributes[marks.NAME] = encode(trace.name_of(array) or "array")
            trace.bindings[array] = Subview.of(buffer, array.element_type)
        schedule, space = build(False)
    names.update({space.loops[i]: name for i, name in unique_names(space.order, {}).items()})
    sources = dict(zip(descendants(schedule.operation, ops.Nest.NAME), nests, strict=True))
    return _Printer(names, sources).lines(build_loop_tree(schedule))


def _outline(source: ScheduleLike) -> Iterator[str]:
    """Without its parameters' values, only the order of the loops is known."""
    indices = source.get_indices()
    for depth, index in enumerate(indices):
        yield f"{_INDENT * depth}for {index} in ...:"
    yield f"{_INDENT * len(indices)}...  # Give the parameters values with set_value to see more."


class _Printer:
    def __init__(self, names: dict[ir.Value, str], nests: dict[ir.Operation, NestLike]) -> None:
        self._names, self._nests = names, nests

    def lines(self, nodes: Sequence[Tree]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, Statement):
                yield self._statement(node)
            else:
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
            return f"packed({buffer_name(request.array)})"
        options = {
            "for_each_run_of": None if request.trigger is None else self._names[request.loop],
            "max_elements": request.max_elements,
            "element_type": request.element and request.element.name,
            "thrifty": request.thrifty,
            "double_buffer": request.double_buffer,
        }
        given = "".join(f", {key}={value}" for key, value in options.items() if value)
        return f"cache({buffer_name(request.array)}{given})"

    def _statement(self, statement: Statement) -> str:
        assert statement.nest is not None
        number = list(self._nests).index(statement.nest.operation)
        indices = zip(self._nests[statement.nest.operation].indices, statement.indices, strict=True)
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
        return self._names[atom.handle if isinstance(atom, Loop) else atom]
