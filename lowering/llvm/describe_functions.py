"""What LLVM needs to know about each function."""

from collections import Counter

from mlir import ir

from milliner.dialects.attributes import encode
from milliner.dialects.interface import INTERFACE
from milliner.dialects.navigate import body, callee_name, descendants, operations, symbol_name
from milliner.dialects.nest import marks
from milliner.dialects.program import machine_of
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.llvm import abi
from milliner.lowering.llvm.instructions import used_features
from milliner.lowering.llvm.overlaps import OVERLAPPING

# Without "no-builtins", LLVM would call functions that some C libraries lack.
_EVERYWHERE = ("nounwind", "no-builtins")
_FEW_CALLS, _FEW_OPERATIONS = 8, 100  # More of both, and copies cost more than calls.


@module_pass("llvm-describe-functions")
def describe_functions(module: ir.Operation) -> None:
    """Say which instructions each function may use, and keep those with loops out of line."""
    machine = machine_of(module)
    features = ",".join(f"+{name}" for name in used_features(machine))
    tuned = [["target-features", features], ["tune-cpu", machine.cpu]]
    calls = descendants(module, "func.call")
    called_apart = {callee_name(call) for call in calls if "no_inline" in call.attributes}
    counts = Counter(map(callee_name, calls))
    for function in operations(body(module)):
        attributes = function.attributes
        if function.name not in ("func.func", "llvm.func") or "passthrough" in attributes:
            continue
        if marks.SEPARATE in attributes:
            attributes["visibility_"] = encode(abi.HIDDEN)
        if INTERFACE in attributes:  # An entry must run on any CPU, to say that it is unfit.
            attributes["passthrough"] = encode(_EVERYWHERE)
        elif len(function.regions[0].blocks):
            asked = "no_inline" in attributes or symbol_name(function) in called_apart
            copies = counts[symbol_name(function)]
            # Each copy of a call to the pool would only lengthen the graph's function.
            found = descendants(function, "scf.for", *["llvm.call"] * (copies > 1))
            is_heavy = any(marks.LLVM_UNROLLS not in each.attributes for each in found)
            is_bulky = copies > _FEW_CALLS and len(body(function).operations) > _FEW_OPERATIONS
            apart = asked or is_bulky or is_heavy
            attributes["passthrough"] = encode([*_EVERYWHERE, *tuned, *["noinline"] * apart])
            if abi.MLIR_ENTRY not in attributes and marks.SEPARATE not in attributes:
                linkage = "llvm.linkage" if function.name == "func.func" else "linkage"
                attributes[linkage] = ir.Attribute.parse("#llvm.linkage<internal>")


@module_pass("llvm-mark-noalias")
def mark_noalias(module: ir.Operation) -> None:
    """Tell LLVM that buffers do not overlap, except where `llvm-find-overlaps` says they may."""
    noalias = encode({"llvm.noalias": ir.UnitAttr.get()})
    for function in operations(body(module)):
        attributes = function.attributes
        if function.name != "llvm.func":
            continue
        if symbol_name(function) == "milliner_acquire":
            attributes["res_attrs"] = encode([noalias])
        elif abi.TAKES_STATUS in attributes and OVERLAPPING not in attributes:
            *arguments, _status = body(function).arguments.types
            marked: list[object] = [noalias if each == abi.pointer() else {} for each in arguments]
            attributes["arg_attrs"] = encode([*marked, {}])
