"""The value of a graph under construction, with NumPy's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops, shapes
from milliner.dialects.es.coercion import DType, as_dtype, as_list, as_sizes
from milliner.dialects.es.slicing import Span, picked, sliced, window_of
from milliner.dialects.es.types import Array, is_unshaped, known_dtype, shape_of
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import TYPICAL, Dim, Size

Constant: TypeAlias = ArrayLike | Size | Sequence[Dim]
_Operator: TypeAlias = Callable[["Tensor", "TensorLike"], "Tensor"]
_UNKNOWN = "this tensor's {} is not known: load the plugin that gives each operator its meaning"


class UnknownShapeError(InputError):
    """A tensor was asked for what no shape rule has given it."""


class Emits(Protocol):
    """What a tensor's operators need of an `Emitter`."""

    def apply(self, cls: type[ops.TensorOp], **arguments: Any) -> Tensor: ...
    def building(self) -> AbstractContextManager[None]: ...
    def checking(self) -> AbstractContextManager[None]: ...
    def known_value(self, value: ir.Value) -> Array | None: ...


class Builder(Protocol):
    """A `GraphBuilder`, or what stands in for one in an expansion or a rule."""

    name: str

    @property
    def emitter(self) -> Emits: ...
    def constant(self, value: Constant, dtype: DType | None = None) -> Tensor: ...
    def arange(self, size: Dim) -> Tensor: ...
    def measure(
        self,
        x: Tensor,
        name: str = ...,
        low: int = 0,
        high: int | None = None,
        typical: int = TYPICAL,
    ) -> Size: ...


def _operators(cls: type[ops.Binary | ops.MatMul]) -> tuple[_Operator, _Operator]:
    """An operator method, and its reflection."""
    return (
        lambda self, other: self.emitter.apply(cls, a=self, b=other),
        lambda self, other: self.emitter.apply(cls, a=other, b=self),
    )


class Tensor:
    """An input, a constant or an operator's result. It knows its shape and element type."""

    __array_ufunc__ = None  # So that `array @ tensor` comes here.
    _shape: shapes.Shape | None = None
    _dtype: ScalarType | None = None

    def __init__(self, builder: Builder, value: ir.Value) -> None:
        self.builder, self.emitter, self.ir_value = builder, builder.emitter, value
        self._shape = None if is_unshaped(value.type) else shape_of(value)
        self._dtype = known_dtype(value)

    @property
    def shape(self) -> shapes.Shape:
        if self._shape is None:
            self._refuse(_UNKNOWN.format("shape"), UnknownShapeError)
        return self._shape

    @property
    def dtype(self) -> ScalarType:
        if self._dtype is None:
            self._refuse(_UNKNOWN.format("element type"), UnknownShapeError)
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Tensor:
        return self.transpose(range(self.ndim)[::-1])

    def transpose(self, *perm: int | Sequence[int]) -> Tensor:
        return self.emitter.apply(ops.Transpose, x=self, perm=_spread(perm))

    def reshape(self, *shape: Dim | Sequence[Dim]) -> Tensor:
        return self.emitter.apply(ops.Reshape, x=self, shape=_spread(shape))

    def astype(self, dtype: DType) -> Tensor:
        if self._dtype is not None and dtype is self._dtype:
            return self
        return self.emitter.apply(ops.Cast, x=self, to=dtype)

    def known_value(self) -> Array | None:
        """The elements, if they depend on no input."""
        array = self.emitter.known_value(self.ir_value)
        return None if array is None else array.copy()

    __add__, __radd__ = _operators(ops.Add)
    __sub__, __rsub__ = _operators(ops.Sub)
    __mul__, __rmul__ = _operators(ops.Mul)
    __truediv__, __rtruediv__ = _operators(ops.Div)
    __pow__, __rpow__ = _operators(ops.Pow)
    __matmul__, __rmatmul__ = _operators(ops.MatMul)
    __and__, __rand__ = _operators(ops.And)
    __or__, __ror__ = _operators(ops.Or)
    __xor__, __rxor__ = _operators(ops.Xor)
    __lshift__, __rlshift__ = _operators(ops.ShiftLeft)
    __rshift__, __rrshift__ = _operators(ops.ShiftRight)
    __lt__, __gt__ = _operators(ops.Less)
    __le__, __ge__ = _operators(ops.LessOrEqual)

    def __eq__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        return self.emitter.apply(ops.Equal, a=self, b=other)

    def __ne__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        return ~(self == other)

    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return self.emitter.apply(ops.Neg, x=self)

    def __abs__(self) -> Tensor:
        return self.emitter.apply(ops.Abs, x=self)

    def __invert__(self) -> Tensor:
        return self.emitter.apply(ops.Not, x=self)

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's basic indexing: integers, slices, `None` and `...`."""
        with self.emitter.building(), self.emitter.checking():
            spans, shape = _index(self.shape, list(key) if isinstance(key, tuple) else [key])
        x, window = self, window_of(spans)
        if window != window_of([Span(0, size) for size in self.shape]):
            starts, sizes, steps = window
            x = self.emitter.apply(ops.Slice, x=x, starts=starts, sizes=sizes, steps=steps)
        return x if x.shape == shape else x.reshape(shape)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.shape:
            self._refuse("cannot iterate over a tensor of rank 0")
        if isinstance(rows := self.shape[0], Size):
            self._refuse(f"cannot iterate over {rows} rows, an open size: use es.While")
        return (self[row] for row in range(rows))

    def __bool__(self) -> NoReturn:
        self._refuse("a tensor has no truth value while the graph is built: use es.Where")

    def __array__(self, *arguments: Any, **named: Any) -> NoReturn:
        self._refuse("a tensor is not an array: use the es functions on it, not NumPy's")

    def _refuse(self, message: str, error: type[InputError] = InputError) -> NoReturn:
        with self.emitter.building():
            raise error(message)

    def __repr__(self) -> str:
        if self._shape is None:
            return "<Tensor of unknown shape>"
        return f"<Tensor {self.dtype.name}{list(self.shape)}>"


TensorLike: TypeAlias = Tensor | Constant
Subgraph: TypeAlias = Callable[..., Tensor | Sequence[TensorLike]]


def tensors_in(arguments: Iterable[Any]) -> list[Tensor]:
    """The tensors among `arguments`, and in their lists."""
    return [each for given in arguments for each in as_list(given) if isinstance(each, Tensor)]


def any_unshaped(arguments: Iterable[Any]) -> bool:
    return any(each._shape is None for each in tensors_in(arguments))


def has_open_size(given: Any) -> bool:
    """Whether it is an open size, or a list with one."""
    if isinstance(given, list | tuple):
        return any(map(has_open_size, given))
    return isinstance(given, Size)


def is_array(given: Any) -> bool:
    return isinstance(given, np.ndarray) and given.ndim > 0


def shared_dtype(operands: Sequence[Any]) -> ScalarType | None:
    """The element type that the numbers among `operands` should take."""
    flat = [x for given in operands for x in as_list(given)]
    for given in flat:
        if isinstance(given, Tensor):
            return given._dtype
        if is_array(given):
            return as_dtype(given.dtype)
    return ScalarType.float32 if any(isinstance(given, float) for given in flat) else None


def _spread(arguments: tuple[Any, ...]) -> Any:
    """Read `f(2, 3)` and `f((2, 3))` alike."""
    return arguments[0] if len(arguments) == 1 else arguments


def _index(shape: shapes.Shape, items: list[Any]) -> tuple[list[Span], shapes.Shape]:
    """The positions that an index takes along each axis, and the shape of the result."""
    ellipses = [at for at, item in enumerate(items) if item is ...]
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    if spare < 0 or len(ellipses) > 1:
        raise InputError(f"too many indices for a tensor of shape {list(shape)}")
    at = ellipses[0] if ellipses else len(items)
    spans: list[Span] = []
    sizes: list[Dim] = []
    for item in [*items[:at], *[slice(None)] * spare, *items[at + 1 :]]:
        if item is None:
            sizes.append(1)
            continue
        spans.append(_positions(item, shape[len(spans)]))
        if isinstance(item, slice):
            sizes.append(spans[-1].size)
    return spans, tuple(sizes)


def _positions(item: Any, size: Dim) -> Span:
    if isinstance(item, slice):
        ends = item.start, item.stop
        if not all(x is None or _is_integer(x) for x in (*ends, item.step)):
            raise InputError("slice indices must be integers, sizes or None")
        start, stop = (None if end is None else as_sizes(end)[0] for end in ends)
        return sliced(size, start, stop, 1 if item.step is None else int(item.step))
    if isinstance(item, bool) or not _is_integer(item):
        raise InputError("an index is an integer, a slice, None or '...'; es.Gather takes others")
    return picked(size, *as_sizes(item))


def _is_integer(item: Any) -> bool:
    return hasattr(item, "__index__") and not getattr(item, "ndim", 0)
