"""A finished tensor graph."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from milliner.dialects.errors import InputError
from milliner.dialects.es.inference import infer_shapes
from milliner.dialects.es.interpreter import interpret
from milliner.dialects.es.liveness import is_graph
from milliner.dialects.es.types import is_unshaped, shape_in
from milliner.dialects.interface import Interface, Parameter, Usage
from milliner.dialects.navigate import symbol_name
from milliner.dialects.program import Program
from milliner.dialects.state import Carried


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """What `GraphBuilder.build` and `from_onnx` return. Printing it shows the IR."""

    name: str
    program: Program  # One public function on tensors, which carries an `Interface`.

    @staticmethod
    def read(path: str | os.PathLike[str]) -> "Graph":
        """The graph in a file of `es` text, such as the C builder saves, with shapes inferred."""
        program = Program.read(Path(path))
        with program.active():
            functions = list(program.functions().values())
            if len(functions) != 1 or not is_graph(functions[0]) or not Interface.of(functions[0]):
                raise InputError("expected one graph, with named inputs and outputs", str(path))
            infer_shapes(functions[0])
            return Graph(symbol_name(functions[0]), program)

    @property
    def inputs(self) -> tuple[Parameter, ...]:
        carried = {each.input for each in self.carried}
        return tuple(x for x in self._parameters(Usage.input) if x.name not in carried)

    @property
    def outputs(self) -> tuple[Parameter, ...]:
        carried = {each.output for each in self.carried}
        return tuple(x for x in self._parameters(Usage.output) if x.name not in carried)

    @property
    def carried(self) -> tuple[Carried, ...]:
        """Its state: the inputs and outputs that the compiled function does not have."""
        with self.program.active():
            (function,) = self.program.functions().values()
            return Interface.required(function).carried or ()

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """For a classifier's outputs, what their integers stand for, or else their columns."""
        with self.program.active():
            (function,) = self.program.functions().values()
            return {x.output: x.texts for x in Interface.required(function).labels or ()}

    def without_state(self) -> "Graph":
        """The plain function, which takes the state as inputs and returns it as outputs."""
        with (program := self.program.copy()).active():
            (function,) = program.functions().values()
            replace(Interface.required(function), carried=None).attach(function)
        return Graph(self.name, program)

    def evaluate(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """Compute with NumPy, without compiling. Gives an array, or a tuple of several.

        A state is among the inputs and outputs here.
        """
        names = [parameter.name for parameter in self._parameters(Usage.input)]
        if len(arrays) > len(names) or set(named) != set(names[len(arrays) :]):
            raise InputError(f"{self.name} takes each of these inputs once: {', '.join(names)}")
        given = [*arrays, *(named[name] for name in names[len(arrays) :])]
        results = interpret(self.program, [np.asarray(array) for array in given])
        return results[0] if len(results) == 1 else tuple(results)

    def _parameters(self, usage: Usage) -> tuple[Parameter, ...]:
        with self.program.active():
            (function,) = self.program.functions().values()
            interface = Interface.of(function)
            assert interface is not None
            signature = function.attributes["function_type"].value
            types = signature.inputs if usage is Usage.input else signature.results
            shapes: list[Any] = [() if is_unshaped(each) else shape_in(each) for each in types]
        listed = [parameter for parameter in interface.parameters if parameter.usage is usage]
        return tuple(replace(x, shape=shape) for x, shape in zip(listed, shapes, strict=False))

    def __str__(self) -> str:
        return self.program.text()

    def __repr__(self) -> str:
        def listed(parameters: tuple[Parameter, ...]) -> str:
            return ", ".join(f"{p.name}: {p.dtype.name}{list(p.shape)}" for p in parameters)

        return f"<Graph {self.name}({listed(self.inputs)}) -> ({listed(self.outputs)})>"
