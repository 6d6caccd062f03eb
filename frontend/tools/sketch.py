"""Drawings of a fused graph."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.graph import Graph
from milliner.dialects.es.values import constant_value, dtype_of, shape_of
from milliner.dialects.interface import Form, Interface
from milliner.dialects.kit import PACK
from milliner.dialects.locations import describe
from milliner.dialects.navigate import blocks, body, operations
from milliner.dialects.program import Program
from milliner.lowering.framework.graphs import GROUP, graphs_in, operands_of


@dataclass(eq=False)
class _Step:
    """An op. Each operand is the name of a value, or describes a constant."""

    results: list[str]
    name: str
    operands: list[str]
    type: str


@dataclass
class _Box:
    """A kernel, or one region of a branch or a loop."""

    title: str
    contents: list[_Step | _Box] = field(default_factory=list)


class Sketch:
    def __init__(self, graph: Graph, fused: Program) -> None:
        self._name, self._kernels, self._values = graph.name, 0, count()
        self._names: dict[ir.Value, str] = {}
        with fused.active():
            (function,) = graphs_in(fused.operation)
            block = body(function)
            self._contents: list[_Step | _Box] = []
            interface = Interface.required(function)
            for each, value in zip(interface.parameters, block.arguments, strict=False):
                if each.form is Form.state and each.read_only:  # It only gives the length.
                    continue
                self._names[value] = f"%{each.name}"
                self._contents.append(_Step([self._names[value]], "input", [], _type(value)))
            self._contents += self._read(block)
            parts = interface.state.parts if interface.state else ()
            names = [*(each.name for each in graph.outputs), *(each.name for each in parts)]
            for name, value in zip(names, block.operations[-1].operands, strict=False):
                made = _Step([f"%{name}"], "output", [self._operand(value)], _type(value))
                self._contents.append(made)

    def text(self) -> str:
        heading = f"{self._name}: {self._kernels} kernel{'s' * (self._kernels != 1)}"
        return "\n".join([heading, *_lines(self._contents), ""])

    def dot(self) -> str:
        nodes = {step: f"n{number}" for number, step in enumerate(_steps(self._contents))}
        makers = {name: node for step, node in nodes.items() for name in step.results}
        lines = list(_clusters(self._contents, nodes, count()))
        for step, node in nodes.items():
            lines += (
                f"{makers[x]} -> {node};" for x in dict.fromkeys(step.operands) if x in makers
            )
        style = 'node [shape=box, style="rounded,filled", fillcolor=white];'
        return "\n  ".join([f"digraph {_quoted(self._name)} {{", style, *lines]) + "\n}\n"

    def _read(self, block: ir.Block) -> Iterator[_Step | _Box]:
        for operation in operations(block)[:-1]:
            if operation.name == GROUP:
                yield self._kernel(operation, list(self._read(body(operation))))
                (made,) = body(operation).operations[-1].operands
                self._names[operation.result] = self._names[made]
            elif ops.Custom.match(operation) and operation.parent.name != GROUP:
                yield self._kernel(operation, list(self._step(operation)))
            elif measure := ops.Measure.match(operation):
                yield _Step([str(measure.size)], "measure", [self._operand(measure.x)], "size")
            elif operation.name not in (PACK, "es.constant", ops.Require.NAME):
                yield from self._step(operation)

    def _kernel(self, operation: ir.Operation, contents: list[_Step | _Box]) -> _Box:
        self._kernels += 1
        return _Box(f"kernel {self._kernels}  {describe(operation.location)}".rstrip(), contents)

    def _step(self, operation: ir.Operation) -> Iterator[_Step | _Box]:
        custom = ops.Custom.match(operation)
        name = custom.name if custom else operation.name.partition(".")[2]
        operands = [self._operand(each) for each in operands_of(operation)]
        if size := ops.SizeValue.match(operation):
            operands = [str(size.size)]
        for number, block in enumerate(blocks(operation), 1):
            state = [_Step([self._new(x)], "state", operands, _type(x)) for x in block.arguments]
            yield _Box(f"{name}, region {number}", [*state, *self._read(block)])
            operands = [*operands, *map(self._operand, block.operations[-1].operands)]
        types = ", ".join(map(_type, operation.results))
        yield _Step([*map(self._new, operation.results)], name, operands, types)

    def _new(self, value: ir.Value) -> str:
        self._names[value] = f"#{next(self._values)}"
        return self._names[value]

    def _operand(self, value: ir.Value) -> str:
        if value in self._names:
            return self._names[value]
        array = constant_value(value) if math.prod(shape_of(value)) == 1 else None
        return f"const{list(shape_of(value))}" if array is None else str(array.flat[0])


def _type(value: ir.Value) -> str:
    if isinstance(value.type, ir.TupleType):
        return "outputs"
    is_tensor = isinstance(value.type, ir.RankedTensorType)
    return f"{dtype_of(value).name}{list(shape_of(value))}" if is_tensor else "bool"


def _lines(contents: list[_Step | _Box]) -> Iterator[str]:
    for each in contents:
        if isinstance(each, _Box):
            yield f"+-- {each.title}"
            yield from (f"|   {line}" for line in _lines(each.contents))
            yield "+--"
        else:
            operands = f"({', '.join(each.operands)})" if each.operands else ""
            yield f"{', '.join(each.results)} = {each.name}{operands} : {each.type}"


def _steps(contents: list[_Step | _Box]) -> Iterator[_Step]:
    for each in contents:
        yield from _steps(each.contents) if isinstance(each, _Box) else [each]


def _clusters(
    contents: list[_Step | _Box], nodes: dict[_Step, str], numbers: Iterator[int]
) -> Iterator[str]:
    for each in contents:
        if isinstance(each, _Box):
            yield f"subgraph cluster{next(numbers)} {{"
            yield f'  label={_quoted(each.title)}; style=filled; fillcolor="#e8f0fe";'
            yield from (f"  {line}" for line in _clusters(each.contents, nodes, numbers))
            yield "}"
        else:
            name = each.results[0][1:] if each.name in ("input", "output") else each.name
            constants = [x for x in each.operands if not x.startswith(("%", "#"))]
            label = "\n".join([name, *constants, each.type])
            yield f"{nodes[each]} [label={_quoted(label)}];"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
