"""ONNX Runtime and OpenVINO as functions of named inputs, with all optimisations on."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import openvino

Inputs = Mapping[str, np.ndarray[Any, Any]]
Runner = Callable[..., np.ndarray[Any, Any]]  # Returns the first output. It may take other inputs.


def onnx_runtime(model: Path, inputs: Inputs, threads: int, *, is_open: bool = False) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    own = dict(inputs)
    return lambda feed=own: session.run(None, feed)[0]


def open_vino(
    model: Path, inputs: Inputs, threads: int, *, is_open: bool = False, in_float32: bool = True
) -> Runner:
    """Unless it is held to float32, it computes in bfloat16 where the CPU can."""
    core = openvino.Core()
    network = core.read_model(model)
    if not is_open:
        network.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    settings |= {"INFERENCE_PRECISION_HINT": "f32"} if in_float32 else {}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    own = dict(inputs)
    return lambda feed=own: request.infer(feed, share_inputs=True, share_outputs=True)[0]


PEERS = {"ONNX Runtime": onnx_runtime, "OpenVINO": open_vino}


def versions() -> str:
    return (
        f"ONNX Runtime {onnxruntime.__version__} and OpenVINO {openvino.__version__.split('-')[0]}"
    )
