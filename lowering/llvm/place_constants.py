"""Constants become read-only data, one copy of each."""

import hashlib

from mlir import ir

from milliner.dialects.constants import DIGEST, constant_array
from milliner.dialects.navigate import find_all
from milliner.dialects.nest import ops
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi

_HIDDEN = 1  # LLVM's visibility.


def constant_symbol(digest: str) -> str:
    return f"milliner_constant_{digest}"


@module_pass("llvm-place-constants")
def place_constants(module: ir.Operation) -> None:
    """Make a global of each constant. The linker supplies the bytes of the large ones."""
    symbols = abi.Symbols(module)
    for op in find_all(module, ops.Constant):
        array = constant_array(op.value, op.type.shape, ScalarType.from_mlir(op.type.element_type))
        if isinstance(op.value, ir.StringAttr):
            digest, linkage = op.value.value, "external"
            source = {DIGEST: digest, "visibility_": _HIDDEN, "dso_local": ir.UnitAttr.get()}
        else:
            digest, linkage = hashlib.sha256(array.tobytes()).hexdigest()[:16], "private"
            source = {"value": ir.StringAttr.get(array.tobytes())}
        name = constant_symbol(digest)
        with ir.InsertionPoint(op.operation), op.operation.location:
            if symbols.claim(name):
                symbols.data(name, array.nbytes, linkage, alignment=abi.ALIGNMENT, **source)
            op.buffer.replace_all_uses_with(abi.memref_at(abi.address_of(name), op.type))
        op.operation.erase()
