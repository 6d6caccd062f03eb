"""The functions that this stage has taken, and MLIR's own passes on them."""

from typing import NoReturn

from mlir import ir
from mlir.passmanager import PassManager

from milliner.dialects.attributes import encode, lookup
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.kit import OPS
from milliner.dialects.locations import describe
from milliner.dialects.naming import unused_name
from milliner.dialects.navigate import body, callee_name, descendants, functions_in
from milliner.dialects.program import blaming, reported, version_of

# On a function, from the stage's first pass to its last.
LEVEL = "milliner.upstream"
TENSORS, BUFFERS = "tensors", "buffers"
IN_GRAPH = "milliner.in_graph"  # On a function on buffers: a graph calls it.

_OWN = "es.", "nest."
# Milliner writes these too, so in a file that it has written they are a later stage.
_SHARED = (
    *("arith.", "math.", "scf.", "memref.", "vector.", "cf.", "ub.", "func.", "builtin.", "llvm."),
    *("index.", "affine.apply", "affine.min", "affine.max", "transform.yield", "gpu.yield"),
)
_ADDED = "builtin.", "func.", "bufferization.", "arith.constant"  # At the location of another op.
_TENSORFLOW_NAME = "tf_saved_model.index_path"


def is_foreign(name: str) -> bool:
    """Whether no later stage knows the op of this name."""
    return not name.startswith((*_OWN, *_SHARED))


def foreign_functions(module: ir.Operation) -> list[ir.Operation]:
    """Those that are neither `es` nor `nest`, nor a later stage of either."""

    def needs_taking(function: ir.Operation) -> bool:
        inner = descendants(function)[1:]
        names = {each.name for each in inner}
        arithmetic = (each for each in inner if each.name.startswith(("arith.", "math.")))
        if any(map(is_foreign, names)) or any(
            is_tensor(x) for y in arithmetic for x in y.results.types
        ):
            return True
        if version_of(module) or not names or any(x.startswith((*_OWN, "llvm.")) for x in names):
            return False
        return not any(name.startswith(_OWN) for each in inner for name in each.attributes)

    return [*filter(needs_taking, functions_in(module))]


def has_work(module: ir.Operation, *, is_first_pass: bool) -> bool:
    """If not, the pipeline does not so much as import the pass."""
    if is_first_pass:
        return bool(foreign_functions(module))
    return any(LEVEL in each.attributes for each in functions_in(module))


def taken(module: ir.Operation, level: str) -> list[ir.Operation]:
    return [each for each in functions_in(module) if lookup(each, LEVEL, str) == level]


def is_at_top(operation: ir.Operation) -> bool:
    """Whether it is in no loop, branch or body."""
    return bool(operation.parent.name == "func.func")


def is_tensor(found: ir.Type) -> bool:
    return isinstance(found, ir.RankedTensorType | ir.UnrankedTensorType)


def is_buffer(found: ir.Type) -> bool:
    return isinstance(found, ir.MemRefType | ir.UnrankedMemRefType)


def run_passes(root: ir.Operation, *passes: str, verify: bool = True) -> None:
    manager = PassManager.parse(f"{root.name}({','.join(passes)})")
    manager.enable_verifier(verify)
    try:
        with reported():
            manager.run(root)
    except InputError as error:  # It was valid when it was read.
        found = (x.name for x in descendants(root) if describe(x.location) == error.where)
        name = (
            "" if "'" in error.message else next((x for x in found if not x.startswith(_ADDED)), "")
        )
        hint = "; MLIR's own passes lack it, at least for these types" * (
            "legalize" in error.message
        )
        raise UnsupportedError(
            f"'{name}': " * bool(name) + error.message + hint, error.where
        ) from None


def update_type(function: ir.Operation) -> None:
    """Make a function's type that of its body."""
    block = body(function)
    results = [each.type for each in block.operations[-1].operands]
    signature = ir.FunctionType.get(list(block.arguments.types), results)
    function.attributes["function_type"] = encode(signature)
    for name in "arg_attrs", "res_attrs":
        if name in function.attributes:
            del function.attributes[name]


def names_of(function: ir.Operation) -> tuple[list[str], list[str]]:
    """Those of its arguments and results: TensorFlow's, where a converter has kept them."""
    signature, taken = function.attributes["function_type"].value, list[str]()
    ends = ("arg", "arg_attrs", signature.inputs), ("result", "res_attrs", signature.results)
    for stem, key, types in ends:
        for number in range(len(types)):
            given = _tensorflow_name(function, key, number) or f"{stem}{number}"
            taken.append(unused_name(given, taken, "_", 1))
    return taken[: len(signature.inputs)], taken[len(signature.inputs) :]


def _tensorflow_name(function: ir.Operation, key: str, number: int) -> str:
    try:
        first = function.attributes[key][number][_TENSORFLOW_NAME][0]
    except (LookupError, TypeError):
        return ""
    return first.value if isinstance(first, ir.StringAttr) else ""


def refuse(operation: ir.Operation) -> NoReturn:
    """For an op that no rule has taken."""
    types = [x.type for x in (*operation.operands, *operation.results)]
    with blaming(operation):
        if operation.name in OPS or not ir.Context.current.is_registered_operation(operation.name):
            raise UnsupportedError("no rule lowers it: load a plugin that has one")
        if operation.name == "func.call":
            raise UnsupportedError(f"'{callee_name(operation)}' has no body to compile")
        listed = " and ".join(dict.fromkeys(map(str, types)))
        raise UnsupportedError("this op is not supported" + f", on {listed}" * bool(types))
