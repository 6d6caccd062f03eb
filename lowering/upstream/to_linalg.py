"""Finds the functions that are in upstream's dialects, and brings them to `linalg.generic`."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es.ops import Custom
from milliner.dialects.navigate import (
    body,
    callee_name,
    descendants,
    find_all,
    functions_in,
    symbol_name,
)
from milliner.dialects.program import blaming, require_version
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.upstream.decompose import decompose
from milliner.lowering.upstream.functions import (
    BUFFERS,
    LEVEL,
    TENSORS,
    foreign_functions,
    is_buffer,
    is_tensor,
    run_passes,
)

_TOSA = (
    "tosa-infer-shapes",
    "tosa-optional-decompositions",
    "canonicalize",
    "tosa-make-broadcastable",
    "tosa-to-scf",
    "tosa-to-linalg-named",
    "tosa-to-linalg",
    "tosa-to-arith{include-apply-rescale=1}",
    "tosa-to-tensor",
)


@module_pass("upstream-to-linalg")
def to_linalg(module: ir.Operation) -> None:
    """Take each function in upstream's dialects: inline its calls, and generalise its ops."""
    functions = {symbol_name(each): each for each in functions_in(module)}
    foreign = [*map(symbol_name, foreign_functions(module))]
    if not foreign:
        return
    require_version(module, 1)
    for name in _callees_first(functions):
        if _inline_calls(functions[name], functions, foreign) and name not in foreign:
            foreign.append(name)
    for name in foreign:
        function = functions[name]
        if "sym_visibility" in function.attributes and not _is_called(name, module):
            function.erase()
        else:
            _generalise(function)


def _callees_first(functions: dict[str, ir.Operation]) -> list[str]:
    calls = {
        name: [*map(callee_name, descendants(x, "func.call"))] for name, x in functions.items()
    }
    try:
        return [name for name in TopologicalSorter(calls).static_order() if name in functions]
    except CycleError as cycle:
        with blaming(functions[name := cycle.args[1][0]]):
            raise UnsupportedError(f"'{name}' calls itself") from None


def _inline_calls(
    caller: ir.Operation, functions: dict[str, ir.Operation], foreign: list[str]
) -> bool:
    """Upstream's inliner would refuse the ops of `es` and of plugins."""
    inlined = False
    for call in descendants(caller, "func.call"):
        callee = functions.get(name := callee_name(call))
        if callee is None or not len(callee.regions[0].blocks):
            continue
        if name in foreign or any(map(is_tensor, call.results.types)):
            _require_one_block(callee)
            arguments = dict(zip(body(callee).arguments, call.operands, strict=True))
            with ir.InsertionPoint(call):
                values = emit.clone_body(body(callee), arguments)
            for result, value in zip(call.results, values, strict=True):
                result.replace_all_uses_with(value)
            call.erase()
            inlined = True
    return inlined


def _require_one_block(function: ir.Operation) -> None:
    if len(function.regions[0].blocks) > 1:
        run_passes(function, "lift-cf-to-scf")
    if len(function.regions[0].blocks) > 1:
        with blaming(function):
            raise UnsupportedError("its branches cannot be written as scf's loops and ifs")


def _is_called(name: str, module: ir.Operation) -> bool:
    kernels = (each.kernel for each in find_all(module, Custom))
    return name in (*kernels, *map(callee_name, descendants(module, "func.call")))


def _generalise(function: ir.Operation) -> None:
    _require_one_block(function)
    if any(each.name.startswith("tosa.") for each in descendants(function)):
        run_passes(function, "tosa-infer-shapes")
        _require_ranks(function)
        for clamp in descendants(function, "tosa.clamp"):
            _clamp_by_comparing(clamp)
        run_passes(function, *_TOSA)
    decompose(function, "linalg.pack", "linalg.unpack")
    run_passes(function, "linalg-generalize-named-ops", "canonicalize", "cse")
    signature = function.attributes["function_type"].value
    types = [*signature.inputs, *signature.results]
    is_graph = signature.results and any(map(is_tensor, types)) and not any(map(is_buffer, types))
    function.attributes[LEVEL] = encode(TENSORS if is_graph else BUFFERS)


def _clamp_by_comparing(clamp: ir.Operation) -> None:
    """As TOSA defines it. Upstream's `arith.maximumf` also orders the zeros, which takes longer."""
    x, attributes = clamp.operands[0], clamp.attributes
    low, high = attributes["min_val"], attributes["max_val"]
    is_plain = "PROPAGATE" in str(attributes["nan_mode"]) and x.type == clamp.result.type
    if not isinstance(low, ir.FloatAttr) or not is_plain:
        return
    one = ir.RankedTensorType.get([1] * x.type.rank, low.type)
    flags = ir.RankedTensorType.get(x.type.shape, ir.IntegerType.get_signless(1))
    with ir.InsertionPoint(clamp), clamp.location:
        for limit, step in (low, -1), (high, 1):
            bound = emit.value("tosa.const", one, values=ir.DenseElementsAttr.get_splat(one, limit))
            is_past = emit.value("tosa.greater", flags, *[x, bound][::step])
            x = emit.value("tosa.select", x.type, is_past, bound, x)
    clamp.result.replace_all_uses_with(x)
    clamp.erase()


def _require_ranks(function: ir.Operation) -> None:
    """Upstream's conversions assume them."""
    for operation in descendants(function):
        if operation.name.startswith("tosa."):
            for each in _types_of(operation):
                if isinstance(each, ir.UnrankedTensorType):
                    with blaming(operation):
                        raise UnsupportedError(f"the rank of a {each} is not known: give it one")


def _types_of(operation: ir.Operation) -> Iterator[ir.Type]:
    yield from (each.type for each in operation.operands)
    yield from operation.results.types
