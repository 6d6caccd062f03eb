"""A node outside ONNX's own domain becomes the user's operator of the same name."""

from collections.abc import Sequence
from typing import Any

import onnx

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es.custom.operators import Operator
from milliner.dialects.es.prototypes.model import BUILDER, AttributeKind, Prototype
from milliner.es import GraphBuilder, Tensor
from milliner.onnx.narrow import refuse


def apply_operator(
    operator: Operator, node: onnx.NodeProto, inputs: Sequence[Tensor | None], builder: GraphBuilder
) -> list[Tensor]:
    """Inputs and outputs go by position. A dynamic one takes those that the others leave."""
    refuse(inputs)
    prototype = operator.prototype
    lists = [sum(x.is_dynamic for x in ports) for ports in (prototype.inputs, prototype.outputs)]
    if max(lists) > 1 or prototype.subgraphs:
        raise UnsupportedError(f"{node.op_type} has subgraphs, or several lists of tensors")
    given = _inputs(prototype, list(inputs)) | _attributes(prototype, node)
    given |= dict.fromkeys(prototype.counts, len(node.output) - len(prototype.outputs) + 1)
    given |= {BUILDER: builder} if prototype.may_lack_tensors else {}
    try:
        returned = operator(**given)
    except TypeError as error:
        raise InputError(str(error)) from None
    groups = [returned] if len(prototype.outputs) == 1 else returned or []
    results = [x for group in groups for x in (group if isinstance(group, list) else [group])]
    if len(node.output) > len(results):
        raise InputError(f"{node.op_type} has {len(results)} outputs, not {len(node.output)}")
    return results[: len(node.output)]


def _inputs(prototype: Prototype, rest: list[Tensor | None]) -> dict[str, Any]:
    count, given = len(rest), dict[str, Any]()
    for name, port in prototype.named(prototype.inputs).items():
        length = max(count - len(prototype.inputs) + 1, 0) if port.is_dynamic else 1
        group, rest = rest[:length], rest[length:]
        if port.is_dynamic or (group and group[0] is not None):
            given[name] = group if port.is_dynamic else group[0]
    if rest:
        raise InputError(f"{prototype.name} has {len(prototype.inputs)} inputs, not {count}")
    return given


def _attributes(prototype: Prototype, node: onnx.NodeProto) -> dict[str, Any]:
    declared = {x.name: (name, x.kind) for name, x in prototype.named(prototype.attributes).items()}
    given = {}
    for attribute in node.attribute:
        if attribute.name not in declared:
            raise InputError(f"{prototype.name} has no attribute '{attribute.name}'")
        name, kind = declared[attribute.name]
        given[name] = _decoded(onnx.helper.get_attribute_value(attribute), kind)
    return given


def _decoded(value: Any, kind: AttributeKind) -> Any:
    if isinstance(value, list):
        return [_decoded(item, kind.element or kind) for item in value]
    if isinstance(value, onnx.TensorProto):
        if value.data_location == value.EXTERNAL:
            raise UnsupportedError("an attribute of a user's operator cannot be external data")
        return onnx.numpy_helper.to_array(value)
    if kind is AttributeKind.TYPE and value in onnx.helper.get_all_tensor_dtypes():
        return onnx.helper.tensor_dtype_to_np_dtype(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
