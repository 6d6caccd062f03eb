"""Stores the values between kernels in the layout that suits the kernels on both sides.

One kernel ends with the change of layout and the next begin with a view that undoes it, so no
kernel copies to convert.
"""

from collections.abc import Callable

from mlir import ir

from milliner.dialects.es import ops
from milliner.dialects.es.values import dtype_of, rank_of, shape_of
from milliner.dialects.kit import view
from milliner.dialects.machine import CACHE_LINE
from milliner.dialects.navigate import body, defining_op, enclosing, operations, users
from milliner.dialects.nest import marks
from milliner.dialects.program import machine_of
from milliner.dialects.size import product
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import IN_PLACE, Replacement, rule
from milliner.lowering.kernels.anchor import Vectors
from milliner.lowering.kernels.catalogue import anchor_of, vectors_of
from milliner.lowering.kernels.channels import (
    from_blocked,
    is_blocked,
    is_channels_last,
    to_blocked,
)
from milliner.lowering.kernels.kernel import epilogue

_ALIASING_BYTES = 2048  # Rows a multiple of this apart compete for the same few cache sets.


@rule(GROUP)
def block_channels(group: ir.Operation) -> Replacement:
    """Convolution and pooling block an image's channels, and what keeps it an image follows."""
    if not _is_private(group) or not _wants_blocking(group, _result_in(group)):
        return None
    return _store_as(group, lambda image: to_blocked(image, machine_of(group)), from_blocked)


@rule(GROUP)
def stagger_rows(group: ir.Operation) -> Replacement:
    """Between two matmuls, rows that would collide in the cache are a line longer."""
    if not _is_private(group) or not isinstance(anchor_of(group), ops.MatMul):
        return None
    shape, size = shape_of(group.result), dtype_of(group.result).bytes
    if product(shape[:-1]) == 1 or 0 in shape or shape[-1] * size % _ALIASING_BYTES != 0:
        return None
    if not _only_multiplied(group.result):
        return None
    zeros, ones = (0,) * len(shape), (1,) * len(shape)
    return _store_as(
        group,
        lambda rows: ops.Pad(rows, zeros, (*zeros[1:], CACHE_LINE // size)).y,
        lambda longer: ops.Slice(longer, zeros, shape, ones).y,
    )


def _store_as(
    group: ir.Operation,
    convert: Callable[[ir.Value], ir.Value],
    undo: Callable[[ir.Value], ir.Value],
) -> Replacement:
    uses = [(use.owner.operation, use.operand_number) for use in group.result.uses]
    end = operations(body(group))[-1]
    with ir.InsertionPoint(end):
        end.operands[0] = convert(end.operands[0])
    group.result.set_type(end.operands[0].type)
    for user, number in uses:
        with ir.InsertionPoint.at_block_begin(user.block):
            user.operands[number] = undo(group.result)
    return IN_PLACE


def _is_private(group: ir.Operation) -> bool:
    """Whether only other groups see the result, in a function that may be optimised."""
    function = enclosing(group, "func.func")
    readers = [user for result in group.results for user in users(result)]
    is_plain = function is None or marks.PLAIN in function.attributes
    return bool(readers) and not is_plain and all(user.parent.name == GROUP for user in readers)


def _wants_blocking(group: ir.Operation, image: ir.Value) -> bool:
    shape, anchor = shape_of(image), anchor_of(group)
    is_image = 3 <= len(shape) <= 5 and 0 not in shape and isinstance(shape[1], int)
    is_image = is_image and 1 not in (shape[1], product(shape[2:]))
    if not is_image or is_blocked(image) or vectors_of(anchor) is Vectors.LAST_AXIS:
        return False
    members = operations(body(group))
    if anchor and vectors_of(anchor) is Vectors.CHANNELS:  # A view after it puts them last.
        return not any(isinstance(op, ops.View) for op in epilogue(anchor))
    if any(map(_is_summed_in_lanes, users(group.result))):
        return True
    used = [value for member in members for value in member.operands]
    stored = (_result_in(source) for value in used if (source := defining_op(value, GROUP)))
    if any(is_blocked(each) and rank_of(each) == len(shape) + 1 for each in stored):
        return True
    views = (op.y for op in map(view, members) if isinstance(op, ops.View))
    images = (each for each in views if rank_of(each) == len(shape))
    return any(map(is_channels_last, images)) and _leads_to_image_anchor(group)


def _is_summed_in_lanes(reader: ir.Operation) -> bool:
    """Whether it widens an image for a dot instruction, which needs channels side by side."""
    conv = ops.Conv.match(users(reader.result)[0]) if reader.name == ops.Widen.NAME else None
    return conv is not None and conv.x == reader.result


def _leads_to_image_anchor(group: ir.Operation) -> bool:
    """Whether a convolution or pool takes the result, perhaps after it is padded or joined."""
    pending, seen = [group], set[ir.Operation]()
    while pending:
        image = pending.pop().result
        for reader in {user.parent for user in users(image) if user.parent.name == GROUP} - seen:
            seen.add(reader)
            anchor = anchor_of(reader)
            if anchor and vectors_of(anchor) is Vectors.CHANNELS and anchor.data()[0] == image:
                return True
            copies = anchor is None or isinstance(anchor, ops.Pad | ops.Concat)
            if copies and rank_of(reader.result) == rank_of(image):
                pending.append(reader)
    return False


def _only_multiplied(rows: ir.Value) -> bool:
    """Whether each user is a matmul that takes `rows` on its left, however they are grouped."""
    for user in users(rows):
        reshape, matmul = ops.Reshape.match(user), ops.MatMul.match(user)
        regroups = reshape and shape_of(reshape.y)[-1:] == shape_of(rows)[-1:]
        if not (_only_multiplied(user.result) if regroups else matmul and matmul.b != rows):
            return False
    return True


def _result_in(group: ir.Operation) -> ir.Value:
    return operations(body(group))[-1].operands[0]


rule_pass(
    "es-choose-layouts",
    "Store the values between kernels as those kernels want them.",
    block_channels,
    stagger_rows,
)
