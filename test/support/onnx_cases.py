"""ONNX's own node tests, run through the importer."""

import re
import warnings
from dataclasses import replace

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from support.onnx_models import run_in_onnxruntime

from milliner import UnsupportedError, from_onnx


def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [_corrected(case) for case in collect_testcases(None)]


def _corrected(case):
    """A few cases expect what a correctly rounded run of their own graph does not give."""
    if re.fullmatch(r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?", case.name):
        # The graph computes log(1 + tiny), which is 0, but the data comes from log1p.
        ((inputs, _),) = case.data_sets
        outputs = ReferenceEvaluator(case.model).run(None, {"x": inputs[0]})
        return replace(case, data_sets=[(inputs, outputs)])
    if case.name == "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True":
        # The data counts the last window's overhang as padding, which the other cases do not.
        ((inputs, _),) = case.data_sets
        outputs = run_in_onnxruntime(case.model, {"x": inputs[0]})
        return replace(case, data_sets=[(inputs, outputs)])
    if case.name.startswith("test_attention_4d_causal_fp16"):
        # The data rounds each step of softmax to float16, and the usual rtol is under one unit.
        return replace(case, rtol=2**-9)
    return case


def imported(model, arrays):
    """The graph and its inputs. The last inputs become constants until no shape depends on one."""
    model, arrays = onnx.ModelProto.FromString(model.SerializeToString()), list(arrays)
    while True:
        try:
            return from_onnx(model, shapes=_shapes(model, arrays)), arrays
        except UnsupportedError as error:
            if "known at compile time" not in str(error) or not arrays:
                raise
        name = model.graph.input[len(arrays) - 1].name
        model.graph.initializer.append(onnx.numpy_helper.from_array(arrays.pop(), name))


def check_case(case, run):
    """Raises `UnsupportedError` for a refusal, and anything else for a fault."""
    for inputs, outputs in case.data_sets:
        graph, arrays = imported(case.model, map(_array, inputs))
        results = run(graph, arrays)
        results = results if isinstance(results, tuple) else (results,)
        for found, expected in zip(results, map(_array, outputs), strict=True):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(found, expected)
            else:
                # ONNX's runner also allows bfloat16 two units in the last place.
                rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
                np.testing.assert_allclose(
                    found.astype(float), expected.astype(float), rtol, case.atol
                )


def _shapes(model, arrays):
    return {
        each.name: np.shape(array) for each, array in zip(model.graph.input, arrays, strict=False)
    }


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic | float | int):
        raise UnsupportedError("sequences and optionals are not tensors")
    return np.asarray(value)
