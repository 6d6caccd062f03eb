"""Fixing the `?` of a function's inputs before it is taken, since more ops lower at fixed sizes."""

from collections.abc import Mapping, Sequence

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.navigate import body
from milliner.lowering.upstream.functions import foreign_functions, is_tensor, names_of


def fix_shapes(module: ir.Operation, shapes: Mapping[str, Sequence[int | str]]) -> None:
    """Take the numbers in `shapes`, by input, where they fit. TOSA then infers the others."""
    for function in foreign_functions(module):
        if "sym_visibility" in function.attributes:
            continue
        block, results = body(function), function.attributes["function_type"].value.results
        for argument, name in zip(block.arguments, names_of(function)[0], strict=True):
            if name in shapes and is_tensor(argument.type):
                with ir.InsertionPoint.at_block_begin(block), function.location:
                    _fix(argument, shapes[name])
        signature = ir.FunctionType.get(list(block.arguments.types), results)
        function.attributes["function_type"] = encode(signature)


def _fix(argument: ir.Value, given: Sequence[int | str]) -> None:
    old, dynamic = argument.type, ir.ShapedType.get_dynamic_size()
    own = old.shape if old.has_rank else [dynamic] * len(given)
    if len(own) != len(given) or getattr(old, "encoding", None):
        return
    shape = [
        n if size == dynamic and isinstance(n, int) else size
        for size, n in zip(own, given, strict=True)
    ]
    uses = [(use.owner.operation, use.operand_number) for use in argument.uses]
    argument.set_type(ir.RankedTensorType.get(shape, old.element_type))
    cast = emit.value("tensor.cast", old, argument)
    for user, number in uses:
        if not user.name.startswith("tosa.") or len(user.regions):
            user.operands[number] = cast
