"""`<package>_<base name>`: a second name for a function, which a rebuild does not change."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from milliner.package import toolchain
from milliner.package.c_names import can_name_a_function
from milliner.package.exports import Contents
from milliner.package.platform import System

_OBJECT = "names.o"


def with_stable_names(contents: Contents, system_names: Container[str]) -> Contents:
    """The first function of each base name gets one. Underscores after it avoid any clash."""
    firsts = {each.interface.base_name: each.name for each in reversed(contents.exports)}
    firsts.pop("", None)
    taken = {*contents.possible_service_names, *firsts, *(each.name for each in contents.exports)}
    chosen = {}
    for base_name in sorted(firsts, reverse=True):  # So `free_` comes before `free`.
        name = f"{contents.name}_{base_name}"
        if name in system_names or not can_name_a_function(name):
            name += "_"
        while name in taken:
            name += "_"
        taken.add(name)
        chosen[firsts[base_name]] = name
    exports = [replace(each, stable_name=chosen.get(each.name)) for each in contents.exports]
    return replace(contents, exports=exports)


def assemble_stable_names(contents: Contents, system: System, folder: Path) -> list[str]:
    """Returns the object files that it wrote. Each name is a jump, since archives cannot alias."""
    jump = "jmp" if system.architecture == "x86_64" else "b"
    is_elf, lines = system.hat_os == "linux", list[str]()
    for export in contents.exports:
        if export.stable_name:
            # In quotes, since an assembler may take a name for a register.
            name, target = (f'"{system.mangle(x)}"' for x in (export.stable_name, export.name))
            lines += [f".globl {name}", ".p2align 2", f"{name}:", f"{jump} {target}"]
            lines += [f".type {name},%function", f".size {name},.-{name}"] * is_elf
    if not lines:
        return []
    lines += ['.section .note.GNU-stack,"",%progbits'] * is_elf
    toolchain.assemble([".text", *lines], system.triple, folder / _OBJECT)
    return [_OBJECT]
