"""Stores the images between kernels with their channels blocked.

Convolution and pooling start it, and it spreads through every kernel that keeps an image an
image. Only views are added, inside the kernels on both sides, so no kernel copies to convert.
"""

import math

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import rank_of, shape_of
from milliner.dialects.navigate import body, defining_op, enclosing, operations
from milliner.dialects.nest import marks
from milliner.dialects.program import machine_of
from milliner.lowering.es.graphs import GROUP
from milliner.lowering.kernels.channels import from_blocked, is_blocked, to_blocked
from milliner.lowering.kernels.kernel import IMAGE_ANCHORS, anchor_of
from milliner.lowering.passes import rule_pass
from milliner.lowering.rewrite import IN_PLACE, Replacement, rule


@rule(GROUP)
def block_channels(group: ir.Operation) -> Replacement:
    """A group stores its image blocked, and each group that reads it views it as it was."""
    end = operations(body(group))[-1]
    uses = [
        (use.owner.operation, use.operand_number) for result in group.results for use in result.uses
    ]
    is_private = uses and all(user.parent.name == GROUP for user, _ in uses)
    if not is_private or not _wants_blocking(group, end.operands[0]):
        return None
    with ir.InsertionPoint(end):
        end.operands[0] = to_blocked(end.operands[0], machine_of(group))
    group.result.set_type(end.operands[0].type)
    for user, number in uses:
        with ir.InsertionPoint.at_block_begin(user.block):
            user.operands[number] = from_blocked(group.result)
    return IN_PLACE


def _wants_blocking(group: ir.Operation, image: ir.Value) -> bool:
    shape, function = shape_of(image), enclosing(group, "func.func")
    if not 3 <= len(shape) <= 5 or min(shape[1], math.prod(shape[2:])) < 2 or 0 in shape:
        return False
    if is_blocked(image) or (function and marks.PLAIN in function.attributes):
        return False
    anchor = anchor_of(group)
    if isinstance(anchor, IMAGE_ANCHORS):
        return True
    sources = (
        defining_op(used, GROUP) for each in operations(body(group)) for used in each.operands
    )
    return not isinstance(anchor, ops.MatMul | ops.Attention) and any(
        _holds_image_like(operations(body(source))[-1].operands[0], image)
        for source in sources
        if source
    )


def _holds_image_like(stored: ir.Value, image: ir.Value) -> bool:
    return is_blocked(stored) and rank_of(stored) == rank_of(image) + 1


rule_pass("es-choose-layouts", "Store images with their channels blocked.", block_channels)
