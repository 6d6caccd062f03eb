"""Constants become read-only data, one copy of each."""

import hashlib

from mlir import ir

from milliner.dialects.constants import DIGEST, constant_array
from milliner.dialects.nest import ops
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule
from milliner.lowering.llvm import abi

_HIDDEN = 1  # LLVM's visibility.


def constant_symbol(digest: str) -> str:
    return f"milliner_constant_{digest}"


@rule(ops.Constant)
def place_constant(op: ops.Constant) -> Replacement:
    """A constant is the address of a global. The linker supplies the bytes of a large one."""
    array = constant_array(op.value, op.type.shape, ScalarType.from_mlir(op.type.element_type))
    if isinstance(op.value, ir.StringAttr):
        digest, linkage = op.value.value, "external"
        source = {DIGEST: digest, "visibility_": _HIDDEN, "dso_local": ir.UnitAttr.get()}
    else:
        digest, linkage = hashlib.sha256(array.tobytes()).hexdigest()[:16], "private"
        source = {"value": ir.StringAttr.get(array.tobytes())}
    name, symbols = constant_symbol(digest), abi.Symbols(op.operation)
    if symbols.claim(name):
        symbols.data(name, array.nbytes, linkage, alignment=abi.ALIGNMENT, **source)
    return abi.memref_at(abi.address_of(name), op.type)


rule_pass("llvm-place-constants", "Make a global of each constant.", place_constant, once=True)
