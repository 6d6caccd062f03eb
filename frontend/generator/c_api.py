"""A prototype as C and C++ spell it: the pieces that their templates put together."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from milliner.dialects.errors import InputError
from milliner.dialects.es.prototypes.model import (
    BUILDER,
    REQUIRED,
    Attribute,
    AttributeKind,
    Port,
    Prototype,
    distinct,
)
from milliner.dialects.es.prototypes.printer import c_literal, c_string, text_of
from milliner.generator.operator_names import Names, is_c_word

_LOCALS = {"arguments", "call", "op", "outputs"}  # Of the generated functions.

# One item of each kind, in C and in C++.
_ITEMS = {
    AttributeKind.INT: ("int64_t ", "int64_t"),
    AttributeKind.FLOAT: ("double ", "double"),
    AttributeKind.BOOL: ("bool ", "bool"),
    AttributeKind.TYPE: ("EsBuilderType ", "DType"),
    AttributeKind.STRING: ("const char *", "Text"),
    AttributeKind.TENSOR: ("const EsBuilderArray *", "Array"),
    AttributeKind.LIST_INT: ("EsBuilderIntList ", "std::vector<int64_t>"),
}


@dataclass(frozen=True)
class CParameter:
    in_c: str  # Its declaration. A list has two: its items, and their count.
    in_cpp: str
    passed: str  # How C++ hands it to C.
    default: str | None = None  # In C++.
    row: str = ""  # Its `EsBuilderArgument`.
    source: str = ""  # Where C++ looks for the builder.


@dataclass(frozen=True)
class COutput:
    name: str
    is_dynamic: bool
    row: str


class CFunction:
    def __init__(self, prototype: Prototype, names: Names) -> None:
        self.prototype, self.names = prototype, names
        items = prototype.in_call_order
        lists = [item for item in items if _is_list(item)]
        counted = list(prototype.counts.values())
        wanted = [*(x.name for x in items), *prototype.counts, *(f"{x.name}_count" for x in lists)]
        spelled = iter(distinct(wanted, self._is_taken))
        self._names = {id(item): next(spelled) for item in items}
        self._counts = {id(item): next(spelled) for item in (*counted, *lists)}

    @cached_property
    def parameters(self) -> list[CParameter]:
        """The length of a dynamic output is required, and follows the attributes that are."""
        prototype = self.prototype
        found = list(map(self._parameter, prototype.in_call_order))
        optional = sum(each.default is not REQUIRED for each in prototype.attributes)
        counts = [self._counts[id(port)] for port in prototype.counts.values()]
        at = len(found) - optional
        found[at:at] = [CParameter(f"size_t {x}", f"size_t {x}", x) for x in counts]
        if not prototype.inputs:
            found.insert(0, _builder("const GraphBuilder &builder", None, "&builder"))
        elif prototype.may_lack_tensors:
            found.append(_builder("const GraphBuilder *builder", "nullptr", "builder"))
        return found

    @property
    def c_parameters(self) -> list[str]:
        return [each.in_c for each in self.parameters]

    @property
    def cpp_parameters(self) -> Iterator[str]:
        """Only those at the end can have defaults."""
        for n, each in enumerate(self.parameters):
            has_default = all(later.default for later in self.parameters[n:])
            yield f"{each.in_cpp} = {each.default}" if has_default else each.in_cpp

    @cached_property
    def outputs(self) -> list[COutput]:
        ports = self.prototype.outputs
        return [
            COutput(name, port.is_dynamic, self._output_row(port))
            for name, port in zip(distinct((x.name for x in ports), is_c_word), ports, strict=True)
        ]

    @property
    def exposed_names(self) -> list[str]:
        """Those that a macro may have. `is_c_word` knows the few that are plain lowercase words."""
        names = [*self._names.values(), *self._counts.values(), *(x.name for x in self.outputs)]
        names += [] if self.prototype.is_built_in else [self.names.cpp]
        return [name for name in names if not re.fullmatch("[a-z0-9]+", name)]

    @property
    def rows(self) -> list[str]:
        return [each.row for each in self.parameters if each.row] + [x.row for x in self.outputs]

    @property
    def c_result(self) -> str:
        if len(self.outputs) != 1:
            return f"{self.names.c_outputs} " if self.outputs else "int "
        return "EsBuilderTensorList " if self.outputs[0].is_dynamic else "EsBuilderTensor *"

    @property
    def cpp_result(self) -> str:
        if len(self.outputs) != 1:
            return self.names.cpp_outputs if self.outputs else "void"
        return "std::vector<Tensor>" if self.outputs[0].is_dynamic else "Tensor"

    @property
    def callee(self) -> str:
        """Parentheses keep the macro of a user's operator of the same name from applying."""
        return f"({self.names.symbol})" if self.prototype.is_built_in else self.names.symbol

    @property
    def prototype_literal(self) -> str:
        is_custom = self.prototype.op_name == "es.custom"
        return c_string(text_of(self.prototype)) if is_custom else "nullptr"

    @cached_property
    def comment(self) -> list[str]:
        """The lines of the docstring, with nothing that could end a comment or upset a compiler."""
        text = "".join(x if x.isprintable() or x == "\n" else " " for x in self.prototype.doc)
        text = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", text)
        return [line.rstrip().rstrip("\\").rstrip() for line in text.splitlines()]

    def _is_taken(self, name: str) -> bool:
        ours = self.names.symbol, self.names.c_outputs, self.names.cpp_outputs
        is_builder = name == BUILDER and self.prototype.may_lack_tensors
        return is_builder or name in _LOCALS or name in ours or is_c_word(name)

    def _parameter(self, item: Port | Attribute) -> CParameter:
        name, source = self._names[id(item)], ""
        default = None if item.default is REQUIRED else "{}"
        if isinstance(item, Attribute):
            if item.kind is AttributeKind.ANY:
                message = f"C needs the kind of '{item.name}' of {self.prototype.name}: annotate it"
                raise InputError(message, self.prototype.where)
            role, (c, cpp) = item.kind.name, _ITEMS[item.kind.element or item.kind]
            cpp = f"std::vector<{cpp}>" if item.kind.element else cpp
            default = default and c_literal(item.default, item.kind, _item)
        elif any(item is each for each in self.prototype.subgraphs):
            role, c = "SUBGRAPH", "EsBuilderSubgraph *"
            cpp = "std::vector<Subgraph>" if item.is_dynamic else "Subgraph"
        else:
            role, c, source = "DYNAMIC_" * item.is_dynamic + "INPUT", "EsBuilderTensor *", name
            cpp = "TensorList" if item.is_dynamic else "TensorLike"
        by_value = cpp in ("int64_t", "double", "bool", "DType")
        in_cpp = f"{cpp} {name}" if by_value else f"const {cpp} &{name}"
        if _is_list(item):
            items, count = name, self._counts[id(item)]
            in_c = f"{c}const *{name}" if c.endswith("*") else f"const {c}*{name}"
            in_c, passed = f"{in_c}, size_t {count}", f"call({name}), {name}.size()"
        else:
            items, count = name if role in ("STRING", "TENSOR") else f"&{name}", "1"
            in_c = c + name
            passed = name if by_value else f"{name}.get()" if cpp == "Text" else f"call({name})"
        row = _row(item.name, role, default is None, items, count)
        return CParameter(in_c, in_cpp, passed, default, row, source)

    def _output_row(self, port: Port) -> str:
        if not port.is_dynamic:
            return _row(port.name, "OUTPUT", True, "nullptr", "1")
        counter = self.prototype.parameters.get(port.counted_by, port)
        if counter.name != port.counted_by or _is_list(counter):
            count = self._counts[id(counter)]
        elif isinstance(counter, Attribute):
            count = f"static_cast<size_t>({self._names[id(counter)]})"
        else:
            count = f"EsBuilderSubgraphResultCount({self._names[id(counter)]})"
        return _row(port.name, "DYNAMIC_OUTPUT", True, "nullptr", count)


def _builder(in_cpp: str, default: str | None, source: str) -> CParameter:
    return CParameter("EsBuilder *builder", in_cpp, "call.builder()", default, source=source)


def _is_list(item: Port | Attribute) -> bool:
    return item.is_dynamic if isinstance(item, Port) else item.kind.element is not None


def _row(name: str, role: str, required: bool, items: str, count: str) -> str:
    return f'{{"{name}", ES_ROLE_{role}, {str(required).lower()}, {items}, {count}}}'


def _item(value: Any, kind: AttributeKind) -> str:
    match kind:
        case AttributeKind.TYPE:
            return f"ES_{value.upper()}"
        case AttributeKind.TENSOR:
            return "{}"
        case AttributeKind.FLOAT if not math.isfinite(value):
            which = "quiet_NaN" if math.isnan(value) else "infinity"
            return f"{'-' * (value < 0)}std::numeric_limits<double>::{which}()"
        case AttributeKind.INT if value == -(2**63):
            return "INT64_MIN"
    return repr(value).lower()
