"""A frozen graph goes through tf2onnx, and then the ONNX importer."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx import optimizer, tfonnx, utils

from milliner.dialects.errors import MillinerError, UnsupportedError
from milliner.dialects.text import printable
from milliner.es import Graph
from milliner.onnx import from_onnx
from milliner.tensorflow.sources import Frozen, failing, frozen

_OPSET = 18


def _transposes() -> Any:
    """Its own handler takes any constant after a convolution for a bias, and fails on a scalar."""
    made = optimizer.TransposeOptimizer()
    made._handler_map["Add"] = made._handle_node_having_branches
    return made


# Just those that cancel transposes. Our own passes do the rest.
_OPTIMISERS = {
    "transposes": _transposes,
    "constants": optimizer.ConstFoldOptimizer,
    "duplicates": optimizer.MergeDuplicatedNodesOptimizer,
    "identities": optimizer.IdentityOptimizer,
}


def import_model(
    source: Any,
    shapes: Any,
    dims: Any,
    constants: Any,
    state: Mapping[str, str] | None,
    outputs: Sequence[str] | None,
    signature: Any,
) -> Graph:
    wanted = {str(x).partition("[")[0] for x in (*(outputs or ()), *dict(state or {}).values())}
    try:
        with tf.device("/cpu:0"):
            model = _converted(frozen(source, signature, wanted))
        return from_onnx(model, shapes, dims, constants, state, outputs)
    except MillinerError as error:
        error.locate(str(source) if isinstance(source, str | os.PathLike) else "")
        raise


def _converted(source: Frozen) -> onnx.ModelProto:
    with (
        failing(UnsupportedError, "tf2onnx cannot convert it"),
        _refusing_what_is_logged(),
        # These two know a layer by its gates. Left as a loop, it keeps all else that it does.
        patch.multiple(tfonnx, rewriter_lstm_tf2=_unchanged, rewrite_gru_tf2=_unchanged),
        tf.Graph().as_default() as graph,
    ):
        tf.import_graph_def(source.graph, name="")
        converted = tfonnx.process_tf_graph(
            graph,
            opset=_OPSET,
            input_names=[*source.inputs],
            output_names=[*source.outputs],
            tensors_to_rename=source.inputs | source.outputs,
            custom_op_handlers={"Erfc": (_erfc, [])},
        )
        model: onnx.ModelProto = optimizer.optimize_graph(converted, False, _OPTIMISERS).make_model(
            ""
        )
    model.graph.name = printable(source.name)
    for each in model.graph.input:
        for axis, dim in enumerate(each.type.tensor_type.shape.dim):
            if dim.dim_param:
                dim.dim_param = "batch" if source.is_batched and not axis else "?"
    return model


@contextmanager
def _refusing_what_is_logged() -> Iterator[None]:
    """tf2onnx logs an operator that it lacks, and leaves it to pass for ONNX's of that name."""
    logger, errors = logging.getLogger("tf2onnx"), BufferingHandler(2**31)
    errors.setLevel(logging.ERROR)
    with patch.multiple(logger, handlers=[errors], propagate=False):
        yield
    if lines := dict.fromkeys(x.getMessage().partition("\n")[0] for x in errors.buffer):
        raise UnsupportedError("\n  ".join(["tf2onnx cannot convert it:", *[*lines][-10:]]))


def _unchanged(graph: Any, nodes: Any) -> Any:
    return nodes


def _erfc(graph: Any, node: Any, name: str, arguments: Any) -> None:
    """Keras writes GELU with it."""
    dtype = utils.map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
    one, erf = (
        graph.make_const(utils.make_name("one"), np.ones((), dtype)),
        graph.make_node("Erf", node.input),
    )
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
