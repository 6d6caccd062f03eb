"""One call of an ATen operator as its converter sees it, and the table of converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch

from milliner.dialects.es.shapes import Shape
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Size
from milliner.es import GraphBuilder, Tensor
from milliner.pytorch.formulas import Truth
from milliner.pytorch.sizes import Sizes
from milliner.pytorch.tensors import element_type

Operand: TypeAlias = Tensor | Size | Truth | float
Converter: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Converter)

CONVERTERS: dict[str, Converter] = {}

# These overloads differ only in whether an operand is a tensor or a number.
_PLAIN = "default", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor"


@dataclass
class Call:
    """PyTorch has traced it, so the types and shapes of its results are known in advance."""

    node: torch.fx.Node
    builder: GraphBuilder
    sizes: Sizes

    @property
    def name(self) -> str:
        """The operator's, without its overload."""
        return str(self.node.target.__name__).partition(".")[0]

    @property
    def _result(self) -> torch.Tensor:
        traced = self.node.meta["val"]
        return traced[0] if isinstance(traced, list | tuple) else traced

    @property
    def shape(self) -> Shape:
        """That of its first result."""
        return tuple(map(self.sizes.size, self._result.shape))

    @property
    def dtype(self) -> ScalarType:
        return element_type(self._result)

    def traced(self, position: int) -> Any:
        """An argument as PyTorch saw it: a number, or a tensor with no elements."""
        given = self.node.args[position]
        return given.meta["val"] if isinstance(given, torch.fx.Node) else given

    def wants(self, result: int) -> bool:
        return any(user.args[1] == result and user.users for user in self.node.users)

    def tensor(self, x: Operand, dtype: ScalarType | None = None) -> Tensor:
        """`x` in `dtype`, by default that of the result. Integers wrap."""
        dtype = dtype or self.dtype
        if isinstance(x, Truth):
            x = self.builder.constant(x.margin) >= 0
        if isinstance(x, Tensor | Size):
            return (x if isinstance(x, Tensor) else self.builder.constant(x)).astype(dtype)
        with np.errstate(all="ignore"):
            return self.builder.constant(np.array(x).astype(dtype.numpy))

    def promoted(self, *operands: Operand) -> Sequence[Tensor]:
        """In the type in which the result is computed, which is at least float32 for floats."""
        dtype = self.dtype
        if dtype.is_float and dtype.bytes < 4:
            dtype = ScalarType.float32
        return [self.tensor(x, dtype) for x in operands]


def converts(*names: str) -> Callable[[_Function], _Function]:
    """Declare how operators are built from `es`. A name is `add`, `max.dim` or a whole one.

    A converter takes the `Call`, and then the arguments of the operator's schema, in order. Its
    results are cast to the types that PyTorch gives them. It may leave out the last ones.
    """

    def declare(converter: _Function) -> _Function:
        for name in names:
            overloads = [name] if "." in name else [f"{name}.{each}" for each in _PLAIN]
            prefix = "" if name.count(".") == 2 else "aten."
            CONVERTERS.update({prefix + each: converter for each in overloads})
        return converter

    return declare
