"""A node outside ONNX's own domain becomes the user's operator of the same name."""

from collections.abc import Sequence
from typing import Any

import onnx

from milliner.dialects.errors import InputError
from milliner.dialects.es.operators import Operator
from milliner.dialects.es.ops.custom import MEANINGS
from milliner.es import Tensor


def declared_operator(node: onnx.NodeProto) -> Operator | None:
    found = MEANINGS.get(node.op_type)
    return found if isinstance(found, Operator) else None


def apply_operator(
    operator: Operator, node: onnx.NodeProto, inputs: Sequence[Tensor | None]
) -> list[Tensor]:
    if len(node.output) != 1 or any(each is None for each in inputs):
        raise InputError(f"{node.op_type} takes all its inputs, and has one output")
    attributes = {x.name: _decoded(onnx.helper.get_attribute_value(x)) for x in node.attribute}
    try:
        return [operator(*inputs, **attributes)]
    except TypeError as error:
        raise InputError(str(error)) from None


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_decoded, value)]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
