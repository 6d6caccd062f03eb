"""A model whose kernels are not yet scheduled, and each of them as a program of its own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.interface import Interface, Parameter, Usage
from milliner.dialects.naming import unused_name
from milliner.dialects.navigate import body, find_all, producer
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import root_of
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.scheduling.apply_tuning import set_tuning
from milliner.lowering.scheduling.autoschedule import schedule_function
from milliner.lowering.tasks.kernel_calls import KernelCall, kernel_calls
from milliner.pipeline import Pipeline
from milliner.tuning.examples import Examples, examples_for
from milliner.tuning.portable import ENTRY, Source, plain_version
from milliner.tuning.record import Choices
from milliner.tuning.search_space import Candidate, Neighbourhood
from milliner.tuning.tasks import Contender

_APPLIES_TUNING = "nest-apply-tuning"
_COLDEST_BYTES = 96 << 20  # More than the last-level cache that one core can use.


def with_tuning(program: Program, tuning: Mapping[str, Choices]) -> Program:
    """A copy whose graphs carry these choices for their kernels, and no others."""
    copy = program.copy()
    with copy.active():
        for function in _graphs(copy).values():
            set_tuning(function, {kernel: _whole(choices) for kernel, choices in tuning.items()})
    return copy


class Model:
    def __init__(self, program: Program, pipeline: Pipeline) -> None:
        """Lowers `program` in place."""
        early = takewhile(lambda step: step != _APPLIES_TUNING, pipeline.passes)
        if _APPLIES_TUNING not in pipeline.passes:
            raise InputError(f"tuning needs the pass {_APPLIES_TUNING}")
        with program.active():
            if not _graphs(program):
                raise InputError("there is no graph to tune here; milliner.tune takes nests")
            for graph in _graphs(program).values():  # One may be named after a file, unfit for C.
                name = unused_name("model", program.functions(), "_", 2)
                graph.attributes["sym_name"] = encode(name)
        self._program = pipeline.with_passes(early).run(program)
        with program.active():
            functions = program.functions()
            graphs = _graphs(program).values()
            if any(Interface.required(graph).state for graph in graphs):
                raise UnsupportedError("a graph with a state cannot be tuned")
            if any(Interface.required(graph).conditions is not None for graph in graphs):
                raise UnsupportedError(
                    "a graph with open sizes cannot be tuned: fix them, as with --dim NAME=SIZE"
                )
            calls = [call for graph in graphs for call in kernel_calls(graph) if _is_fixed(call)]
            self.kernels = {c.callee: c for c in calls if find_all(functions[c.callee], ops.Auto)}
            self._weight_bytes = sum(program.constants[each].size for each in program.digests())
        self.space = cache(self._space)

    def source(self, tuning: Mapping[str, Choices]) -> Source:
        return Source.of(with_tuning(self._program, tuning))

    def examples(self, inputs: Mapping[str, Any]) -> dict[str, Examples]:
        with self._program.active():
            names = list(_graphs(self._program))
        return {name: examples_for(self._program, name, inputs) for name in names}

    def has_knobs(self, kernel: str) -> bool:
        return bool(self.space(kernel).trace({}).knobs)

    def _space(self, kernel: str) -> Neighbourhood:
        alone, weights = self._isolate(self.kernels[kernel])
        plain = plain_version(alone)
        examples = replace(
            examples_for(plain, ENTRY, {}),
            cold=weights,
            cold_bytes=min(self._weight_bytes, _COLDEST_BYTES),
            are_aligned=True,
        )
        reference = Contender(Source.of(plain), replace(examples, cold=frozenset()))

        def trace(choices: Choices) -> Candidate:
            program = alone.copy()
            with program.active():
                knobs = schedule_function(program.functions()[kernel], _whole(choices))
            return Candidate(choices, Contender(Source.of(program), examples), reference, knobs)

        return Neighbourhood(kernel, trace)

    def _isolate(self, call: KernelCall) -> tuple[Program, frozenset[str]]:
        """A graph that only makes this call, and which of its parameters stand for weights."""
        alone, operation = Program(constants=self._program.constants), call.operation
        assert self._program.machine
        alone.machine = self._program.machine
        with alone.active(), operation.location, ir.InsertionPoint(alone.module.body):
            emit.clone(self._program.functions()[call.callee], {})
            entry = emit.function(ENTRY, [each.type for each in operation.operands], public=True)
            with ir.InsertionPoint(body(entry)):
                made = emit.call(call.callee, list(body(entry).arguments))
                emit.operation("func.return")
            for name in {marks.OUTPUTS, marks.WORK} & {*operation.attributes}:
                made.attributes[name] = operation.attributes[name]
            inputs = len(operation.operands) - operation.attributes[marks.OUTPUTS].value
            parameters = [
                _parameter(place, each.type, Usage.input if place < inputs else Usage.output)
                for place, each in enumerate(operation.operands)
            ]
            Interface(tuple(parameters), is_graph=True).attach(entry)
            pairs = zip(parameters, operation.operands, strict=True)
            return alone, frozenset(p.name for p, x in pairs if producer(root_of(x), ops.Constant))


def _is_fixed(call: KernelCall) -> bool:
    """Whether it needs no size that the data decides."""
    types = (each.type for each in call.operation.operands)
    return all(isinstance(each, ir.MemRefType) and each.has_static_shape for each in types)


def _parameter(place: int, buffer: ir.MemRefType, usage: Usage) -> Parameter:
    dtype, shape = ScalarType.from_mlir(buffer.element_type), tuple(buffer.shape)
    return Parameter(
        f"{usage.name}{place}", dtype, usage, shape=shape, read_only=usage is Usage.input
    )


def _graphs(program: Program) -> dict[str, ir.Operation]:
    interfaces = {name: Interface.of(each) for name, each in program.functions().items()}
    return {n: program.functions()[n] for n, each in interfaces.items() if each and each.is_graph}


def _whole(choices: Choices) -> dict[str, int]:
    return {name: value for name, value in choices.items() if isinstance(value, int)}
