"""What a package holds, read from its program once that is lowered to the LLVM dialect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from milliner.dialects.attributes import lookup
from milliner.dialects.errors import InputError
from milliner.dialects.es.ops import RandomState
from milliner.dialects.interface import Form, Interface, Parameter
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import descendants
from milliner.dialects.nest.ops import NextRandomState
from milliner.dialects.program import Program, machine_of
from milliner.dialects.size import Dim, Size, from_text, spelled, symbols_in
from milliner.lowering.debug.clone import DebugMode
from milliner.lowering.llvm.place_constants import has_external_weights
from milliner.lowering.llvm.random_state import READER
from milliner.lowering.llvm.temps import SCRATCH_BYTES
from milliner.package.c_names import (
    can_name_a_function,
    parameter_names,
    require_identifier,
    to_identifier,
)
from milliner.package.toolchain import BuildError


class Service(NamedTuple):
    """A function that a package exports for its runtime. The types are C's."""

    name: str
    callee: str
    parameters: Sequence[str]  # Each with its name.
    result: str
    summary: str


_SERVICES = {
    "set_num_threads": (
        "milliner_use_threads",
        ["int32_t threads"],
        "void",
        "Use this many threads from now on; 0 restores the default.",
    ),
    "set_seed": (
        "milliner_use_seed",
        ["uint64_t seed"],
        "void",
        "Start the random numbers again from this seed, which is 0 at first.",
    ),
    "free": ("milliner_free", ["void* output"], "void", "Free an output that a graph allocated."),
    "load_weights": (
        "milliner_load_weights",
        ["const char* path"],
        "int32_t",
        "Map the weights from this file, and not from beside the library. Returns a status.",
    ),
    "use_weights": (
        "milliner_use_weights",
        ["const void* data", "uint64_t bytes"],
        "int32_t",
        "Use that file's bytes where they lie, aligned to 8 or better 64. Returns a status.",
    ),
    "target": (
        "milliner_target",
        [],
        "const char*",
        "The name of the version that runs on this CPU.",
    ),
}


@dataclass(frozen=True)
class Export:
    name: str
    interface: Interface
    scratch_bytes: int  # For one thread, without a nest's arrays of run-time sizes; or `UNBOUNDED`.
    stable_name: str | None = None  # A second name, without the hash.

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

    def c_shape(self, parameter: Parameter) -> list[int | str]:
        """Each axis as a number, or as a formula in the C names of the dimensions."""
        parameters, names = self.interface.parameters, self.c_names
        if not self.interface.is_graph:
            sizes = map(self.interface.formula, parameter.shape)
            return [x if isinstance(x, int) else spelled(x, lambda n: names[n.name]) for x in sizes]
        given = {from_text(x.size): names[x.name] for x in parameters if x.size and x.by_value}
        given = {Size.of(x): to_identifier(x.name) for x in self.interface.known_sizes} | given
        measured = (names[x.name] for x in parameters[parameters.index(parameter) + 1 :])

        def axis(size: Dim) -> int | str:
            if not {*symbols_in(size)} <= {*self.interface.known_sizes}:
                return next(measured)
            return size if isinstance(size, int) else spelled(size, lambda x: given[Size.of(x)])

        return [
            axis(from_text(size) if isinstance(size, str) else size) for size in parameter.shape
        ]


@dataclass(frozen=True)
class Contents:
    name: str
    exports: Sequence[Export]
    constants: Mapping[str, NDArray[np.uint8]]  # The large ones, by digest.
    machine: Machine
    debug: DebugMode | None
    is_random: bool = False
    weights_file: str | None = None  # Where the constants are, if not in the library.
    versions: Sequence[str] = ()  # The CPUs that a portable library has code for, the least first.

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
            machine, debug = machine_of(module), DebugMode.of(module)
            file = f"{name}.weights" if has_external_weights(module) else None
            return Contents(name, exports, constants, machine, debug, is_random(program), file)

    def __post_init__(self) -> None:
        if not self.exports:
            raise BuildError("the package is empty: it has no public function")
        for export in self.exports:
            require_identifier(export.name, "a function's name")
            if export.interface.base_name:
                require_identifier(export.interface.base_name, "a base name")
            if not can_name_a_function(export.name) or export.name in self.service_names:
                raise InputError(f"the name {export.name!r} is reserved: give the function another")

    @cached_property
    def services(self) -> dict[str, Service]:
        """What it exports beside the user's functions, by the ends of their names."""
        forms = (each.form for export in self.exports for each in export.interface.parameters)
        wanted = {
            "set_num_threads": True,
            "set_seed": self.is_random,
            "free": Form.allocated in forms,
            "load_weights": self.weights_file,
            "use_weights": self.weights_file,
            "target": self.versions,
        }
        return {x: Service(f"{self.name}_{x}", *_SERVICES[x]) for x in wanted if wanted[x]}

    @property
    def service_names(self) -> list[str]:
        return [service.name for service in self.services.values()]

    @property
    def possible_service_names(self) -> list[str]:
        """Those too that another build of it may have."""
        return [*self.service_names, *(f"{self.name}_{key}" for key in _SERVICES)]

    @property
    def constant_bytes(self) -> int:
        return sum(data.size for data in self.constants.values())


def is_random(program: Program) -> bool:
    """Whether a program of any stage draws random numbers."""
    with program.active():
        is_lowered = f"milliner_{READER}" in ir.SymbolTable(program.operation)
        readers = RandomState.NAME, NextRandomState.NAME
        return is_lowered or bool(descendants(program.operation, *readers))
