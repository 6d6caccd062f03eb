"""Constants become read-only data, one copy of each."""

import hashlib

from mlir import ir

from milliner.dialects.constants import DIGEST, constant_array
from milliner.dialects.navigate import ancestors, find_all
from milliner.dialects.nest import ops
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi

EXTERNAL_WEIGHTS = "milliner.external_weights"  # On a module whose large constants are in a file.

_OFFSET_BYTES = 8


def constant_symbol(digest: str) -> str:
    return f"milliner_constant_{digest}"


def has_external_weights(module: ir.Operation) -> bool:
    return EXTERNAL_WEIGHTS in module.attributes


@module_pass("llvm-place-constants")
def place_constants(module: ir.Operation) -> None:
    """Make a global of each constant. The linker supplies a large one, or its offset in a file."""
    symbols = abi.Symbols(module)
    for op in find_all(module, ops.Constant):
        array = constant_array(op.value, op.type.shape, ScalarType.from_mlir(op.type.element_type))
        if isinstance(op.value, ir.StringAttr):
            digest, linkage = op.value.value, "external"
            source = {DIGEST: digest, "visibility_": abi.HIDDEN, "dso_local": ir.UnitAttr.get()}
        else:
            digest, linkage = hashlib.sha256(array.tobytes()).hexdigest()[:16], "private"
            source = {"value": ir.StringAttr.get(array.tobytes())}
        name = constant_symbol(digest)
        is_in_file = DIGEST in source and has_external_weights(module)
        size, alignment = [_OFFSET_BYTES] * 2 if is_in_file else (array.nbytes, abi.ALIGNMENT)
        place = _outside_loops(op.operation) if is_in_file else op.operation
        with ir.InsertionPoint(place), op.operation.location:
            if symbols.claim(name):
                symbols.data(name, size, linkage, alignment=alignment, **source)
            address = abi.address_of(name)
            if is_in_file:
                address = symbols.call_runtime("weights_at", [address], abi.pointer()).result
            op.buffer.replace_all_uses_with(abi.memref_at(address, op.type))
        op.operation.erase()


def _outside_loops(operation: ir.Operation) -> ir.Operation:
    """LLVM would leave a call where it is."""
    return [operation, *(x for x in ancestors(operation) if x.name in ("scf.for", "scf.while"))][-1]
