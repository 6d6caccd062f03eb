"""The C part of a HAT file."""

import math
import re
from collections.abc import Iterator, Mapping

from milliner.dialects.interface import Form, Parameter, Status, Usage
from milliner.dialects.size import bounds, from_text
from milliner.lowering.llvm.temps import UNBOUNDED
from milliner.package.c_names import can_be_an_alias
from milliner.package.exports import Contents, Export

_MOST_SYSTEM_PARAMETERS = 10
_STATE_SUMMARIES = {
    "bytes": "The size of a state, or -1 for bad sizes. Allocate it with malloc; memcpy forks it.",
    "init": "Make a state of zeros, or an empty one. Returns a status.",
    "length": "How far the state has grown, or -1 if it is not this function's.",
    "rewind": "Go back to an earlier length; 0 always resets the state. Returns a status.",
}


def declarations(contents: Contents, system_names: Mapping[str, str]) -> str:
    exports = contents.exports
    lines = ["#include <stdbool.h>", "#include <stdint.h>", ""]
    used = {each.dtype.c_name for export in exports for each in export.interface.parameters}
    for name in sorted(used & {"float16_t", "bfloat16_t"}):
        lines += _once(f"MILLINER_TYPE_{name}", f"typedef uint16_t {name};")
    if contents.weights_file or any(export.interface.is_graph for export in exports):
        lines.append("// What a graph returns.")
        has_state = any(export.interface.state for export in exports)
        left_out = [] if has_state else [Status.STATE_FULL, Status.BAD_STATE]
        left_out += [] if contents.weights_file else [Status.BAD_WEIGHTS]
        lines += [f"#define MILLINER_{x.name} {x.value}" for x in Status if x not in left_out]
        lines.append("")
    lines += ["#ifdef __cplusplus", 'extern "C" {', "#endif", ""]
    for service in contents.services.values():
        listed = ", ".join("{} /* {} */".format(*x.rsplit(" ", 1)) for x in service.parameters)
        prototype = f"{service.result} {service.name}({listed or 'void'});"
        lines += [f"// {service.summary}", prototype, ""]
    for export in exports:
        lines += [*_prototype(export), *_stable_prototype(export), *_labels(export), ""]
    if aliases := list(_aliases(contents, system_names)):
        lines += ["// Each base name stands for the first function that has it."]
        lines += ["#ifndef MILLINER_NO_ALIASES", "", *aliases, "#endif", ""]
    lines += ["#ifdef __cplusplus", "}", "#endif"]
    return "\n".join(lines)


def _once(guard: str, line: str) -> list[str]:
    """Other packages' headers may have the same line."""
    return [f"#ifndef {guard}", f"#define {guard}", line, "#endif", ""]


def _prototype(export: Export) -> Iterator[str]:
    """The parameters are named only in comments, where no macro reaches them."""
    parameters, names = export.interface.parameters, export.c_names
    if export.interface.shapes_of:
        yield f"// The output shapes of {export.interface.shapes_of}; -1 where data decides."
    elif export.interface.state_of:
        yield f"// {_STATE_SUMMARIES[export.name.rpartition('_')[2]]}"
    elif export.interface.conditions is not None and export.scratch_bytes != UNBOUNDED:
        yield f"// A call borrows at most {export.scratch_bytes} bytes of scratch on each thread."
    yield f"{export.result} {export.name}(" + ("" if parameters else "void);")
    for count, each in enumerate(parameters, 1):
        ending = ");" if count == len(parameters) else ","
        shape = "".join(f"[{size}]" for size in export.c_shape(each)) + _bounds(each)
        layout = (
            f", strides {each.strides}" if each.strides else ", column-major" * each.column_major
        )
        comment = f"{each.usage.name.replace('_', ' and ')} {shape}".strip() + layout
        yield f"    {_c_type(each)}{ending}  // {names[each.name]}: {comment}"


def _stable_prototype(export: Export) -> Iterator[str]:
    if export.stable_name:
        yield "// The same, by a name that a rebuild does not change."
        yield f"{export.result} {export.stable_name}({_types(export)});"


def _types(export: Export) -> str:
    return ", ".join(map(_c_type, export.interface.parameters)) or "void"


def _labels(export: Export) -> Iterator[str]:
    """Initialisers for arrays of strings. C and TOML both read them, so none has an escape."""
    base = export.interface.base_name
    for each in export.interface.labels or ():
        is_plain = all(x.isprintable() and not re.search(r'["\\]|\?\?', x) for x in each.texts)
        if is_plain and (output := export.c_names.get(each.output)):
            listed = ", ".join(f'"{text}"' for text in each.texts)
            for name in (export.name, *[base] * bool(base and can_be_an_alias(base))):
                macro = f"{name}_{output}_LABELS"
                yield from (f"#ifndef {macro}", f"#define {macro} {{{listed}}}", "#endif")


def _bounds(parameter: Parameter) -> str:
    if not parameter.size or not parameter.by_value:
        return ""
    low, high = bounds(from_text(parameter.size))
    return f"from {low}" + f" to {high}" * math.isfinite(high)


def _c_type(parameter: Parameter) -> str:
    if parameter.form is Form.allocated:
        return f"{parameter.dtype.c_name}**"
    if parameter.by_value:
        return parameter.dtype.c_name
    only_read = parameter.usage is Usage.input and parameter.read_only
    element = "void" if parameter.form is Form.state else parameter.dtype.c_name
    return f"{'const ' * only_read}{element}*"


def _aliases(contents: Contents, system_names: Mapping[str, str]) -> Iterator[str]:
    exports = contents.exports
    taken = {"", *contents.service_names, *(export.name for export in exports)}
    for export in exports:
        alias = export.interface.base_name
        if alias not in taken and can_be_an_alias(alias):
            taken.add(alias)
            guard = f"MILLINER_ALIAS_{alias}"
            yield from (f"#if !defined({guard}) && !defined({alias})", f"#define {guard}")
            if alias not in system_names:
                yield _pointer(alias, export)
            elif header := system_names[alias]:
                yield from ("#ifdef __cplusplus", *_overload(alias, export), "#else")
                yield from (*_declared_first(alias, header), *_macro(alias, export), "#endif")
            else:
                yield from _macro(alias, export)
            yield from ("#endif", "")


def _pointer(alias: str, export: Export) -> str:
    """A macro would also rename members and other namespaces' functions, such as `std::sort`."""
    return f"static {export.result} (*const {alias})({_types(export)}) = {export.stable_name};"


def _overload(alias: str, export: Export) -> Iterator[str]:
    types = {f"_{n}": _c_type(each) for n, each in enumerate(export.interface.parameters)}
    declared = ", ".join(f"{kind} {name}" for name, kind in types.items())
    yield 'extern "C++" { namespace {'
    yield f"inline {export.result} {alias}({declared}) {{"
    yield f"  return {export.stable_name}({', '.join(types)});"
    yield "} } }"


def _declared_first(alias: str, header: str) -> Iterator[str]:
    """A macro would rename the system's function where a later header declares it."""
    yield from ("#if __STDC_HOSTED__ && defined(__has_include)", f"#if __has_include(<{header}>)")
    yield from (f"#include <{header}>", f"#undef {alias}", "#endif", "#endif")


def _macro(alias: str, export: Export) -> Iterator[str]:
    """It takes the calls with the right number of arguments, and leaves the system the rest."""
    count = max(len(export.interface.parameters), 1)  # Here `f()` has one, which is empty.
    slots = [f"_{n}" for n in range(max(count, _MOST_SYSTEM_PARAMETERS))]
    own = str(export.stable_name)
    callees = ", ".join(own if n == count else alias for n in range(len(slots), -1, -1))
    yield f"#define MILLINER_CALLEE_{alias}({', '.join(slots)}, callee, ...) callee"
    yield f"#define {alias}(...) MILLINER_CALLEE_{alias}(__VA_ARGS__, {callees})(__VA_ARGS__)"
