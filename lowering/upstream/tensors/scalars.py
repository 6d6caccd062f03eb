"""The ops of `arith` and `math`, as elementwise ops on tensors of any shape."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlir import ir

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.liveness import is_pure
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.kit import PACK
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.scope import es
from milliner.lowering.upstream.elements import dtype_in
from milliner.lowering.upstream.tensors.conversion import POSES, NoMatchError, Source, conversion

Formula: TypeAlias = Callable[..., Tensor]


def unsigned(x: Tensor) -> Tensor:
    """The integers of `arith` have no sign, and are signed in `es`."""
    return x if x.dtype.is_unsigned else x.astype(ScalarType[f"u{x.dtype.name}"])


def _on_unsigned(formula: Formula) -> Formula:
    return lambda a, b: formula(unsigned(a), unsigned(b))


def _ignoring_nan(extremum: Formula) -> Formula:
    return lambda a, b: es.Where(a == a, es.Where(b == b, extremum(a, b), a), b)


def _rounded_quotient(up: bool) -> Formula:
    def divide(a: Tensor, b: Tensor) -> Tensor:
        rest, quotient = es.Rem(a, b), a / b
        is_short = (rest != 0) & (((rest < 0) == (b < 0)) == up)
        return es.Where(is_short, quotient + 1 if up else quotient - 1, quotient)

    return divide


def _truncated(x: Tensor) -> Tensor:
    return es.Where(x < 0, es.Ceil(x), es.Floor(x))


def _rounded_away(x: Tensor) -> Tensor:
    whole = _truncated(x)
    return es.Where(abs(x - whole) >= 0.5, es.Where(x < 0, whole - 1, whole + 1), whole)


def _same(x: Tensor) -> Tensor:
    return x


# Each result is then cast to the op's type. Other ops become nests, and call the C library there.
_ON_BOOLS_TOO: dict[str, Formula] = {
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.select": es.Where,
    "arith.extui": unsigned,
    "arith.uitofp": unsigned,
    "arith.index_castui": unsigned,
}
_FORMULAS: dict[str, Formula] = {
    **_ON_BOOLS_TOO,
    **dict.fromkeys(["arith.addf", "arith.addi"], operator.add),
    **dict.fromkeys(["arith.subf", "arith.subi"], operator.sub),
    **dict.fromkeys(["arith.mulf", "arith.muli"], operator.mul),
    **dict.fromkeys(["arith.divf", "arith.divsi"], operator.truediv),
    **dict.fromkeys(["arith.remf", "arith.remsi"], es.Rem),
    **dict.fromkeys(["arith.maximumf", "arith.maxsi"], es.Max),
    **dict.fromkeys(["arith.minimumf", "arith.minsi"], es.Min),
    **dict.fromkeys(["arith.extf", "arith.truncf", "arith.extsi", "arith.trunci"], _same),
    **dict.fromkeys(["arith.sitofp", "arith.fptosi", "arith.index_cast", PACK], _same),
    **dict.fromkeys(["math.absf", "math.absi"], operator.abs),
    "arith.negf": operator.neg,
    "arith.shli": operator.lshift,
    "arith.shrsi": operator.rshift,
    "arith.shrui": _on_unsigned(operator.rshift),
    "arith.divui": _on_unsigned(operator.truediv),
    "arith.remui": _on_unsigned(es.Rem),
    "arith.maxui": _on_unsigned(es.Max),
    "arith.minui": _on_unsigned(es.Min),
    "arith.maxnumf": _ignoring_nan(es.Max),
    "arith.minnumf": _ignoring_nan(es.Min),
    "arith.floordivsi": _rounded_quotient(up=False),
    "arith.ceildivsi": _rounded_quotient(up=True),
    "math.atan": es.Atan,
    "math.ceil": es.Ceil,
    "math.cos": es.Cos,
    "math.erf": es.Erf,
    "math.exp": es.Exp,
    "math.floor": es.Floor,
    "math.isfinite": lambda x: abs(x) < math.inf,
    "math.isinf": lambda x: abs(x) == math.inf,
    "math.isnan": lambda x: x != x,
    "math.log": es.Log,
    "math.powf": es.Pow,
    "math.round": _rounded_away,
    "math.roundeven": es.Round,
    "math.rsqrt": lambda x: 1 / es.Sqrt(x),
    "math.sin": es.Sin,
    "math.sqrt": es.Sqrt,
    "math.tanh": es.Tanh,
    "math.trunc": _truncated,
}

# By the number of the predicate. A comparison with NaN is false, so its opposite is unordered.
_ORDERED: Sequence[Formula] = (
    lambda a, b: (a < b) & (a > b),
    *(operator.eq, operator.gt, operator.ge, operator.lt, operator.le),
    lambda a, b: (a < b) | (a > b),
    lambda a, b: (a == a) & (b == b),
)
_OPPOSITES = 6, 5, 4, 3, 2, 1, 7, 0
_SIGNED = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge
_INTEGER: Sequence[Formula] = (*_SIGNED, *map(_on_unsigned, _SIGNED[2:]))


def compute(operation: ir.Operation, operands: Sequence[Tensor]) -> Tensor:
    """What `operation` gives for each element of `operands`, which broadcast."""
    name, formula = operation.name, _FORMULAS.get(operation.name)
    if len(operation.results) != 1 or not operands or "roundingmode" in operation.attributes:
        raise NoMatchError
    try:
        dtype = dtype_in(operation.result.type)
    except UnsupportedError:  # A nest may still compute in that type.
        raise NoMatchError from None
    predicate: int = operation.attributes["predicate"].value if ".cmp" in name else -1
    takes_bools = name in _ON_BOOLS_TOO or predicate in (0, 1)
    if operands[0].dtype is ScalarType.bool and not takes_bools:
        raise NoMatchError
    match name:
        case "arith.cmpi":
            return _INTEGER[predicate](*operands)
        case "arith.cmpf":
            if predicate < len(_ORDERED):
                return _ORDERED[predicate](*operands)
            return ~_ORDERED[_OPPOSITES[predicate - len(_ORDERED)]](*operands)
        case "arith.bitcast":
            return es.Bitcast(*operands, dtype)
        case "arith.trunci" if dtype is ScalarType.bool:
            return (operands[0] & 1) == 1
        case "arith.fptoui" if dtype is not ScalarType.bool:
            return operands[0].astype(ScalarType[f"u{dtype.name}"]).astype(dtype)
        case "math.fpowi" if (power := operands[1].known_value()) is not None and (
            abs(power) < 256
        ).all():
            return es.Pow(operands[0], operands[1].astype(dtype))
    if formula is None or (name == PACK and not _only_changes_sign(operands, dtype)):
        raise NoMatchError
    return formula(*operands).astype(dtype)


def _only_changes_sign(operands: Sequence[Tensor], dtype: ScalarType) -> bool:
    return [each.dtype.name.removeprefix("u") for each in operands] == [
        dtype.name.removeprefix("u")
    ]


@conversion(*_FORMULAS, "arith.cmpi", "arith.cmpf", "arith.bitcast", "arith.fptoui", "math.fpowi")
def arithmetic_to_es(op: Source) -> Tensor | None:
    """Arithmetic on tensors or scalars is elementwise."""
    if POSES in op.operation.attributes or is_pure(op.operation):
        return None
    operands = [op[each] for each in op.operation.operands]
    shape = max((each.shape for each in operands), key=len)
    return compute(op.operation, [op.shaped(x, shape) if x.ndim else x for x in operands])
