"""ONNX's own node tests, run through the importer."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from support.graphs import listed

from milliner import UnsupportedError
from milliner.onnx import backend, narrow

# These store 1.9e-7, a rounding error of NumPy's in float32, where the result is 0.
ROUNDED = "test_dft_inverse", "test_dft_inverse_opset19"


@cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def imported(case):
    """The graph for each of a case's data sets, with its inputs and the outputs to expect."""
    for inputs, outputs in case.data_sets:
        names = [each.name for each in case.model.graph.input]
        arrays = dict(zip(names, map(_array, inputs), strict=False))
        graph = backend.prepare(case.model).graph_for(arrays)
        if case.name in ROUNDED:
            wide = {name: array.astype(float) for name, array in arrays.items() if array.ndim}
            (exact,) = ReferenceEvaluator(case.model).run(None, arrays | wide)
            outputs = [exact.astype(outputs[0].dtype)]
        yield graph, arguments_for(graph, arrays), outputs


def arguments_for(graph, arrays):
    return [narrow.to_codes(np.asarray(arrays[each.name], order="C")) for each in graph.inputs]


def as_typed(found, like):
    """A result in the narrow type of `like`, if it holds such codes."""
    kind = narrow.kind_of(like)
    is_coded = kind and found.dtype == kind.storage.numpy
    return narrow.from_codes(found, kind) if is_coded else found


def is_random(graph):
    return "es.threefry" in str(graph)


def is_drawn(case, graph):
    """Whether chance decides its results. A dropout may be told at run time to drop nothing."""
    return is_random(graph) and "zero_ratio" not in case.name


def compare(case, results, outputs, only_types=False):
    outputs = [x for each in outputs for x in (each if isinstance(each, list) else [each])]
    for found, expected in zip(listed(results), map(_array, outputs), strict=True):
        found = as_typed(found, expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if only_types:
            continue
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(found, expected)
        else:
            # ONNX's runner also allows bfloat16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol, case.atol)


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic | float | int):
        raise UnsupportedError("an input cannot be a sequence or an optional")
    return np.asarray(value)
