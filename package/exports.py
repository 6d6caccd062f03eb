"""The functions that a package offers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from milliner.dialects.errors import InputError
from milliner.dialects.interface import Interface
from milliner.dialects.program import Program
from milliner.package.names import is_reserved, parameter_names, require_identifier


@dataclass(frozen=True)
class Export:
    name: str
    interface: Interface
    result: str  # A C type.

    @cached_property
    def c_names(self) -> dict[str, str]:
        """What C calls each parameter."""
        return parameter_names(parameter.name for parameter in self.interface.parameters)


def exports_of(program: Program) -> list[Export]:
    """The entries of a program that is lowered to the LLVM dialect."""
    exports = []
    with program.active():
        for name, function in program.functions().items():
            if interface := Interface.of(function):
                require_identifier(name, "a function's name")
                if is_reserved(name):
                    raise InputError(f"C or C++ reserves the name {name!r}: choose another")
                if interface.base_name:
                    require_identifier(interface.base_name, "a base name")
                returns = "<void" not in str(function.attributes["function_type"])
                result = "int32_t" if interface.is_graph else "int64_t" if returns else "void"
                exports.append(Export(name, interface, result))
    return exports


def thread_setter(package: str) -> str:
    return f"{package}_set_num_threads"
