"""What a package holds, read from its program once that is lowered to the LLVM dialect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliner.dialects.analysis.size import spelled
from milliner.dialects.attributes import lookup
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.interface import Interface, Parameter
from milliner.dialects.machine import Machine
from milliner.dialects.program import Program, machine_of
from milliner.lowering.debug.clone import DebugMode
from milliner.lowering.llvm.temps import SCRATCH_BYTES, SCRATCH_GROWS
from milliner.package.c_names import can_name_a_function, parameter_names, require_identifier
from milliner.package.toolchain import BuildError

MAX_CONSTANT_BYTES = 2_000_000_000  # Code reaches its constants by 32-bit offsets.


@dataclass(frozen=True)
class Export:
    name: str
    interface: Interface
    scratch_bytes: int  # For one thread, and without the arrays whose sizes have no bound.
    scratch_grows: bool = False  # Whether there are such arrays.

    @property
    def base_name(self) -> str:
        role, name = self.interface.role, self.interface.base_name
        return role.after(name) if role else name

    @property
    def result(self) -> str:
        """The C type that it returns."""
        if self.interface.is_graph:
            return "int32_t"
        return self.interface.result.c_name if self.interface.result else "void"

    @cached_property
    def c_names(self) -> dict[str, str]:
        """What C calls each parameter."""
        return parameter_names(parameter.name for parameter in self.interface.arguments)

    def axes(self, parameter: Parameter) -> list[str]:
        """Each length in terms of the C names: a number, a name, or a formula as in Python."""
        sizes = {symbol.name: self.c_names[name] for symbol, name in self.interface.sizes.items()}
        return [
            self.c_names[size] if isinstance(size, str) else spelled(size, lambda x: sizes[x.name])
            for size in parameter.shape
        ]


class Service(NamedTuple):
    """A function of the package as a whole, which passes its one argument to the runtime."""

    name: str
    callee: str
    c_type: str
    parameter: str
    summary: str


@dataclass(frozen=True)
class Contents:
    name: str
    exports: Sequence[Export]
    constants: Mapping[str, NDArray[np.uint8]]  # The large ones, by digest.
    machine: Machine
    debug: DebugMode | None

    @staticmethod
    def of(program: Program, name: str) -> Contents:
        with program.active():
            exports = [
                Export(
                    symbol,
                    interface,
                    lookup(function, SCRATCH_BYTES, int) or 0,
                    SCRATCH_GROWS in function.attributes,
                )
                for symbol, function in program.functions().items()
                if (interface := Interface.of(function))
            ]
            exports.sort(key=lambda export: export.interface.role is not None)  # Aliases go first.
            constants = {digest: program.constants[digest] for digest in sorted(program.digests())}
            module = program.operation
            return Contents(name, exports, constants, machine_of(module), DebugMode.of(module))

    def __post_init__(self) -> None:
        if not self.exports:
            raise BuildError("the package is empty: it has no public function")
        for export in self.exports:
            require_identifier(export.name, "a function's name")
            if export.interface.base_name:
                require_identifier(export.interface.base_name, "a base name")
            if not can_name_a_function(export.name) or export.name in self.service_names:
                raise InputError(f"the name {export.name!r} is reserved: give the function another")
        if self.constant_bytes > MAX_CONSTANT_BYTES:
            raise UnsupportedError(
                f"the constants take {self.constant_bytes:,} bytes, and a package holds at most "
                f"{MAX_CONSTANT_BYTES:,}: split the model, or store its weights in a smaller type"
            )

    @cached_property
    def services(self) -> dict[str, Service]:
        """By what follows the package's name in theirs."""
        threads = "Use this many threads from now on; 0 restores the default."
        wanted = {"set_num_threads": ("milliner_use_threads", "int32_t", "threads", threads)}
        if any(export.interface.is_open for export in self.exports):
            summary = "Free an output that a graph allocated. Null is ignored."
            wanted["free"] = "milliner_free", "void*", "output", summary
        return {key: Service(f"{self.name}_{key}", *rest) for key, rest in wanted.items()}

    @property
    def service_names(self) -> list[str]:
        return [each.name for each in self.services.values()]

    @property
    def constant_bytes(self) -> int:
        return sum(data.size for data in self.constants.values())
