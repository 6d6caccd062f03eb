"""Branches, loops, assertions, and numbers that are read from tensors."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from milliner import es
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.scalar_type import ScalarType
from milliner.es import Tensor
from milliner.importing.common import require
from milliner.pytorch.call import Call, Operand, converts
from milliner.pytorch.formulas import Truth

_Body: TypeAlias = Callable[..., list[Tensor]]


@converts("higher_order.cond.default")
def cond(call: Call, test: Operand, then: _Body, other: _Body, given: Sequence[Any]) -> Any:
    chosen = call.tensor(test, ScalarType.bool).reshape(())
    return es.If(chosen, lambda: then(*given), lambda: other(*given))


@converts("higher_order.while_loop.default")
def while_loop(call: Call, test: _Body, step: _Body, state: Any, given: Sequence[Any]) -> Any:
    if not all(isinstance(each, Tensor) for each in state):
        raise UnsupportedError("a loop can carry only tensors")
    return es.While(state, lambda *xs: test(*xs, *given)[0], lambda *xs: step(*xs, *given))


@converts("_local_scalar_dense")
def item(call: Call, x: Tensor) -> Tensor:
    return x.reshape(())


@converts("_assert_scalar", "_assert_async.msg")
def assertion(call: Call, test: Operand, message: str) -> None:
    truth = call.tensor(test, ScalarType.bool)
    if isinstance(test, Truth):
        margin = test.margin
    elif (known := truth.known_value()) is not None:
        margin = int(known.item()) - 1
    else:
        margin = call.sizes.count(truth.astype(ScalarType.int64), 1) - 1
    require(truth, message, margin)


@converts("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size")
def settled(call: Call, *facts: Any) -> None:
    """Types are fixed, and each symbol has its range already."""
