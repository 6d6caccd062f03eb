"""A graph under construction, from which finished programs are copied."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError
from milliner.dialects.es.canonical_order import sort_operations
from milliner.dialects.es.coercion import DType, as_dtype, as_integers
from milliner.dialects.es.emitter import Emitter
from milliner.dialects.es.liveness import dependencies
from milliner.dialects.es.tensor import Tensor, TensorLike
from milliner.dialects.es.types import is_unshaped, known_dtype
from milliner.dialects.es.values import shape_of, tensor_type
from milliner.dialects.interface import Interface, Parameter, Usage
from milliner.dialects.navigate import body, descendants, operations
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType


class Draft(Emitter):
    """Builds in a function of its own."""

    def __init__(self) -> None:
        with (program := Program()).active(), ir.InsertionPoint(program.module.body):
            self._top = body(emit.function("draft", [], public=False))
        super().__init__(program, self._top)
        self._inputs: dict[str, Tensor] = {}

    def input(self, name: str, shape: Sequence[int], dtype: DType = "float32") -> Tensor:
        with self.building():
            check_name(name, "an input")
            if name in self._inputs:
                raise InputError(f"there is already an input named {name!r}")
            self._inputs[name] = self.argument(tensor_type(as_integers(shape), as_dtype(dtype)))
            return self._inputs[name]

    def argument(self, type_: ir.Type) -> Tensor:
        return self.borrowed(self._top.add_argument(type_, ir.Location.current))

    def extract(self, name: str, outputs: Mapping[str, TensorLike], keep_order: bool) -> Program:
        """Copy what `outputs` need into a program of its own, which passes are free to rewrite."""
        if not isinstance(outputs, Mapping) or not outputs:
            raise InputError("name at least one output, as in build(outputs={'y': y})")
        for key in outputs:
            check_name(key, "an output")
            if key in self._inputs:
                raise InputError(f"{key!r} names both an input and an output")
        results = {key: self.operand(given, None) for key, given in outputs.items()}
        _, live = dependencies(results.values())
        program, arguments = Program(), self._top.arguments
        with ir.InsertionPoint(program.module.body):
            types = [value.type for value in results.values()]
            function = emit.function(name, arguments.types, types, public=True)
        copies = dict(zip(arguments, body(function).arguments, strict=True))
        with ir.InsertionPoint(body(function)):
            for operation in filter(live.__contains__, operations(self._top)):
                copy = emit.clone(operation, copies)
                if len(copy.regions):
                    pairs = zip(descendants(operation), descendants(copy), strict=True)
                    for dead in reversed([twin for each, twin in pairs if each not in live]):
                        dead.erase()
            emit.operation("func.return", [copies[value] for value in results.values()])
        if not keep_order:
            sort_operations(body(function))
        parameters = (
            *(parameter_for(key, x.ir_value, Usage.input) for key, x in self._inputs.items()),
            *(parameter_for(key, value, Usage.output) for key, value in results.items()),
        )
        Interface(parameters, is_graph=True).attach(function)
        program.constants.share(self.program.constants, program.digests())
        return program


def parameter_for(name: str, value: ir.Value, usage: Usage) -> Parameter:
    dtype = known_dtype(value) or ScalarType.undefined
    shape = () if is_unshaped(value.type) else shape_of(value)
    return Parameter(name, dtype, usage, shape=shape, read_only=usage is Usage.input)


def check_name(name: str, what: str) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"the name of {what} must be some text, not {name!r}")
