"""`es.If` and `es.While`, which become `scf.if` and `scf.while` on tensors."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.builder import GraphBuilder
from milliner.dialects.es.tensor import Tensor, TensorLike
from milliner.dialects.es.types import dtype_of, shape_of
from milliner.dialects.locations import user_line
from milliner.dialects.navigate import body

Results: TypeAlias = Tensor | Sequence[Tensor]


class ShapeChangeError(InputError):
    """A shape would depend on which way a condition goes."""


def If(
    condition: Tensor, then: Callable[[], Results], otherwise: Callable[[], Results]
) -> list[Tensor]:
    """The tensors that `then` builds if `condition` holds, and else those of `otherwise`.

    Only the chosen branch runs. Both must give the same shapes and element types.
    """
    builder = _builder_of("If", [condition], then, otherwise)
    with builder._building("If"):
        holds = _truth(builder, condition)
        # The branches decide the types of the op, so they are traced in a stand-in.
        draft, branches = emit.operation("scf.if", [holds], regions=2), []
        for region, branch in zip(draft.regions, (then, otherwise), strict=True):
            with builder._inside(region.blocks.append()):
                branches.append(_values(builder, branch()))
                emit.operation("scf.yield", branches[-1])
        _require_alike(branches[0], branches[1], "one branch gives {}, and the other {}")
        made = emit.operation("scf.if", [holds], [each.type for each in branches[0]], 2)
        for number, region in enumerate(made.regions):
            body(draft, number).append_to(region)
        return [builder._tensor(each) for each in made.results]


def While(
    condition: Callable[..., Tensor], step: Callable[..., Results], state: Sequence[TensorLike]
) -> list[Tensor]:
    """Replace `state` with `step(*state)` for as long as `condition(*state)` holds, and return it.

    The state keeps its shapes and element types.
    """
    builder = _builder_of("While", state, condition, step)
    with builder._building("While"):
        first = _values(builder, state)
        types = [each.type for each in first]
        made = emit.operation("scf.while", first, types, 2)
        before, after = (region.blocks.append(*types) for region in made.regions)
        with builder._inside(before):
            holds = _truth(builder, condition(*map(builder._tensor, before.arguments)))
            emit.operation("scf.condition", [holds, *before.arguments])
        with builder._inside(after):
            following = _values(builder, step(*map(builder._tensor, after.arguments)))
            _require_alike(first, following, "the state is {} before a step, and {} after it")
            emit.operation("scf.yield", following)
        return [builder._tensor(each) for each in made.results]


def _builder_of(name: str, operands: object, *functions: object) -> GraphBuilder:
    where = "{}:{}".format(*user_line())
    if not all(map(callable, functions)):
        raise InputError(f"{name}: each part must be a function that builds tensors", where)
    for each in operands if isinstance(operands, Sequence) else ():
        if isinstance(each, Tensor):
            return each.builder
    needed = "the condition must be" if name == "If" else "the state must be a list that holds"
    raise InputError(f"{name}: {needed} a tensor; GraphBuilder.constant makes one", where)


def _truth(builder: GraphBuilder, condition: Tensor) -> ir.Value:
    return ops.Truth(builder._operand(condition, None)).holds


def _values(builder: GraphBuilder, given: Tensor | Sequence[TensorLike]) -> list[ir.Value]:
    several = given if isinstance(given, list | tuple) else [given]
    if not several:
        raise InputError("expected at least one tensor")
    return [builder._operand(each, None) for each in several]


def _require_alike(first: Sequence[ir.Value], second: Sequence[ir.Value], message: str) -> None:
    if [each.type for each in first] != [each.type for each in second]:
        only_shapes = list(map(dtype_of, first)) == list(map(dtype_of, second))
        error = ShapeChangeError if only_shapes else InputError
        raise error(message.format(_listed(first), _listed(second)))


def _listed(values: Sequence[ir.Value]) -> str:
    return ", ".join(f"{dtype_of(each).name}{list(shape_of(each))}" for each in values)
