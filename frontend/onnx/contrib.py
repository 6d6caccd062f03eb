"""Declaring ONNX Runtime's own operators, for which `onnx.defs` has no schemas."""

from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, get_args

import onnx
from onnx.defs import OpSchema

from milliner.dialects.errors import UnsupportedError
from milliner.onnx.node import Converter, converts

DOMAIN = "com.microsoft"
SCHEMAS: dict[str, OpSchema] = {}  # By qualified name, as in `CONVERTERS`.

_Option = OpSchema.FormalParameterOption
_OPTIONS = {"?": _Option.Optional, "*": _Option.Variadic}
_KINDS: dict[Any, OpSchema.AttrType] = {
    int: OpSchema.AttrType.INT,
    float: OpSchema.AttrType.FLOAT,
    str: OpSchema.AttrType.STRING,
    list[int]: OpSchema.AttrType.INTS,
    list[float]: OpSchema.AttrType.FLOATS,
}


def converts_contrib(
    op_types: str,
    signature: str,
    /,
    *,
    narrow: bool = False,
    domain: str = DOMAIN,
    **attributes: Any,
) -> Callable[[Converter], Converter]:
    """Declare the schema of these operators, and how they are built from `es`.

    In a `signature` such as "x bias? rest* -> y", `?` marks what is optional and `*` a list. An
    attribute is given as its default, as a type if it is required, or as `type | None`.
    """

    def declare(converter: Converter) -> Converter:
        inputs, outputs = (list(map(_parameter, x.split())) for x in signature.split("->"))
        for op_type in op_types.split():
            name = f"{domain}.{op_type}" if domain else op_type
            converts(name, narrow=narrow)(converter)
            SCHEMAS[name] = OpSchema(
                op_type,
                domain,
                1,
                inputs=inputs,
                outputs=outputs,
                type_constraints=[("T", ["tensor(float)"], "Converters check the types.")],
                attributes=[_attribute(name, given) for name, given in attributes.items()],
            )
        return converter

    return declare


def check_known(node: onnx.NodeProto, schema: OpSchema) -> None:
    """These operators grow with no new version, so what is unknown need not be a mistake."""
    for attribute in node.attribute:
        if attribute.name not in schema.attributes:
            raise UnsupportedError(f"the attribute '{attribute.name}' is not supported")
    if len(node.input) > schema.max_input or len(node.output) > schema.max_output:
        raise UnsupportedError(
            f"at most {schema.max_input} inputs and {schema.max_output} outputs are supported"
        )


def _parameter(word: str) -> OpSchema.FormalParameter:
    option = _OPTIONS.get(word[-1], _Option.Single)
    return OpSchema.FormalParameter(word.rstrip("?*"), "T", param_option=option)


def _attribute(name: str, given: Any) -> OpSchema.Attribute:
    if isinstance(given, UnionType):
        (kind,) = set(get_args(given)) - {NoneType}
        return OpSchema.Attribute(name, _KINDS[kind], required=False)
    if not isinstance(given, list) and given in _KINDS:
        return OpSchema.Attribute(name, _KINDS[given], required=True)
    return OpSchema.Attribute(name, onnx.helper.make_attribute(name, given))
