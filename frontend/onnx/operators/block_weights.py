"""ONNX Runtime's operators on weights of a few bits, with a scale for each block."""

import math

import numpy as np

from milliner import es
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.quantizing import by_blocks
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import ceil_divide, product
from milliner.es import Tensor
from milliner.importing.common import filled, require_shape, shaped, with_rank
from milliner.onnx.contrib import converts_contrib
from milliner.onnx.narrow import NARROW_TYPES, NarrowTensor, refuse, type_of, typed, unpacked
from milliner.onnx.node import Node
from milliner.onnx.operators.scaling import (
    Scaling,
    check_finite,
    check_zero_point,
    checked_scale,
    dequantized,
    in_blocks,
)

_INT8_ACTIVATIONS = 4  # An `accuracy_level`.


@converts_contrib(
    "MatMulNBits",
    "A B scales zero_points? g_idx? bias? -> Y",
    K=int,
    N=int,
    accuracy_level=0,
    bits=4,
    block_size=int,
    weight_prepacked=0,
)
def matmul_nbits(node: Node) -> Tensor:
    x, depth, columns = with_rank(node["A"], 1), node.attribute("K"), node.attribute("N")
    bits, block = node.choice("bits", 4, 2, 8), node.attribute("block_size")
    level = node.attribute("accuracy_level")
    if block < 1 or min(depth, columns) < 0:
        raise InputError(f"K={depth}, N={columns} and block_size={block} must be positive")
    x = shaped(x, (*x.shape[:-1], depth), f"'A' has the shape {list(x.shape)}, but K is {depth}")
    if 0 in node["B"].shape:  # The projection is left out.
        y = filled(x, (*x.shape[:-1], columns))
    else:
        weights = _weights(node, columns, depth, block, bits)
        y = (by_blocks(x, block) if level == _INT8_ACTIVATIONS else x) @ weights.T
    if (bias := node.optional("bias")) is None:
        return y
    return y + _laid_out(bias, "'bias'", (columns,))


def _weights(node: Node, columns: int, depth: int, block: int, bits: int) -> Tensor:
    """A row of `depth` floats for each column of the result."""
    blocks = -(-depth // block)
    cause = f"with K={depth}, N={columns}, bits={bits} and block_size={block},"

    def fields(name: str, *shape: int) -> Tensor:
        if node[name].dtype is not ScalarType.uint8:
            raise InputError(f"'{name}' cannot be {node[name].dtype.name}")
        whole = _laid_out(node[name], f"{cause} '{name}'", (*shape[:-1], -(-shape[-1] * bits // 8)))
        return unpacked(whole, bits)[..., : shape[-1]]

    codes = fields("B", columns, blocks, block)
    scale = _laid_out(checked_scale(node["scales"]), f"{cause} 'scales'", (columns, blocks))
    if (zero_point := node.optional("zero_points")) is None:
        zero_point = node.builder.constant(2 ** (bits - 1), "uint8")
    elif zero_point.dtype is scale.dtype:
        check_finite(zero_point)
        zero_point = _laid_out(zero_point, f"{cause} 'zero_points'", (columns, blocks))
    else:
        zero_point = fields("zero_points", columns, blocks)
    how, groups = Scaling(scale, zero_point), _groups(node, depth, block, blocks)
    if groups is None:
        weights = dequantized(codes, how.changed(lambda x, _: x[..., None] if x.ndim else x))
        return weights.reshape(columns, blocks * block)[:, :depth]
    how = how.changed(lambda x, _: es.Gather(x, groups, 1) if x.ndim else x)
    return dequantized(codes.reshape(columns, blocks * block)[:, :depth], how)


def _groups(node: Node, depth: int, block: int, blocks: int) -> Tensor | None:
    """The block whose scale each row takes, unless that is its own."""
    if (groups := node.optional("g_idx")) is None:
        return None
    if groups.shape != (blocks * block,):
        require_shape(groups, (depth,), f"'g_idx' must have {depth} elements, as K says")
    if (known := groups[:depth].known_value()) is not None:
        if not ((known >= 0) & (known < blocks)).all():
            raise InputError(f"'g_idx' must name blocks from 0 to {blocks - 1}")
        if (known == np.arange(depth) // block).all():
            return None
    return groups[:depth]


def _laid_out(x: Tensor, subject: str, shape: tuple[int, ...]) -> Tensor:
    """Older files flatten these tensors."""
    if x.ndim < len(shape) and product(x.shape) == math.prod(shape):
        return x.reshape(shape)
    return shaped(x, shape, f"{subject} must have the shape {list(shape)}, not {list(x.shape)}")


@converts_contrib(
    "GatherBlockQuantized",
    "data indices scales zero_points? -> output",
    narrow=True,
    bits=4,
    block_size=128,
    gather_axis=0,
    quantize_axis=1,
)
def gather_block_quantized(node: Node) -> Tensor:
    table, indices = _table(node), node["indices"]
    refuse([indices], "its indices")
    axis = shapes.axis(node.attribute("gather_axis"), table.ndim)
    size, behind = table.shape[axis], table.ndim - 1 - axis
    is_inside = (indices.astype("int64") >= -size) & (indices.astype("int64") < size)
    rows = es.Gather(table, es.Where(is_inside, indices, 0), axis)
    return es.Where(is_inside.reshape(indices.shape + (1,) * behind), rows, 0)


def _table(node: Node) -> Tensor:
    codes, zero_point = with_rank(node["data"], 1), node.optional("zero_points")
    scale, kind = checked_scale(node["scales"]), type_of(codes)
    axis, block = (
        shapes.axis(node.attribute("quantize_axis"), codes.ndim),
        node.attribute("block_size"),
    )
    check_zero_point(zero_point, codes)
    if block < (0 if kind.is_float else 1):
        raise InputError(f"'block_size' cannot be {block}")
    if isinstance(codes, NarrowTensor):
        node.ignore("bits")
        if kind.is_float:  # One scale may serve a whole axis.
            block = block or max(int(codes.shape[axis]), 1)
            wanted = shapes.resized(codes.shape, axis, ceil_divide(codes.shape[axis], block))
            if scale.shape != wanted and shapes.broadcasts_to(scale.shape, wanted):
                scale = es.Expand(scale, wanted)
        return in_blocks(dequantized, codes, Scaling(scale, zero_point), axis, block)
    if kind is not ScalarType.uint8:
        raise InputError(f"'data' cannot be {kind.name}")
    bits = node.choice("bits", 4, 2, 8)
    codes = typed(unpacked(codes, bits), NARROW_TYPES.get(f"uint{bits}", kind))
    if zero_point is None:
        middle = node.builder.constant(2 ** (bits - 1), "uint8")

        def centred(x: Tensor, how: Scaling) -> Tensor:
            return dequantized(x, Scaling(how.scale, middle))

        return in_blocks(centred, codes, Scaling(scale, None), axis, block)
    wanted = *scale.shape[:-1], ceil_divide(with_rank(scale, 1).shape[-1] * bits, 8)
    misfit = f"'zero_points' must have the shape {list(wanted)}, not {list(zero_point.shape)}"
    zero_point = unpacked(shaped(zero_point, wanted, misfit), bits)[..., : scale.shape[-1]]
    return in_blocks(dequantized, codes, Scaling(scale, zero_point), axis, block)
