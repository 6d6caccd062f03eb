"""Users' operators become the built-in ones that their declarations spell out."""

from itertools import count

from mlir import ir

from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.navigate import find_all
from milliner.dialects.program import blaming
from milliner.lowering.es.graphs import erase_dead_ops, graphs_in
from milliner.lowering.es.scope import Scope
from milliner.lowering.guards import RuleError, answerable
from milliner.lowering.passes import module_pass
from milliner.lowering.rewrite import apply_rules, rule

_MAX_DEPTH = 16


@rule(ops.Custom)
def expand_operator(op: ops.Custom) -> ir.Value | None:
    meaning, scope, name = op.meaning(), Scope(op.operation), op.prototype.name
    arguments = {key: scope.wrap(given) for key, given in op.arguments().items()}
    with answerable("operator", name, but=UnsupportedError):
        value = scope.call(lambda: meaning.expand(arguments))
    if value is not None and value.type != op.type:
        raise RuleError(f"'{name}' expands to a {value.type}, but its shape rule gave {op.type}")
    return value


@module_pass("es-expand-operators")
def expand_operators(module: ir.Operation) -> None:
    """Replace users' operators by their expansions."""
    for function in graphs_in(module):
        for depth in count():
            if not (left := find_all(function, ops.Custom)):
                break
            if depth == _MAX_DEPTH:
                with blaming(left[0].operation):
                    raise RuleError(f"'{left[0].prototype.name}' expands to itself without end")
            erase_dead_ops(function)
            apply_rules(function, [expand_operator], once=True)
