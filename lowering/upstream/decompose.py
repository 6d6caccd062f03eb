"""The ops of `linalg` that upstream spells out only through its transform dialect."""

from mlir import ir

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.navigate import descendants
from milliner.dialects.program import blaming
from milliner.lowering.upstream.functions import is_tensor

_DECOMPOSITIONS = {
    "linalg.softmax": "transform.structured.decompose_interface %op : (!op) -> !any",
    "linalg.pack": "transform.structured.lower_pack %op : (!op) -> "
    '(!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">, !transpose)',
    "linalg.unpack": "transform.structured.lower_unpack %op : (!op) -> "
    '(!transform.op<"tensor.empty">, !transpose, !transform.op<"tensor.collapse_shape">, '
    '!transform.op<"tensor.extract_slice">)',
}
_SCRIPT = """!any = !transform.any_op
!op = !transform.op<"{0}">
!transpose = !transform.op<"linalg.transpose">
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @main(%root: !any) {{
    %op = transform.structured.match ops{{["{0}"]}} in %root : (!any) -> !op
    {1}
    transform.yield
  }}
}}"""


def decompose(function: ir.Operation, *names: str) -> None:
    """Replace each op called one of `names` by simpler ones."""
    for name in names:
        if found := descendants(function, name):
            from mlir.dialects.transform import interpreter  # It is slow to import.

            script = ir.Module.parse(_SCRIPT.format(name, _DECOMPOSITIONS[name]))
            with blaming(found[0]):
                if not all(is_tensor(each.operands[0].type) for each in found):
                    raise UnsupportedError("it is supported on tensors, and not on buffers")
                try:
                    interpreter.apply_named_sequence(function, script.body.operations[0], script)
                except ValueError:
                    raise UnsupportedError("this form of it is not supported") from None
