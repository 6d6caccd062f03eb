"""Uses unsigned division in subscripts where it can: rounding a signed one down is costly."""

from contextvars import ContextVar

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.analysis.index import Index, Quotient
from milliner.dialects.context import setting
from milliner.dialects.nest.number import Number
from milliner.dialects.nest.scf import facts_at
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.passes import Pass
from milliner.lowering.framework.rules import Replacement, rule, walk_rules

# What holds in each block. In one walk, its bounds are final before it is entered.
_surroundings: ContextVar[dict[ir.Block, Facts]] = ContextVar("surroundings")


@rule("affine.apply")
def divide_unsigned(operation: ir.Operation) -> Replacement:
    """A quotient of what cannot be negative needs no correction."""
    index = Index.of(operation.result, looks_into=lambda value: False)
    if not any(isinstance(atom, Quotient) for atom in index.terms):
        return None
    facts = facts_at(operation, _surroundings.get(None))
    index = facts.simplify(index)
    return _lowered(index).emit() if _is_natural(index, facts) else None


@rule("arith.divui")
def multiply_by_reciprocal(operation: ir.Operation) -> Replacement:
    """Division by an open size is slow, and LLVM dares not move it out of a loop.

    In float64, `(n + 1/2) * (1 / size)` is on the right side of every integer below 2**50.
    """
    if not Index.of(operation.operands[1]).is_size:
        return None
    position, size = (
        Number(x, ScalarType.index).cast(ScalarType.float64) for x in operation.operands
    )
    whole = emit.value(
        "arith.fptosi", ScalarType.int64.in_register, ((position + 0.5) * (1 / size)).value
    )
    return Number(whole, ScalarType.int64).cast(ScalarType.index).value


def _is_natural(index: Index, facts: Facts) -> bool:
    dividends = (atom.dividend for atom in index.terms if isinstance(atom, Quotient))
    return all(facts.implies(each) and _is_natural(each, facts) for each in dividends)


def _lowered(index: Index) -> Index:
    total = Index(index.constant)
    for atom, factor in index.terms.items():
        if isinstance(atom, Quotient):
            dividend, divisor = _lowered(atom.dividend).emit(), emit.index_constant(atom.divisor)
            atom = emit.value("arith.divui", dividend.type, dividend, divisor)
        total += Index(0, {atom: factor})
    return total


def _divide(module: ir.Operation) -> None:
    with setting(_surroundings, {}):
        walk_rules(module, _RULES)


_RULES = divide_unsigned, multiply_by_reciprocal
_SUMMARY = "Divide subscripts that are never negative as unsigned."
Pass("nest-divide-unsigned", _SUMMARY, _divide, True, _RULES)
