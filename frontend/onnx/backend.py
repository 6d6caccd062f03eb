"""ONNX's standard Backend interface. A model is compiled when it meets new shapes."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx.backend import base

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.types import Array
from milliner.es import Graph
from milliner.onnx.importer import import_model
from milliner.onnx.model import check_complete, element_type
from milliner.onnx.narrow import NarrowType, from_codes, to_codes
from milliner.onnx.refusals import UnknownValueError
from milliner.package.loader import load
from milliner.package.package import Package

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_Inputs: TypeAlias = Mapping[str, Array]


class BackendRep(base.BackendRep):
    """A model, and a compiled function for each set of input shapes that it has run on."""

    def __init__(self, model: onnx.ModelProto) -> None:
        check_complete(model)
        self._model = model
        self._deciding: set[str] = set()  # The inputs whose values decide a shape.
        self._functions: dict[Hashable, tuple[Callable[..., Any], list[str], list[str]]] = {}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays in order or by name. Gives a tuple, which an output's name also indexes."""
        arrays = self._named(inputs)
        if self._key(arrays) not in self._functions:
            graph = self.graph_for(arrays)
            taken, given = ([x.name for x in each] for each in (graph.inputs, graph.outputs))
            self._functions[self._key(arrays)] = _compile(graph), taken, given
        function, names, given = self._functions[self._key(arrays)]
        results = function(*(to_codes(arrays[name]) for name in names))
        outputs = base.namedtupledict("Outputs", [each.name for each in self._model.graph.output])
        listed = results if isinstance(results, tuple) else (results,)
        left = dict(zip(given, listed, strict=True))
        values: list[Any] = [_taken(left, each) for each in self._outputs]
        return outputs(*values)

    @cached_property
    def _outputs(self) -> list[onnx.ValueInfoProto]:
        model = self._model
        if not all(each.type.tensor_type.elem_type for each in model.graph.output):
            model = onnx.shape_inference.infer_shapes(model)
        return list(model.graph.output)

    def graph_for(self, inputs: Any) -> Graph:
        """The graph that `run` compiles. Lists and numbers that give a shape are its constants."""
        arrays = self._named(inputs)
        shapes = {name: array.shape for name, array in arrays.items()}
        lists = [name for name, array in arrays.items() if array.ndim <= 1]
        while True:
            values = {name: arrays[name] for name in self._deciding & arrays.keys()}
            try:
                return import_model(self._model, shapes, {}, values, fixable=lists)
            except UnknownValueError as error:
                if error.inputs <= self._deciding:
                    raise
                self._deciding |= error.inputs

    def _key(self, arrays: _Inputs) -> Hashable:
        return frozenset(
            (name, array.shape, name in self._deciding and array.tobytes())
            for name, array in arrays.items()
        )

    def _named(self, inputs: Any) -> _Inputs:
        graph = self._model.graph
        weights = {each.name for each in graph.initializer}
        needed = [each.name for each in graph.input if each.name not in weights]
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(given) != len(needed):
                raise InputError(f"the model takes {len(needed)} inputs, not {len(given)}")
            inputs = dict(zip(needed, given, strict=True))
        if missing := [name for name in needed if name not in inputs]:
            raise InputError(f"the input {missing[0]!r} is missing")
        types = {each.name: each.type for each in graph.input}
        return {name: _checked(name, given, types.get(name)) for name, given in inputs.items()}


class Backend(base.Backend):
    """Runs models on this machine's processor."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Only the device is checked, since what can be compiled depends on the inputs' shapes."""
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device must be 'CPU', not {device!r}")
        if not isinstance(model, onnx.ModelProto):
            raise InputError(f"expected a ModelProto, not {type(model).__name__}: use onnx.load")
        return BackendRep(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the opset `opset_version` or else the newest."""
        helper, names = onnx.helper, list(filter(None, node.input))
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise InputError(f"the node takes {len(names)} inputs, not {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.asarray(array).dtype), None
            )
            for name, array in inputs.items()
        ]
        outputs = list(map(helper.make_empty_tensor_value_info, filter(None, node.output)))
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(inputs)


def _checked(name: str, given: Any, declared: onnx.TypeProto | None) -> Array:
    if declared is None:
        raise InputError(f"no input is named {name!r}")
    if not declared.HasField("tensor_type"):
        raise UnsupportedError(f"the input {name!r} is not a tensor")
    dtype, array = element_type(declared.tensor_type.elem_type), np.asarray(given, order="C")
    if array.dtype != dtype.numpy:
        raise InputError(f"the input {name!r} must be {dtype.name}, not {array.dtype}")
    return array


def _taken(left: dict[str, Array], output: onnx.ValueInfoProto) -> Array | list[Array] | None:
    """Remove an output's arrays from those `left`. A sequence is several, and an optional none."""
    kind, items = output.type, list[Array]()
    while (name := f"{output.name}[{len(items)}]") in left and not kind.HasField("tensor_type"):
        items.append(left.pop(name))
    if items or (kind.sequence_type.elem_type.HasField("tensor_type")):
        return items
    if kind.HasField("optional_type") and output.name not in left:
        return None
    return _as_declared(left.pop(next(iter(left))), kind.tensor_type.elem_type)


def _as_declared(result: Array, code: int) -> Array:
    """Compiled code gives the codes of a narrow type."""
    kind = element_type(code) if code and result.dtype in (np.int8, np.uint8) else None
    return from_codes(result, kind) if isinstance(kind, NarrowType) else result


def _compile(graph: Graph) -> Callable[..., Any]:
    package = Package()
    name = package.add(graph).name
    with tempfile.TemporaryDirectory(prefix="milliner-", ignore_cleanup_errors=True) as folder:
        package.build("model", Package.Format.HAT_DYNAMIC, output_dir=folder, weights="auto")
        return load(Path(folder, "model.hat"))[name]


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
