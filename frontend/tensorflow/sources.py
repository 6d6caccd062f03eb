"""Each kind of source, as a graph whose weights are constants."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tf2onnx import tf_loader

from milliner.dialects.errors import InputError, MillinerError, UnsupportedError
from milliner.dialects.naming import unused_name

_NO_RESULTS = "Assert", "Const", "NoOp", "Placeholder"
_ASSIGNMENTS = "Assign", "ResourceApply", "ResourceScatter", "ResourceStridedSliceAssign"


class Frozen(NamedTuple):
    name: str
    graph: Any  # A GraphDef.
    inputs: dict[str, str]  # Our name for each of TensorFlow's tensors.
    outputs: dict[str, str]
    is_batched: bool = False  # Whether the inputs are known to share their first axis.


@contextmanager
def failing(error: type[MillinerError], what: str) -> Iterator[None]:
    """TensorFlow, Keras and tf2onnx report bad input with exceptions of any type."""
    try:
        yield
    except MillinerError:
        raise
    except Exception as cause:
        raise error(f"{what}: {str(cause).strip()[:1000] or type(cause).__name__}") from cause


def frozen(source: Any, signature: Any, wanted: Collection[str]) -> Frozen:
    """A frozen .pb names no outputs: they are the `wanted` nodes, and those that nothing reads."""
    if isinstance(source, str | os.PathLike):
        return _read(Path(source), signature, wanted)
    if isinstance(source, keras.Model):
        return _from_keras(source, signature)
    if isinstance(source, tf.types.experimental.ConcreteFunction):
        return _from_function("function", source)
    if not hasattr(source, "get_concrete_function"):
        raise InputError(
            f"expected a path, a Keras model or a tf.function, not {type(source).__name__}"
        )
    with failing(
        InputError, "cannot trace it; `signature` takes a tf.TensorSpec for each argument"
    ):
        function = source.get_concrete_function(*signature or ())
    return _from_function(getattr(source, "__name__", "function"), function)


def _read(path: Path, signature: Any, wanted: Collection[str]) -> Frozen:
    if not path.exists():
        raise InputError("cannot read it: No such file or directory")
    if path.is_dir() or path.name == "saved_model.pb":
        return _from_saved_model(path if path.is_dir() else path.parent, signature)
    if path.suffix.lower() == ".keras":
        with failing(InputError, "Keras cannot load it"):
            model = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
        return _from_keras(model, signature)._replace(name=path.stem)
    with failing(InputError, "the file is truncated, or is not a frozen TensorFlow graph"):
        graph = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    _refuse_updates(graph)
    read = {
        name.lstrip("^").partition(":")[0]
        for node in graph.node
        for name in node.input
        if name[:1] != "^"
    }
    inputs = {f"{x.name}:0": x.name for x in graph.node if x.op == "Placeholder"}
    ends = [x.name for x in graph.node if x.name not in read and x.op not in _NO_RESULTS]
    ends += [x.name for x in graph.node if x.name in wanted]
    if not ends:
        raise InputError("it has no outputs, or is not a frozen TensorFlow graph")
    outputs = {f"{name}:0": name for name in ends}
    with failing(InputError, "TensorFlow cannot load it"), tf.Graph().as_default():
        tf.import_graph_def(graph, name="")
        return Frozen(
            path.stem, tf_loader.tf_optimize([*inputs], [*outputs], graph), inputs, outputs
        )


def _from_saved_model(folder: Path, signature: Any) -> Frozen:
    with failing(InputError, "TensorFlow cannot load it as a SavedModel"):
        model = tf.saved_model.load(str(folder.absolute()))
    names = list(model.signatures)
    chosen = signature or (names[0] if len(names) == 1 else "serving_default")
    if chosen not in names:
        listed = ", ".join(map(repr, names)) or "none"
        raise InputError(f"it has no signature {chosen!r}; it has {listed}")
    return _from_function(folder.resolve().name, model.signatures[chosen])


def _from_keras(model: Any, signature: Any) -> Frozen:
    if keras.backend.backend() != "tensorflow":
        raise UnsupportedError("Keras must run on TensorFlow: set KERAS_BACKEND=tensorflow")
    given = signature
    if signature is None:
        if not getattr(model, "inputs", None):
            raise InputError(
                "the model has no declared inputs: pass signature=[tf.TensorSpec(...)]"
            )
        given = [tf.TensorSpec(x.shape, x.dtype, x.name) for x in model.inputs]

    def call(*inputs: Any) -> Any:
        if signature is None and len(inputs) > 1:
            return model(tf.nest.pack_sequence_as(model.input, inputs), training=False)
        return model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)

    with failing(InputError, "cannot trace the model"):
        function = tf.function(call).get_concrete_function(*given)
    return _from_function(model.name, function)._replace(is_batched=signature is None)


def _from_function(name: str, function: Any) -> Frozen:
    _refuse_updates(function.graph.as_graph_def())
    arguments = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    specs = [
        x
        for x in tf.nest.flatten(function.structured_input_signature)
        if isinstance(x, tf.TensorSpec)
    ]
    if len(specs) != len(arguments):
        raise UnsupportedError("its inputs must be dense tensors")
    inputs: dict[str, str] = {}
    for tensor, spec in zip(arguments, specs, strict=True):
        inputs[tensor.name] = unused_name(spec.name or tensor.op.name, {*inputs.values()}, "_", 1)
    results, count = function.structured_outputs, len(function.outputs)
    if isinstance(results, Mapping) and len(results) == count == len(tf.nest.flatten(results)):
        keys = [str(key) for key in sorted(results)]
    else:
        keys = [f"output_{n}" for n in range(count)] if count > 1 else ["output"]
    outputs = {
        x.name: f"{key}_out" if key in inputs.values() else key
        for x, key in zip(function.outputs, keys, strict=False)
    }
    with failing(UnsupportedError, "TensorFlow cannot freeze it"):
        return Frozen(
            name, tf_loader.from_function(function, [*inputs], [*outputs]), inputs, outputs
        )


def _refuse_updates(graph: Any) -> None:
    """Freezing would drop them, and every call would then be a first one."""
    for node in (*graph.node, *(x for each in graph.library.function for x in each.node_def)):
        if node.op.startswith(_ASSIGNMENTS):
            raise UnsupportedError(
                f"node {node.name!r} changes a variable: make that an input and an output, "
                "and pair them with `state`"
            )
