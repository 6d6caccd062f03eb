"""The C part of a HAT file."""

from collections.abc import Iterator

from milliner.dialects.interface import Parameter, Status, Usage
from milliner.package.exports import Contents, Export
from milliner.package.names import can_name_a_function


def declarations(contents: Contents) -> str:
    exports = contents.exports
    lines = ["#include <stdbool.h>", "#include <stdint.h>", ""]
    used = {each.dtype.c_name for export in exports for each in export.interface.parameters}
    for name in sorted(used & {"float16_t", "bfloat16_t"}):
        lines += _once(f"MILLINER_TYPE_{name}", f"typedef uint16_t {name};")
    if any(export.interface.is_graph for export in exports):
        lines.append("// What a graph returns.")
        for status in Status:
            lines.append(f"#define MILLINER_{status.name} {status.value}")
        lines.append("")
    lines += ["#ifdef __cplusplus", 'extern "C" {', "#endif", ""]
    lines += ["// Use this many threads from now on; 0 restores the default."]
    lines += [f"void {contents.thread_setter}(int32_t threads);", ""]
    for export in exports:
        lines += [*_prototype(export), ""]
    if aliases := list(_aliases(contents)):
        lines += ["// Each base name stands for the first function that has it."]
        lines += ["#ifndef MILLINER_NO_ALIASES", "", *aliases, "#endif", ""]
    lines += ["#ifdef __cplusplus", "}", "#endif"]
    return "\n".join(lines)


def _once(guard: str, line: str) -> list[str]:
    """Other packages' headers may have the same line."""
    return [f"#ifndef {guard}", f"#define {guard}", line, "#endif", ""]


def _prototype(export: Export) -> Iterator[str]:
    parameters, names = export.interface.parameters, export.c_names
    yield f"{export.result} {export.name}(" + ("" if parameters else "void);")
    for count, each in enumerate(parameters, 1):
        ending = ");" if count == len(parameters) else ","
        shape = "".join(f"[{names.get(str(size), size)}]" for size in each.shape)
        layout = (
            f", strides {each.strides}" if each.strides else ", column-major" * each.column_major
        )
        comment = f"{each.usage.name.replace('_', ' and ')} {shape}".strip() + layout
        yield f"    {_c_type(each)} {names[each.name]}{ending}  // {comment}"


def _c_type(parameter: Parameter) -> str:
    if parameter.by_value:
        return parameter.dtype.c_name
    only_read = parameter.usage is Usage.input and parameter.read_only
    return f"{'const ' * only_read}{parameter.dtype.c_name}*"


def _aliases(contents: Contents) -> Iterator[str]:
    exports = contents.exports
    taken = {"", contents.thread_setter, *(export.name for export in exports)}
    for export in exports:
        alias = export.interface.base_name
        if alias not in taken and can_name_a_function(alias):
            taken.add(alias)
            types = ", ".join(map(_c_type, export.interface.parameters)) or "void"
            pointer = f"static {export.result} (*const {alias})({types}) = {export.name};"
            yield from _once(f"MILLINER_ALIAS_{alias}", pointer)
