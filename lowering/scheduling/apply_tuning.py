"""A tuned graph carries choices for kernels that do not exist until it has been lowered."""

from collections.abc import Mapping

from mlir import ir

from milliner.dialects.attributes import encode, lookup
from milliner.dialects.navigate import callee_name, descendants, functions_in, symbol_name
from milliner.dialects.nest import marks
from milliner.lowering.framework.passes import module_pass

_TUNING = "milliner.tuning"

Tuning = Mapping[str, Mapping[str, int]]  # The values of knobs, by the name of their kernel.


def set_tuning(graph: ir.Operation, tuning: Tuning) -> None:
    graph.attributes[_TUNING] = encode({name: chosen for name, chosen in tuning.items() if chosen})
    if not any(tuning.values()):
        del graph.attributes[_TUNING]


@module_pass("nest-apply-tuning")
def apply_tuning(module: ir.Operation) -> None:
    """Hand the choices that a tuned graph carries on to its kernels."""
    functions = {symbol_name(function): function for function in functions_in(module)}
    for graph in functions.values():
        if tuning := lookup(graph, _TUNING, Tuning):
            for name in tuning.keys() & map(callee_name, descendants(graph, "func.call")):
                functions[name].attributes[marks.CHOSEN] = encode(tuning[name])
            set_tuning(graph, {})
