"""The types of `es` values: tensors of a fixed shape."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from mlir import ir
from numpy.typing import NDArray

from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.kit import Constraint
from milliner.dialects.scalar_type import ScalarType

Array: TypeAlias = NDArray[Any]


class DTypes(NamedTuple):
    """A set of element types, and how a message names it."""

    description: str
    members: frozenset[ScalarType]


def _starting(*prefixes: str) -> frozenset[ScalarType]:
    return frozenset(dtype for dtype in ScalarType if dtype.name.startswith(prefixes))


FLOATS = DTypes("floats", _starting("float", "bfloat"))
INTEGERS = DTypes("integers", _starting("int", "uint"))
NUMBERS = DTypes("floats or integers", FLOATS.members | INTEGERS.members)
BITS = DTypes("bools or integers", INTEGERS.members | {ScalarType.bool})
ANY = DTypes("floats, integers or bools", NUMBERS.members | {ScalarType.bool})


def tensor_type(shape: Sequence[int], dtype: ScalarType) -> ir.Type:
    if dtype not in ANY.members:
        raise InputError(f"a tensor holds {ANY.description}, not {dtype.name}")
    return _tensor_type(tuple(shape), dtype)


def shape_of(value: ir.Value) -> shapes.Shape:
    return tuple(value.type.shape)


def dtype_of(value: ir.Value) -> ScalarType:
    return _scalar_type(value.type.element_type)


def rank_of(value: ir.Value) -> int:
    return int(value.type.rank)


def tensor_of(description: str, members: frozenset[ScalarType]) -> Constraint:
    def accepts(found: ir.Type) -> bool:
        return (
            isinstance(found, ir.RankedTensorType)
            and found.has_static_shape
            and _scalar_type(found.element_type) in members
        )

    return Constraint(description, accepts)


# All the `TENSOR` operands of an op share one element type.
TENSOR = tensor_of("a tensor of fixed shape", ANY.members)
CONDITION = tensor_of("a tensor of bools", _starting("bool"))
INDICES = tensor_of("a tensor of int32 or int64", _starting("int32", "int64"))

# Types live as long as the one context, so they can be remembered.
_scalar_type = cache(ScalarType.from_mlir)


@cache
def _tensor_type(shape: shapes.Shape, dtype: ScalarType) -> ir.Type:
    return ir.RankedTensorType.get(list(shapes.checked(shape)), dtype.in_tensor)
