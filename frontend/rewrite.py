"""Write rules, passes, operators and dialects, as the compiler's own are written.

from milliner import es
from milliner.rewrite import pattern

@pattern(lambda x: es.Relu(es.Abs(x)))
def drop_relu(x):
    return es.Abs(x)
"""

from milliner._kernel import kernel
from milliner.dialects.es.custom.operators import Operator, expansion, operator
from milliner.dialects.kit import Constraint, Op, op, operand, region, result, result_type
from milliner.dialects.program import Program
from milliner.lowering.framework import passes
from milliner.lowering.framework.guards import RuleError
from milliner.lowering.framework.passes import Pass, module_pass
from milliner.lowering.framework.patterns import (
    Captures,
    Pattern,
    constant,
    named,
    number,
    one_of,
    pattern,
    shared,
)
from milliner.lowering.framework.rules import IN_PLACE, Rule, erase, rule
from milliner.lowering.framework.scope import Node, constant_of, has_one_user, producer
from milliner.lowering.upstream.tensors.conversion import Lowering, lowering

__all__ = [
    "IN_PLACE",
    "Captures",
    "Constraint",
    "Lowering",
    "Node",
    "Op",
    "Operator",
    "Pass",
    "Pattern",
    "Program",
    "Rule",
    "RuleError",
    "constant",
    "constant_of",
    "erase",
    "expansion",
    "has_one_user",
    "kernel",
    "lowering",
    "module_pass",
    "named",
    "number",
    "one_of",
    "op",
    "operand",
    "operator",
    "pattern",
    "producer",
    "region",
    "result",
    "result_type",
    "rule",
    "rule_pass",
    "shared",
]


def rule_pass(name: str, summary: str, *rules: Rule, once: bool = False) -> Pass:
    """Declare a pass that applies `rules` until none matches, or in one sweep if `once`."""
    return passes.rule_pass(name, summary, *rules, once=once, is_built_in=False)
