"""Takes the padding out of each convolution, whose kernel then has no edges to mind."""

from milliner.dialects.es import ops
from milliner.lowering.passes import rule_pass
from milliner.lowering.rewrite import Replacement, rule


@rule(ops.Conv)
def pad_beforehand(op: ops.Conv) -> Replacement:
    """The `Pad` is mostly free: the kernel before it writes inside a frame of zeros."""
    if not any(op.pads):
        return None
    axes = len(op.pads) // 2
    padded = ops.Pad(op.x, (0, 0, *op.pads[:axes]), (0, 0, *op.pads[axes:])).y
    return ops.Conv(padded, op.w, op.strides, op.dilations, (0,) * 2 * axes, op.group).y


rule_pass(
    "es-separate-padding", "Give each convolution's padding an op of its own.", pad_beforehand
)
