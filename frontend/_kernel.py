"""Giving an operator a scheduled nest. Evaluating one takes the whole compiler, so it is here."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from milliner.dialects.es import ops
from milliner.dialects.es.custom.meanings import UserKernel
from milliner.dialects.es.custom.operators import give_meaning, name_of
from milliner.dialects.es.types import Array, types_in
from milliner.dialects.scalar_type import ScalarType

_F = TypeVar("_F", bound=Callable[..., Any])


def kernel(
    operator: Callable[..., Any] | str,
    *,
    shape: Callable[..., Any] | None = None,
    dtype: Any = None,
) -> Callable[[_F], _F]:
    """Give an operator, or the one of this name, a function that returns a nest, schedule or plan.

    That function takes by name an `Array` for each input and output, and the attributes. Outputs
    start as zeros. `shape` and `dtype` are as for `expansion`.
    """
    name = name_of(operator, "@kernel")

    def declare(function: _F) -> _F:
        give_meaning(name, shape, dtype, kernel=UserKernel(function, _run_unscheduled))
        return function

    return declare


def _run_unscheduled(op: ops.Custom, arrays: Sequence[Array]) -> list[Array]:
    from milliner._jit import jit
    from milliner.lowering.kernels.user_kernels import traced_kernel

    outputs = [
        np.zeros(each.shape, ScalarType.from_mlir(each.element_type).numpy)
        for each in types_in(op.type)
    ]
    jit(traced_kernel(op, plain=True))(*(np.array(x, order="C") for x in arrays), *outputs)
    return outputs
