"""What operators meant before opset 7, when they did not yet broadcast as NumPy does."""

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import shapes
from milliner.onnx.node import Node

FIRST_MODERN = 7


def upgrade(node: Node) -> None:
    """Make `node` fit the converter of its later versions."""
    if node.version == 1 and node.op_type in ("Cast", "Pad", "Tile"):
        raise UnsupportedError(f"its first version is not supported: use opset {FIRST_MODERN}")
    node.ignore("consumed_inputs")
    axis = node.attribute("axis") if node.attribute("broadcast") else None
    if node.op_type == "PRelu" and node[1].ndim == 1 and node[0].ndim > 1:
        axis = 1  # A slope for each channel.
    if axis is not None and node[1].ndim:
        behind = node[0].ndim - shapes.axis(axis, node[0].ndim) - node[1].ndim
        node[1] = node[1].reshape(node[1].shape + (1,) * behind)
