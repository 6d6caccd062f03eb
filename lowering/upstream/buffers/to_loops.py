"""Brings each function on buffers to plain loops of loads and stores."""

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.interface import Interface
from milliner.dialects.locations import describe
from milliner.dialects.navigate import body, descendants, operations
from milliner.dialects.program import blaming
from milliner.lowering.framework.passes import Pass
from milliner.lowering.framework.rules import apply_rules
from milliner.lowering.llvm import abi
from milliner.lowering.upstream.buffers import checks, loops, memory, powers, signature
from milliner.lowering.upstream.buffers.bufferize import bufferized
from milliner.lowering.upstream.decompose import decompose
from milliner.lowering.upstream.functions import (
    BUFFERS,
    IN_GRAPH,
    is_buffer,
    is_tensor,
    names_of,
    refuse,
    run_passes,
    taken,
)

_TO_LOOPS = (
    "convert-linalg-to-loops",
    "convert-complex-to-standard",
    "math-expand-ops{ops=clampf}",
    "lower-affine",
    "scf-forall-to-parallel",
    "lower-vector-mask",
    "lower-vector-multi-reduction",
    "convert-vector-to-scf{full-unroll=1}",
)
_TIDY = (
    "canonicalize",
    "fold-memref-alias-ops",
    "affine-expand-index-ops-as-affine",
    "canonicalize",
    "cse",
)
_READ = ("linalg.", "tensor.", "bufferization.", "affine.", "complex.")  # By this pass.
_KEPT = ("nest.", "arith.", "math.", "scf.", "memref.", "vector.", "func.", "cf.", "ub.", "index.")
_ALSO_KEPT = ("llvm.", "builtin.", "transform.yield", "affine.apply", "affine.min", "affine.max")


def _to_loops(module: ir.Operation) -> None:
    functions = taken(module, BUFFERS)
    for function in functions:
        _require_only(function, *_READ)
        with function.location, blaming(function):
            _lower(function, module)
    if functions:
        _erase_unread_globals(module)


def _lower(function: ir.Operation, module: ir.Operation) -> None:
    is_described = abi.is_public(function) and Interface.of(function) is None
    names, results = names_of(function)
    types = function.attributes["function_type"].value.results
    names += (name for name, x in zip(results, types, strict=True) if is_tensor(x) or is_buffer(x))
    is_checked = IN_GRAPH in function.attributes or bool(descendants(function, "cf.assert"))
    if is_described:
        signature.take_dense_buffers(function)
    outputs = signature.write_results(function) if is_described else 0
    has_tensors = any(is_tensor(x) for each in descendants(function) for x in each.results.types)
    if has_tensors:
        decompose(function, "linalg.softmax")
        _bufferize(function)
    memory.inline_constants(function, module)
    run_passes(function, "linalg-generalize-named-ops", "canonicalize")
    lengths = signature.Lengths()
    if is_described or IN_GRAPH in function.attributes:
        lengths = signature.take_lengths(function, signature.equal_axes(function))
    run_passes(function, *_TO_LOOPS)
    signature.use_lengths(function, lengths)
    memory.write_in_place(function, lengths)
    apply_rules(function, [memory.copy_to_loops, loops.parallel_to_loops])
    run_passes(function, *_TIDY)
    signature.use_lengths(function, lengths)
    run_passes(function, "canonicalize", *["buffer-hoisting"] * has_tensors)
    apply_rules(function, _RULES)
    for allocation in (
        descendants(function, "memref.alloc") if has_tensors else ()
    ):  # None is freed.
        message = "this tensor leaves the branch or loop that decides its size: fix its sizes"
        raise UnsupportedError(message, describe(allocation.location))
    if is_described:
        signature.describe(function, [*signature.parameters_of(function, names, lengths, outputs)])
    memory.store_as_c_does(function)
    if is_checked:
        checks.check_subscripts(function, lengths)
    if IN_GRAPH in function.attributes:
        signature.measure_lengths(function, lengths)
    run_passes(function, "canonicalize", "loop-invariant-code-motion", "cse")
    _require_only(function)


def _bufferize(function: ir.Operation) -> None:
    module = bufferized(function)
    (copy,) = descendants(module.operation, "func.func")
    memory.inline_constants(copy, module.operation)
    for operation in reversed(operations(block := body(function))):
        operation.erase()
    with ir.InsertionPoint(block):
        arguments = dict(zip(body(copy).arguments, block.arguments, strict=True))
        emit.operation("func.return", emit.clone_body(body(copy), arguments))


def _require_only(function: ir.Operation, *also: str) -> None:
    for operation in descendants(function):
        if not operation.name.startswith((*_KEPT, *_ALSO_KEPT, *also)):
            refuse(operation)


def _erase_unread_globals(module: ir.Operation) -> None:
    read = {each.attributes["name"].value for each in descendants(module, "memref.get_global")}
    for each in descendants(module, "memref.global"):
        if "constant" in each.attributes and each.attributes["sym_name"].value not in read:
            each.erase()


_RULES = (
    memory.copy_to_loops,
    loops.parallel_to_loops,
    loops.count_from_zero,
    memory.allocation_to_temp,
    memory.assertion_to_failure,
    powers.power_of_float,
    powers.power_of_integer,
)
Pass("upstream-to-loops", "Bring each function on buffers to plain loops.", _to_loops, True, _RULES)
