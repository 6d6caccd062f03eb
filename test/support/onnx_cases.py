"""ONNX's own node tests, run through the importer."""

import warnings
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from support.graphs import listed
from support.onnx_models import run_in_onnxruntime

from milliner import UnsupportedError
from milliner.onnx import backend


def _expecting(run):
    def correct(case):
        ((inputs, _),) = case.data_sets
        return replace(case, data_sets=[(inputs, run(case.model, {"x": inputs[0]}))])

    return correct


# A few cases expect what a correctly rounded run of their own graph does not give.
CORRECTED = {
    "test_logsoftmax_small_log_probability_*_expanded*": (
        "The graph computes log(1 + tiny), which is 0, but the data comes from log1p. "
        "ONNX's reference evaluator gives the expected values.",
        _expecting(lambda model, inputs: ReferenceEvaluator(model).run(None, inputs)),
    ),
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "The data counts the last window's overhang as padding, which the other cases do not. "
        "ONNX Runtime gives the expected values.",
        _expecting(run_in_onnxruntime),
    ),
    "test_attention_4d_causal_fp16*": (
        "The data rounds each step of softmax to float16, and the usual rtol is under one unit. "
        "The rtol is 2**-9.",
        lambda case: replace(case, rtol=2**-9),
    ),
}


@cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [_corrected(case) for case in collect_testcases(None)]


def _corrected(case):
    for names, (_, correct) in CORRECTED.items():
        if fnmatch(case.name, names):
            return correct(case)
    return case


def imported(case):
    """The graph for each of a case's data sets, with its inputs and the outputs to expect."""
    for inputs, outputs in case.data_sets:
        names = [each.name for each in case.model.graph.input]
        arrays = dict(zip(names, map(_array, inputs), strict=False))
        graph = backend.prepare(case.model).graph_for(arrays)
        yield graph, [np.asarray(arrays[each.name], order="C") for each in graph.inputs], outputs


def compare(case, results, outputs):
    for found, expected in zip(listed(results), map(_array, outputs), strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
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
        raise UnsupportedError("sequences and optionals are not supported")
    return np.asarray(value)
