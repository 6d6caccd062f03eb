"""A portable library: its program compiled for each of several machines, and a choice among them.

Each version's functions are hidden under names of its own. The exported ones only pass the call on.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.ops import Custom
from milliner.dialects.machine import Machine
from milliner.dialects.navigate import blocks, body, descendants
from milliner.dialects.program import Program
from milliner.dialects.target import baseline_machine
from milliner.dialects.target.levels import level_machines
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.instructions import FEATURE_WORDS, feature_masks, used_features
from milliner.lowering.llvm.temps import UNBOUNDED
from milliner.package import codegen
from milliner.package.exports import Contents, Export, Service
from milliner.package.machine_code import Compilation

_TABLE = "milliner_versions"
_ROW = struct.Struct(f"<64s{FEATURE_WORDS}Ii")  # As `runtime/versions.c` reads it.
_ONLY_A_CAP = -1

_Signature: TypeAlias = tuple[list[ir.Type], list[ir.Type]]  # Arguments and results.

# The features that only multiply narrow numbers, and the types of those.
_CODES = ("i8", "ui8", "i16", "ui16")
_NEEDED_FOR = {
    **dict.fromkeys(("avxvnni", "avx512vnni", "dotprod", "i8mm"), _CODES),
    **dict.fromkeys(("avx512bf16", "bf16"), ("bf16",)),
}


@dataclass
class Versions(Compilation):
    """For a program whose machine is a family. The `stages` are those of its best version."""

    _parts: list[Compilation] = field(default_factory=list)
    _numbers: dict[Machine, int] = field(default_factory=dict)  # Each version's part.

    def lower(self) -> None:
        self.lower_graphs()
        assert self.program.machine
        family, types = self.program.machine.readers, _element_types(self.program)
        distinct: dict[tuple[str, ...], Machine] = {}
        for version in family:
            machine = _without_idle_features(version, types)
            distinct.setdefault(key := tuple(used_features(machine)), machine)
            self._numbers[version] = list(distinct).index(key)
        for number, machine in enumerate(distinct.values()):
            program, folder = self.program.copy(), self.folder / f"version{number}"
            program.machine = replace(machine, family=family)
            folder.mkdir()
            stages = self.stages if number == self._numbers[family[-1]] else None
            part = Compilation(program, self.system, folder, self.begin, self.pipeline, stages)
            part.passes_done = self.passes_done
            part.lower()
            self._parts.append(part)

    def contents(self, name: str) -> Contents:
        every = [part.contents(name) for part in self._parts]
        constants = {digest: data for each in every for digest, data in each.constants.items()}
        return replace(
            every[0],
            exports=[*map(_common, zip(*(each.exports for each in every), strict=True))],
            constants=dict(sorted(constants.items())),
            versions=[str(version.name) for version in self._numbers],
        )

    def finish(self, services: Iterable[Service]) -> list[str]:
        objects = []
        for number, part in enumerate(self._parts):
            signatures = _hide_entries(part.program, number)
            for name in part.finish(()):  # An archive knows its members by their last names.
                objects.append(f"{number}.{name}")
                (part.folder / name).replace(self.folder / objects[-1])
            self.hidden += [*part.hidden, *(_own_name(name, number) for name in signatures)]
        front = Program()
        with front.active(), ir.InsertionPoint(front.module.body):
            _add_table(self._numbers, abi.Symbols(front.operation))
            _add_dispatchers(signatures, len(self._parts))
        codegen.compile_code(codegen.translate(front, services), self.system, self.folder, None)
        self.hidden.append(_TABLE)
        return [codegen.CODE, *objects]


def _element_types(program: Program) -> set[str]:
    found: set[ir.Type] = set()
    with program.active():
        for operation in descendants(program.operation):
            if operation.name == Custom.NAME:  # Its body may have any.
                return {name for names in _NEEDED_FOR.values() for name in names}
            found.update(operation.results.types, *(x.arguments.types for x in blocks(operation)))
        return {str(getattr(each, "element_type", each)) for each in found}


def _without_idle_features(machine: Machine, types: set[str]) -> Machine:
    """Versions that differ only in such features would come out the same."""
    idle = {feature for feature, needing in _NEEDED_FOR.items() if types.isdisjoint(needing)}
    return replace(machine, features=tuple(x for x in machine.features if x not in idle))


def _common(exports: Sequence[Export]) -> Export:
    """What the header says of a function must hold for all its versions."""
    first, scratch = exports[0], [each.scratch_bytes for each in exports]

    def as_called(export: Export) -> object:
        state = export.interface.state
        return export.name, export.interface.parameters, state and state.layout()

    if any(as_called(each) != as_called(first) for each in exports):
        raise UnsupportedError(f"the arguments of '{first.name}' depend on the CPU: build for one")
    return replace(first, scratch_bytes=UNBOUNDED if UNBOUNDED in scratch else max(scratch))


def _own_name(name: str, number: int) -> str:
    return f"{name}.version{number}"


def _hide_entries(program: Program, number: int) -> dict[str, _Signature]:
    """Returns the type of each, by the name that it had."""
    signatures = {}
    with program.active():
        for name, function in program.functions().items():
            attributes, own = function.attributes, _own_name(name, number)
            if len(function.regions[0].blocks) and "external" in str(attributes["linkage"]):
                ir.SymbolTable.replace_all_symbol_uses(name, own, program.operation)
                attributes["sym_name"], attributes["visibility_"] = encode(own), encode(abi.HIDDEN)
                returned = descendants(function, "llvm.return")[0].operands
                signatures[name] = [*body(function).arguments.types], [x.type for x in returned]
    return signatures


def _add_table(numbers: Mapping[Machine, int], symbols: abi.Symbols) -> None:
    def row(machine: Machine, number: int) -> bytes:
        masks, name = feature_masks(machine), machine.name or machine.cpu
        return _ROW.pack(name.encode()[:63], *(masks[x] for x in range(FEATURE_WORDS)), number)

    architecture = next(iter(numbers)).architecture
    caps = [baseline_machine(architecture), *level_machines(architecture)]
    rows = [*map(row, numbers, numbers.values()), *(row(each, _ONLY_A_CAP) for each in caps)]
    data = b"".join([*rows, bytes(_ROW.size)])
    value = ir.StringAttr.get(data)
    symbols.data(_TABLE, len(data), "external", value=value, alignment=4, visibility_=abi.HIDDEN)


def _add_dispatchers(signatures: Mapping[str, _Signature], count: int) -> None:
    def declare(name: str, signature: ir.Attribute | ir.Type) -> None:
        details = {"sym_name": name, "function_type": signature, "visibility_": abi.HIDDEN}
        emit.operation("llvm.func", (), (), 1, **details)

    declare("milliner_version", ir.Type.parse("!llvm.func<i32 ()>"))
    for name, (arguments, results) in signatures.items():
        function = abi.llvm_function(name, arguments, results[0] if results else None)
        function.attributes["passthrough"] = encode(["nounwind"])
        for number in range(count):
            declare(_own_name(name, number), function.attributes["function_type"])
        with ir.InsertionPoint(body(function)):
            chosen = abi.llvm_call("milliner_version", [], [abi.integer(32)]).result
            callee = abi.address_of(_own_name(name, 0))
            for number in range(1, count):
                value = ir.IntegerAttr.get(chosen.type, number)
                own = emit.value("llvm.mlir.constant", chosen.type, value=value)
                is_chosen = emit.value("llvm.icmp", abi.integer(1), chosen, own, predicate=0)
                address = abi.address_of(_own_name(name, number))
                callee = emit.value("llvm.select", abi.pointer(), is_chosen, address, callee)
            call = abi.llvm_call(callee, list(body(function).arguments), results)
            emit.operation("llvm.return", list(call.results))
