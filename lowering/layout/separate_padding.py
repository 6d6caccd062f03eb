"""Takes the padding out of each convolution, whose kernel then has no edges to mind."""

import numpy as np

from milliner.dialects.es import ops
from milliner.dialects.es.values import constant_value
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.kernels.channels import is_channels_last
from milliner.lowering.kernels.convolution import is_depthwise


@rule(ops.Conv)
def pad_beforehand(op: ops.Conv) -> Replacement:
    """The `Pad` is mostly free: the kernel before it writes inside a frame of zeros."""
    if not any(op.pads) or _skips_padding(op):
        return None
    axes = len(op.pads) // 2
    padded = ops.Pad(op.x, (0, 0, *op.pads[:axes]), (0, 0, *op.pads[axes:])).y
    return ops.Conv(padded, op.w, op.strides, op.dilations, (0,) * 2 * axes, op.group).y


def _skips_padding(op: ops.Conv) -> bool:
    """No kernel could pad a view for free. Terms that are sure to be zero are left out instead."""
    weights = constant_value(op.w)
    is_finite = weights is not None and bool(np.isfinite(weights).all())
    return is_finite and is_depthwise(op) and is_channels_last(op.x)


rule_pass(
    "es-separate-padding", "Give each convolution's padding an op of its own.", pad_beforehand
)
