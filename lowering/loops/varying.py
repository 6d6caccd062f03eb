"""Which values differ from lane to lane when a loop's iterations run side by side."""

from mlir import ir

from milliner.dialects.analysis.index import Index, is_affine_map
from milliner.dialects.navigate import blocks, operations
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.accesses import LOAD, STORE
from milliner.dialects.nest.scf import is_pure
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.loops.dependence import LoopReduction

PREFETCH = "memref.prefetch"
_LANEWISE = ("arith.", "math.", "affine.apply", LOAD, STORE, PREFETCH, ops.Require.NAME)
_MAY_TRAP = ("arith.div", "arith.rem", "arith.floordiv", "arith.ceildiv")


class Varying:
    def __init__(self, counter: ir.Value) -> None:
        self.values = {counter}
        self.reductions: list[LoopReduction] = []  # Those that sum the lanes into one element.
        self.in_turn: list[LoopReduction] = []  # Those that the lanes carry out one by one.
        self.widest_bytes = 1
        self.has_inner_loop = False
        self.may_trap = False  # Then lanes that are switched off must not run at all.
        self.fits_lanes = True
        self._indices: dict[ir.Value, Index] = {}
        self._visit(counter.owner, masked=False)

    def __contains__(self, value: ir.Value) -> bool:
        return value in self.values

    def index(self, value: ir.Value) -> Index:
        """Each vector of a loop asks for the same ones."""
        if value not in self._indices:
            self._indices[value] = Index.of(value, looks_into=self.__contains__)
        return self._indices[value]

    def reduces_lanes(self, reduction: LoopReduction) -> bool:
        return not any(used in self for used in reduction.load.operands)

    def _visit(self, block: ir.Block, masked: bool) -> None:
        for operation in operations(block)[:-1]:
            name = operation.name
            varies = not self.values.isdisjoint(operation.operands)
            if name in ("scf.for", "scf.if"):
                self.has_inner_loop |= name == "scf.for"
                self.fits_lanes &= not len(operation.results) and (name == "scf.if" or not varies)
                for inner in blocks(operation):
                    self._visit(inner, masked or varies)
                continue
            if name.startswith(_MAY_TRAP) and not name.endswith("f") and not _is_ratio(operation):
                self.may_trap = True
                self.fits_lanes &= not masked
            if name == "affine.apply" and varies:
                self.fits_lanes &= is_affine_map(operation.attributes["map"])
            if not name.startswith(_LANEWISE):
                self.fits_lanes &= is_pure(operation) and not varies
            if varies or (masked and name == LOAD):
                self.values.update(operation.results)
            if name == STORE and (found := LoopReduction.around(operation)):
                if self.reduces_lanes(found):
                    self.reductions.append(found)
                elif marks.IN_TURN in operation.attributes:
                    self.in_turn.append(found)
            if name == STORE or (name == LOAD and operation.result in self):
                element = operation.operands[name == STORE].type.element_type
                self.widest_bytes = max(self.widest_bytes, ScalarType.from_mlir(element).bytes)


def _is_ratio(division: ir.Operation) -> bool:
    """A kernel divides only by the size of an axis that it is on, which is then not 0."""
    return division.name == "arith.divui" and Index.of(division.operands[1]).is_size
