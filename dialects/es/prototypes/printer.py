"""A prototype as one line of `REG_OP`, which is how the IR and generated code carry it."""

import math
from collections.abc import Callable
from typing import Any

from milliner.dialects.es.prototypes.dtypes import SPELLINGS
from milliner.dialects.es.prototypes.model import REQUIRED, AttributeKind, Port, Prototype
from milliner.dialects.es.prototypes.parser import BEGIN, END


def text_of(prototype: Prototype) -> str:
    clauses = [
        *(f"{x.arity.value}INPUT({x.name}, {_type(x)})" for x in prototype.inputs),
        *(f"{x.arity.value}GRAPH({x.name})" for x in prototype.subgraphs),
        *(f"{x.arity.value}OUTPUT({x.name}, {_type(x)})" for x in prototype.outputs),
    ]
    for x in prototype.attributes:
        if x.default is REQUIRED:
            clauses.append(f"REQUIRED_ATTR({x.name}, {x.kind.value})")
        else:
            clauses.append(f"ATTR({x.name}, {x.kind.value}, {c_literal(x.default, x.kind, _item)})")
    for symbol in prototype.symbols:
        promotion = f"Promote({{{', '.join(map(c_string, symbol.promotes))}}})"
        type_ = promotion if symbol.promotes else _listed(symbol.dtypes)
        clauses.append(f"DATATYPE({_symbol(symbol.name)}, {type_})")
    return ".".join([f"{BEGIN}({prototype.name})", *clauses, f"{END}({prototype.name})"])


def c_string(text: str) -> str:
    """A literal in ASCII alone, with no trigraph."""
    escaped = (
        f"\\{chr(byte)}" if byte in b'"\\?' else chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'


def _type(port: Port) -> str:
    return _symbol(port.symbol) if port.symbol else _listed(port.dtypes)


def _symbol(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else c_string(name)


def _listed(dtypes: tuple[str, ...]) -> str:
    return f"{{{', '.join(SPELLINGS[name] for name in dtypes)}}}"


def c_literal(value: Any, kind: AttributeKind, item: Callable[[Any, AttributeKind], str]) -> str:
    """A default value in C's syntax. `item` spells what is neither a list nor a string."""
    if kind.element:
        return f"{{{', '.join(c_literal(each, kind.element, item) for each in value)}}}"
    return c_string(value) if kind is AttributeKind.STRING else item(value, kind)


def _item(value: Any, kind: AttributeKind) -> str:
    match kind:
        case AttributeKind.TYPE:
            return SPELLINGS[value]
        case AttributeKind.TENSOR:
            return "Tensor()"
        case AttributeKind.FLOAT if not math.isfinite(value):
            return repr(value).upper().replace("INF", "INFINITY")
    return repr(value).lower()
