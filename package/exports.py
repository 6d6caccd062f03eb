"""What a package holds, read from its program once that is lowered to the LLVM dialect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from milliner.dialects.attributes import lookup
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.interface import Interface
from milliner.dialects.machine import Machine
from milliner.dialects.program import Program, machine_of
from milliner.lowering.debug.clone import DebugMode
from milliner.lowering.llvm.temps import SCRATCH_BYTES
from milliner.package.c_names import can_name_a_function, parameter_names, require_identifier
from milliner.package.toolchain import BuildError

MAX_CONSTANT_BYTES = 2_000_000_000  # Code reaches its constants by 32-bit offsets.


@dataclass(frozen=True)
class Export:
    name: str
    interface: Interface
    scratch_bytes: int  # For one thread, and without the arrays that are sized at run time.

    @property
    def result(self) -> str:
        """The C type that it returns."""
        if self.interface.is_graph:
            return "int32_t"
        return self.interface.result.c_name if self.interface.result else "void"

    @cached_property
    def c_names(self) -> dict[str, str]:
        """What C calls each parameter."""
        return parameter_names(parameter.name for parameter in self.interface.parameters)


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
                Export(symbol, interface, lookup(function, SCRATCH_BYTES, int) or 0)
                for symbol, function in program.functions().items()
                if (interface := Interface.of(function))
            ]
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
            if not can_name_a_function(export.name) or export.name == self.thread_setter:
                raise InputError(f"the name {export.name!r} is reserved: give the function another")
        if self.constant_bytes > MAX_CONSTANT_BYTES:
            raise UnsupportedError(
                f"the constants take {self.constant_bytes:,} bytes, and a package holds at most "
                f"{MAX_CONSTANT_BYTES:,}: split the model, or store its weights in a smaller type"
            )

    @property
    def thread_setter(self) -> str:
        return f"{self.name}_set_num_threads"

    @property
    def constant_bytes(self) -> int:
        return sum(data.size for data in self.constants.values())
