"""Programs in a form that can go to another process or machine."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from milliner.dialects.context import mlir_context
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import find_all
from milliner.dialects.nest import ops
from milliner.dialects.program import Program, machine_of

ENTRY = "candidate"  # What the function to measure is called.


@dataclass(frozen=True)
class Source:
    text: str
    constants: Sequence[NDArray[np.uint8]]
    machine: Machine
    digest: str  # Equal for equal code, wherever it was written.

    @staticmethod
    def of(program: Program) -> Source:
        with program.active():
            constants = [np.asarray(program.constants[name]) for name in program.digests()]
            machine = machine_of(program.operation)
        return Source(program.text(locations=True), constants, machine, digest_of(program.text()))

    def program(self) -> Program:
        with mlir_context():
            program = Program(ir.Module.parse(self.text))
        for data in self.constants:
            program.constants.add(data)
        return program


def digest_of(*things: object) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:16]


def plain_version(program: Program) -> Program:
    """A copy whose nests run as they were written."""
    plain = program.copy()
    with plain.active():
        for schedule in find_all(plain.operation, ops.Schedule):
            schedule.drop_transformations()
    return plain
