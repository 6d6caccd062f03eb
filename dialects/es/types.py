"""The types of `es` values: tensors, whose shape may be open or yet to be inferred."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from mlir import ir
from numpy.typing import NDArray

from milliner.dialects.attributes import decode, encode
from milliner.dialects.errors import InputError
from milliner.dialects.es import shapes
from milliner.dialects.es.conditions import collecting, may_equal
from milliner.dialects.kit import Constraint
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, Size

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


def tensor_type(shape: Sequence[Dim], dtype: ScalarType) -> ir.Type:
    if dtype not in ANY.members:
        raise InputError(f"a tensor holds {ANY.description}, not {dtype.name}")
    return _tensor_type(tuple(shape), dtype)


def unshaped_type(dtype: ScalarType | None = None) -> ir.Type:
    return ir.UnrankedTensorType.get(dtype.in_tensor if dtype else _own_type("unknown"))


def subgraph_type() -> ir.Type:
    return _own_type("function")


def is_unshaped(found: ir.Type) -> bool:
    """Whether this is a tensor of unknown shape, or a tuple with one."""
    if isinstance(found, ir.TupleType):
        return any(map(is_unshaped, types_in(found)))
    return isinstance(found, ir.UnrankedTensorType)


def types_in(found: ir.Type) -> list[ir.Type]:
    """The parts of a tuple, or else the type alone."""
    if isinstance(found, ir.TupleType):
        return [found.get_type(n) for n in range(found.num_types)]
    return [found]


def known_dtype(value: ir.Value) -> ScalarType | None:
    is_unknown = value.type.element_type == _own_type("unknown")
    return None if is_unknown else dtype_of(value)


def shape_of(value: ir.Value) -> shapes.Shape:
    return shape_in(value.type)


@cache
def shape_in(tensor: ir.Type) -> shapes.Shape:
    """MLIR's `?` does not say which sizes are equal, so the encoding has a formula for each."""
    opened = iter(decode(tensor.encoding, Sequence[Size]) if tensor.encoding else ())
    return tuple(size if size >= 0 else next(opened) for size in tensor.shape)


def may_be_alike(a: ir.Type, b: ir.Type) -> bool:
    """Whether two types of tensors with shapes are the same at some sizes."""
    if a.element_type != b.element_type or a.rank != b.rank:
        return False
    return all(map(may_equal, shape_in(a), shape_in(b)))


def dtype_of(value: ir.Value) -> ScalarType:
    return _scalar_type(value.type.element_type)


def rank_of(value: ir.Value) -> int:
    return int(value.type.rank)


def tensor_of(description: str, members: frozenset[ScalarType]) -> Constraint:
    def accepts(found: ir.Type) -> bool:
        return (
            isinstance(found, ir.RankedTensorType)
            and _has_formulas(found)
            and _scalar_type(found.element_type) in members
        )

    return Constraint(description, accepts)


@cache
def _has_formulas(tensor: ir.Type) -> bool:
    opened = decode(tensor.encoding, Sequence[Size]) if tensor.encoding else ()
    return len(opened) == sum(size < 0 for size in tensor.shape)


# All the `TENSOR` operands of an op share one element type.
TENSOR = tensor_of("a tensor of fixed shape, or with a formula for each open size", ANY.members)
CONDITION = tensor_of("a tensor of bools", _starting("bool"))
INDICES = tensor_of("a tensor of int32 or int64", _starting("int32", "int64"))
ANY_TENSOR = Constraint(
    "a tensor", lambda found: isinstance(found, ir.UnrankedTensorType) or TENSOR.accepts(found)
)

# Types live as long as the one context, so they can be remembered.
_scalar_type = cache(ScalarType.from_mlir)


@cache
def _own_type(name: str) -> ir.Type:
    return ir.Type.parse(f"!es.{name}")


@cache
def _tensor_type(shape: shapes.Shape, dtype: ScalarType) -> ir.Type:
    with collecting():  # What is remembered must not report: shape rules do that.
        opened = [size for size in shapes.checked(shape) if isinstance(size, Size)]
    sizes = [ir.ShapedType.get_dynamic_size() if size in opened else size for size in shape]
    return ir.RankedTensorType.get(sizes, dtype.in_tensor, encode(opened) if opened else None)
