"""ONNX's reference evaluator and ONNX Runtime, and where each leaves the specification."""

import warnings
from contextlib import suppress

import numpy as np
from onnx.reference import ReferenceEvaluator
from support.onnx_models import run_in_onnxruntime

TRANSFORM = "coordinate_transformation_mode"


def run_in_reference(model, inputs):
    with warnings.catch_warnings(action="ignore"):
        return ReferenceEvaluator(model).run(None, inputs)


def reference_departs(n, given):
    outputs, steps = n.model.graph.output, [*given.get("strides", []), *given.get("dilations", [])]
    match n.op:
        case "Softmax" | "LogSoftmax" | "Hardmax":  # It never joins the trailing axes.
            return n.version < 13
        case "RNN" | "GRU" | "LSTM":  # It ignores these.
            return given.keys() & {"activations", "clip", "input_forget", "sequence_lens"}
        case "BatchNormalization":  # It trains in opsets with no such mode, and mixes up types.
            return n.version < 14 or (len(outputs) > 1 and len(set(n.types.values())) > 1)
        case "RoiAlign":  # It takes the default of opset 16.
            return n.version < 16
        case "Dropout":  # The mask has the data's type.
            return n.version < 10
        case "ConvTranspose":  # All groups get one bias, and pads are not always made, or are < 0.
            biased = given.get("group", 1) > 1 and "B" in given
            return biased or "output_shape" in given or (_is_same(given) and _skips(given))
        case "MaxPool":  # Without steps it misreads pads and indices; with them, SAME.
            plain = max(steps, default=1) == 1
            return (len(outputs) > 1 or any(given.get("pads", []))) if plain else _is_same(given)
        case "AveragePool" | "LpPool":  # It shifts and rescales windows that run past the end.
            return given.get("ceil_mode")
        case "QLinearConv" if given["y_zero_point"] % 2:  # It adds that before it rounds.
            return True
        case "ConvInteger" | "QLinearConv":  # It spreads a vector as if the weights had 4 axes.
            per_filter = [given.get(name, 0) for name in ("w_scale", "w_zero_point")]
            return given["w"].ndim != 4 and any(map(np.ndim, per_filter))
        case "Loop":  # It stacks scalars as rows.
            return len(outputs) > 1
        case "Slice":  # Going backward from before the front, it leaves out the first element.
            sizes = np.take(given["data"].shape, given.get("axes", range(len(given["starts"]))))
            return (np.less(given["starts"], -sizes) & np.less(given.get("steps", 1), 0)).any()
        case "Resize":  # Rounding errors at whole places shift its taps.
            is_symmetric = given.get(TRANSFORM) == "half_pixel_symmetric"
            return is_symmetric or (_may_tip_over(given) and "sizes" in given)
        case "OneHot":  # It does not cast indices to integers.
            return given["indices"].dtype.kind == "f"
        case "ReduceSumSquare" | "Erf":  # It changes integers to other types.
            return next(iter(n.arrays.values()))[0].dtype.kind != "f"
        case "MeanVarianceNormalization":  # A difference of squares cancels.
            return n.version < 29
    return False


def runtime_departs(n, given):
    match n.op:
        case "Dropout":  # Its mask says that all was dropped.
            return n.version < 12
        case "Squeeze":  # It takes no axes for all axes.
            return np.size(given.get("axes", 1)) == 0
        case "Slice":  # Going backward, it takes the largest int32 for the front.
            return 2**31 - 1 in given["ends"] and min(given.get("steps", [1])) < 0
        case "ConvTranspose":  # SAME falls short of the input's size times the stride.
            return _is_same(given) and "output_shape" not in given and _skips(given)
        case "MaxPool" | "AveragePool" | "LpPool":  # SAME ignores dilations, and may pad by < 0.
            if _is_same(given):
                return max(given.get("dilations", [1])) > 1 or _skips(given)
            return given.get("auto_pad") == "VALID" and given.get("ceil_mode")  # It rounds up.
        case "ReduceLogSumExp":  # It rounds each term of integers.
            return given["data"].dtype.kind != "f"
        case "Attention":  # Its causal mask is wrong for one query with several new keys.
            return given.get("is_causal") and "past_key" in given
        case "DFT":  # Its inverse of half a spectrum needs a length that fits that half.
            return given.get("inverse") and given.get("onesided") and "dft_length" in given
        case "Col2Im":  # Beyond two axes, it may misplace patches.
            return len(given["image_shape"]) > 2
        case "Resize" | "Upsample":
            return _runtime_resizes_otherwise(given)
    return False


def _runtime_resizes_otherwise(given):
    sizes = np.take(given["X"].shape, given.get("axes", range(4)))
    scales = given["scales"] if np.size(given.get("scales", [])) else given["sizes"] / sizes
    crops = given.get(TRANSFORM) == "tf_crop_and_resize"
    kept = (sizes * scales).astype(int) == sizes
    return (
        (kept & (scales != 1)).any()  # It copies an axis whose size stays, whatever its scale
        or (crops and kept[-2:].any())  # or its region.
        or (_may_tip_over(given) and ("sizes" in given or "_symmetric" in given.get(TRANSFORM, "")))
        or (given.get("antialias") and given["X"].dtype.kind == "i")  # It clamps integers at 0.
        or ("keep_aspect_ratio_policy" in given and min(given["axes"]) < 0)  # Skips those axes.
    )


def _may_tip_over(given):
    """Whether a rounding error in a place that is a whole number would choose its neighbour."""
    is_nearest = given.get("mode", "nearest") == "nearest"
    return is_nearest and given.get("nearest_mode") in ("floor", "ceil")


def _is_same(given):
    return given.get("auto_pad", "").startswith("SAME")


def _skips(given):
    """Whether a stride is longer than the window."""
    window = given["W"].shape[2:] if "W" in given else given["kernel_shape"]
    return np.greater(given.get("strides", 1), window).any()


ORACLES = {
    "reference": (run_in_reference, reference_departs),
    "runtime": (run_in_onnxruntime, runtime_departs),
}


def answers(node):
    """The results of each oracle that can run a `RandomNode`, and can be trusted with it."""
    given = node.attributes | {name: arrays[0] for name, arrays in node.arrays.items()}
    found = {}
    for name, (run, departs) in ORACLES.items():
        if not departs(node, given):
            with suppress(Exception):
                found[name] = [np.asarray(each) for each in run(node.model, node.inputs)]
    return found
