"""On x86, LLVM rounds to bfloat16 by a call for each lane, or by flushing subnormal numbers."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.nest.number import Number
from milliner.dialects.program import machine_of
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import rule_pass
from milliner.lowering.framework.rules import Replacement, rule

# What LLVM computes in float32, and may give a subnormal number.
_ARITH = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
_MATH = "asin atan atan2 exp fma fpowi sin sinh tan tanh"
_QUIET = 0x40


@rule("arith.truncf")
def round_to_bfloat16(operation: ir.Operation) -> Replacement:
    """Rounding a float32 to bfloat16 is integer arithmetic on its bits."""
    (x,) = operation.operands
    if not _gives_bfloat16_on_x86(operation) or _element(x) != ir.F32Type.get():
        return None
    return _rounded(x)


@rule(
    *(f"arith.{name}" for name in _ARITH.split()),
    *(f"math.{name}" for name in _MATH.split()),
    *("vector.fma", "vector.reduction"),
)
def compute_in_float32(operation: ir.Operation) -> Replacement:
    """Arithmetic on bfloat16 is that on float32, rounded."""
    if not _gives_bfloat16_on_x86(operation):
        return None
    operands = [
        Number(x, ScalarType.bfloat16).cast(ScalarType.float32).value if _is_bfloat16(x) else x
        for x in operation.operands
    ]
    wide = ir.F32Type.get()
    if isinstance(narrow := operation.result.type, ir.VectorType):
        wide = ir.VectorType.get(narrow.shape, wide)
    attributes = dict(operation.attributes.items())
    return _rounded(emit.value(operation.name, wide, *operands, **attributes))


@rule("vector.load")
def load_in_two(load: ir.Operation) -> Replacement:
    """With avx512bf16, LLVM crashes on a load that leaves one lane over. Two that overlap work."""
    if not _gives_bfloat16_on_x86(load) or load.result.type.rank != 1:
        return None
    if (lanes := load.result.type.shape[0]) == 1 or lanes % 8 != 1:
        return None
    *outer, first = load.operands
    second = emit.value("arith.addi", first.type, first, emit.index_constant(1))
    part = ir.VectorType.get([lanes - 1], ir.BF16Type.get())
    parts = [emit.value("vector.load", part, *outer, start) for start in (first, second)]
    mask = ir.DenseI64ArrayAttr.get([*range(lanes - 1), 2 * lanes - 3])
    return emit.value("vector.shuffle", load.result.type, *parts, mask=mask)


def _rounded(value: ir.Value) -> ir.Value:
    x = Number(value, ScalarType.float32)
    bits = x.bitcast(ScalarType.uint32)
    high = bits >> 16
    nearest = (bits + 0x7FFF + (high & 1)) >> 16  # Ties go to the even one.
    chosen = x.compare("!=", x).select(high | _QUIET, nearest)
    return chosen.cast(ScalarType.uint16).bitcast(ScalarType.bfloat16).value


def _gives_bfloat16_on_x86(operation: ir.Operation) -> bool:
    return _is_bfloat16(operation.result) and machine_of(operation).architecture == "x86_64"


def _is_bfloat16(value: ir.Value) -> bool:
    return isinstance(_element(value), ir.BF16Type)


def _element(value: ir.Value) -> ir.Type:
    return getattr(value.type, "element_type", value.type)


rule_pass(
    "llvm-round-bfloat16",
    "Round to bfloat16 with integer instructions on x86.",
    round_to_bfloat16,
    compute_in_float32,
    load_in_two,
    once=True,
)
