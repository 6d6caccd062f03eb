"""What ONNX itself says of an operator: its signature, and perhaps a function body."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Any

import onnx
from onnx.defs import OpSchema, SchemaError

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.es import Tensor
from milliner.onnx.model import dtype_to_onnx
from milliner.onnx.narrow import type_of

STANDARD_DOMAINS = "", "ai.onnx.ml"


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def qualified_name(node: onnx.NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node.domain) else str(node.op_type)


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_of(each.domain): each.version for each in imports}
    if opsets.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        raise UnsupportedError(f"opset {opsets['']} is past {newest}, the newest that onnx knows")
    return opsets


@cache
def schema_of(op_type: str, opset: int, domain: str = "") -> OpSchema | None:
    """ONNX Runtime's optimiser writes some operators into opsets from before their first."""
    for version in range(max(opset, 1), onnx.defs.onnx_opset_version() + 1):
        with suppress(SchemaError, TypeError):
            return onnx.defs.get_schema(op_type, version, domain)
    return None


def tidied(node: onnx.NodeProto, schema: OpSchema) -> onnx.NodeProto:
    """Without the optional outputs at its end that have no name."""
    count = len(node.output)
    is_variadic = schema.max_output > len(schema.outputs)
    while count > schema.min_output and not node.output[count - 1] and not is_variadic:
        count -= 1
    if count < len(node.output):
        node = copy(node)
        del node.output[count:]
    return node


def check_signature(node: onnx.NodeProto, schema: OpSchema) -> None:
    if not schema.min_input <= len(node.input) <= schema.max_input:
        raise InputError(f"it cannot take {len(node.input)} inputs")
    if not schema.min_output <= len(node.output) <= schema.max_output:
        raise InputError(f"it cannot give {len(node.output)} outputs")
    declared: dict[str, Any] = schema.attributes
    given = {each.name: each.type for each in node.attribute}
    for name, kind in given.items():
        if name not in declared:
            raise InputError(f"it has no attribute '{name}' in this opset")
        if kind != declared[name].type.value:
            raise InputError(f"the attribute '{name}' must be of type {declared[name].type.name}")
    for name, each in declared.items():
        if each.required and name not in given:
            raise InputError(f"the attribute '{name}' is missing")


def needs_types(schema: OpSchema) -> bool:
    """Whether its function body depends on the types of its inputs."""
    return bool(_versions(schema, _TYPED))


def has_body(schema: OpSchema) -> bool:
    return bool(_versions(schema, _FIXED) or _versions(schema, _TYPED))


def standard_body(
    node: onnx.NodeProto, schema: OpSchema, opset: int, inputs: Sequence[Tensor | None]
) -> onnx.FunctionProto:
    """The operator in terms of others, with its default attributes."""
    versions = _versions(schema, _FIXED) + _versions(schema, _TYPED)
    version = max((each for each in versions if each <= opset), default=min(versions))
    native: Any = schema  # onnx's type stubs lack these methods.
    if version in _versions(schema, _FIXED):
        data = native.get_function_with_opset_version(version)
    else:
        types = [_type_of(tensor).SerializeToString() for tensor in inputs]
        build = native.get_context_dependent_function_with_opset_version
        try:
            data = build(version, node.SerializeToString(), types)
        except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
            raise InputError(str(error)) from None
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise UnsupportedError("ONNX gives no definition for these operands and attributes")
    if not function.opset_import:
        function.opset_import.add(domain="", version=version)
    defaults = (each.default_value for each in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.type)
    return function


def with_attributes(
    node: onnx.NodeProto, outer: Mapping[str, onnx.AttributeProto]
) -> onnx.NodeProto:
    """With its references to a caller's attributes filled in, and no tool's private notes."""
    kept = [each for each in node.attribute if not str(each.name).startswith("__")]
    if len(kept) == len(node.attribute) and not any(each.ref_attr_name for each in kept):
        return node
    filled = onnx.NodeProto()
    filled.CopyFrom(node)
    del filled.attribute[:]
    for each in kept:
        if source := outer.get(each.ref_attr_name) if each.ref_attr_name else each:
            filled.attribute.append(source)
            filled.attribute[-1].name = each.name
    return filled


_FIXED, _TYPED = "function_opset_versions", "context_dependent_function_opset_versions"


def _versions(schema: OpSchema, kind: str) -> list[int]:
    return list(getattr(schema, kind))


def _type_of(tensor: Tensor | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else repr(size) for size in tensor.shape]
    return onnx.helper.make_tensor_type_proto(dtype_to_onnx(type_of(tensor)), shape)
