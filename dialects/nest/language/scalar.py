"""Single values: arguments, variables, constants and whatever logic computes."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from mlir import ir

from milliner.dialects.analysis.index import Index
from milliner.dialects.attributes import encode
from milliner.dialects.errors import InputError
from milliner.dialects.nest import marks, ops
from milliner.dialects.nest.language import arithmetic, conversions, ranges
from milliner.dialects.nest.language.enums import Role
from milliner.dialects.nest.language.parameters import DelayedParameter
from milliner.dialects.nest.language.sites import TraceError, TraceTypeError
from milliner.dialects.nest.language.storage import (
    Computed,
    InMemory,
    Local,
    Storage,
    TypedConstant,
    Untyped,
)
from milliner.dialects.nest.language.trace import active_trace, current_trace, traced
from milliner.dialects.nest.language.view import Subview
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType

_Method = Callable[["Scalar", Any], "Scalar"]


def _operators(
    compute: arithmetic.Binary, rule: ranges.Transfer = ranges.unknown, *, on_bits: bool = False
) -> tuple[_Method, _Method, _Method]:
    """The plain, reflected and compound forms of an operator."""

    def plain(left: Any, right: Any) -> Scalar:
        return combine(compute, left, right, rule=rule, on_bits=on_bits)

    def compound(left: Scalar, right: Any) -> Scalar:
        right = as_scalar(right)
        if not (left.untyped or right.untyped) and conversions.converts(right.type, left.type):
            number = traced(right.implicitly)(left.type)
            right = Scalar.computed(number, right.range_as(left.type))
        result = plain(left, right)
        if not left.storage.is_variable:
            return result
        left.set(result)
        return left

    return plain, lambda right, left: plain(left, right), compound


def _comparison(relation: str) -> Callable[[Scalar, Any], Any]:
    def compare(left: Scalar, other: Any) -> Any:
        if relation in ("==", "!=") and not (left.is_live and _is_operand(other)):
            return (left is other) == (relation == "==")  # Lists of indices are searched.
        return _compare(relation, left, as_scalar(other))

    return compare


class Scalar:
    """`Scalar(type, role)` declares an argument, or with `Role.TEMP` a variable.

    `Scalar(3)` is a constant, and `Scalar(x)` a variable that starts as a copy of `x`.
    """

    __array_ufunc__ = None  # So that a NumPy number on the left defers to the reflected operator.
    _range: ranges.Range | None = None  # Of a computed integer, assuming no overflow.

    def __init__(
        self,
        type: Any = None,
        role: Role = Role.INPUT,
        name: str = "",
        *,
        element_type: Any = None,
        value: Any = None,
    ) -> None:
        if isinstance(type, ScalarType | builtins.type):
            element_type = type
        elif type is not None:
            value = type
        if not isinstance(role, Role):
            raise InputError(f"expected a Role, not {role!r}")
        self.name, self.role = name, role
        self._declared = None if element_type is None else conversions.scalar_type(element_type)
        self._value = value
        self._storage: Storage | None = None
        if active_trace() and (role is Role.TEMP or isinstance(value, Scalar)):
            self._declared, self.role = self.type, Role.TEMP
            self._storage = _new_local(0 if value is None else value, self._declared)

    @staticmethod
    def held_in(storage: Storage, dtype: ScalarType) -> Scalar:
        made = Scalar(dtype)
        made._storage = storage
        return made

    @staticmethod
    def computed(number: Number, possible: ranges.Range | None = None) -> Scalar:
        made = Scalar.held_in(Computed(number), number.dtype)
        made._range = possible
        return made

    @property
    def type(self) -> ScalarType:
        if self._declared is None and self._value is not None:
            return as_scalar(self._value).type
        return self._declared or ScalarType.float32

    @property
    def value(self) -> Any:
        """Its constant value if it is not an argument, or its initial value if it is written."""
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        if active_trace():
            self.set(value)
        else:
            self._value = value

    @traced
    def set(self, value: Any) -> None:
        """Assign to a variable, a written argument or an array element."""
        self.storage.write(stored_as(value, self.type))

    def copy(self) -> Scalar:
        """A new variable that starts with this value."""
        return Scalar(self)

    @property
    def is_live(self) -> bool:
        """Whether operators compute with it here."""
        return active_trace() is not None

    @property
    def is_declared(self) -> bool:
        """Whether it exists apart from any one function, and was not computed in one."""
        return self._storage is None

    @property
    def untyped(self) -> Untyped | None:
        if self._storage is None and (self._declared or self.role is not Role.INPUT):
            return None
        return self.storage if isinstance(self.storage, Untyped) else None

    @property
    def storage(self) -> Storage:
        if self._storage is not None:
            return self._storage
        trace = current_trace()
        if self in trace.bindings:
            bound: Storage = trace.bindings[self]
            return bound
        if self.role is Role.TEMP:
            trace.bindings[self] = self._allocate()
            return self.storage
        # A typed scalar with a value may yet be listed in args, and be given another.
        may_be_given = self._value is None or (self._declared and self.role is not Role.CONST)
        if trace.adopt and may_be_given and (adopted := trace.adopt(self)):
            trace.bindings[self] = adopted
            return self.storage
        if self._value is None or self.role not in (Role.INPUT, Role.CONST):
            raise InputError(self._why_unbound(trace.name_of(self)))
        constant = as_scalar(self._value)
        return (cast(constant, self._declared) if self._declared else constant).storage

    def read(self, dtype: ScalarType | None = None) -> Number:
        """Its value at this point of the function, converted to `dtype`."""
        storage, dtype = self.storage, dtype or self.type
        return storage.make(dtype) if isinstance(storage, Untyped) else storage.read().cast(dtype)

    def implicitly(self, dtype: ScalarType, *, on_bits: bool = False) -> Number:
        """Like `read`, for a conversion that no `cast` asks for: it warns of what is lost."""
        literal = self.untyped.literal if self.untyped else None
        if literal is not None and not (on_bits and conversions.is_bit_pattern(literal, dtype)):
            _warn_of_literal(literal, dtype)
        elif self._range and ranges.wraps_before(self._range, self.type, dtype):
            current_trace().warn(
                f"this is computed in {self.type.name}, where it can wrap, and only then becomes "
                f"{dtype.name}; write cast(operand, ScalarType.{dtype.name}) on its operands, or "
                f"cast(result, ScalarType.{self.type.name}) if it is meant to wrap"
            )
        return self.read(dtype)

    def range_as(self, dtype: ScalarType) -> ranges.Range | None:
        """Its range once it is converted to `dtype`, unless one of the types is a float's."""
        if dtype.is_float:
            return None
        if self.untyped and (literal := self.untyped.literal) is not None:
            loss = conversions.literal_loss(literal, dtype)
            return (int(literal if loss is None else loss),) * 2
        if self.type.is_float:
            return None
        if self._range and (dtype.bytes == self.type.bytes or ranges.fits(self._range, self.type)):
            return self._range
        return conversions.limits(self.type)

    def _allocate(self) -> Storage:
        trace = current_trace()
        with ir.InsertionPoint.at_block_begin(trace.entry):
            temp = ops.Temp(ir.MemRefType.get([], self.type.in_memory), zeroed=True)
        temp.operation.attributes[marks.NAME] = encode(trace.name_of(self))
        storage = InMemory(Subview.of(temp.buffer, self.type))
        if self._value is not None:
            with ir.InsertionPoint.after(temp.operation):
                storage.write(stored_as(self._value, self.type))
        return storage

    def _why_unbound(self, name: str) -> str:
        kind = builtins.type(self).__name__
        return f"the {kind} {name or 'used here'} must be listed in args, or have the role TEMP"

    __add__, __radd__, __iadd__ = _operators(arithmetic.add, ranges.add)
    __sub__, __rsub__, __isub__ = _operators(arithmetic.subtract, ranges.subtract)
    __mul__, __rmul__, __imul__ = _operators(arithmetic.multiply, ranges.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(arithmetic.divide, ranges.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(arithmetic.floor_divide, ranges.divide)
    __mod__, __rmod__, __imod__ = _operators(arithmetic.remainder, ranges.remainder)
    __pow__, __rpow__, __ipow__ = _operators(arithmetic.power, ranges.power)
    __and__, __rand__, __iand__ = _operators(arithmetic.bitwise("and"), ranges.mask, on_bits=True)
    __or__, __ror__, __ior__ = _operators(arithmetic.bitwise("or"), on_bits=True)
    __xor__, __rxor__, __ixor__ = _operators(arithmetic.bitwise("xor"), on_bits=True)
    __lshift__, __rlshift__, __ilshift__ = _operators(arithmetic.bitwise("shl"), ranges.shift_left)
    __rshift__, __rrshift__, __irshift__ = _operators(arithmetic.bitwise("shr"), ranges.shift_right)
    __eq__: Any = _comparison("==")
    __ne__: Any = _comparison("!=")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __hash__ = object.__hash__

    def __neg__(self) -> Scalar:
        return combine(Number.__neg__, self, rule=ranges.negate)

    def __pos__(self) -> Scalar:
        return combine(lambda number: number, self)

    def __abs__(self) -> Scalar:
        return combine(Number.__abs__, self)

    def __invert__(self) -> Scalar:
        return combine(arithmetic.invert, self)

    def __bool__(self) -> bool:
        if self.is_live:
            raise TraceTypeError(
                "Python's if, and, or, not, min and max need a value that is not known until the "
                "function runs; use If, where, logical_and, logical_or, logical_not, or "
                "milliner's min and max"
            )
        return True

    def __index__(self) -> NoReturn:
        raise TraceTypeError(
            "Python needs a number that is not known until the function runs; loop with ForRange, "
            "look up in a CONST Array, convert with cast, and use milliner's math functions"
        )

    def __repr__(self) -> str:
        return self.name or f"{builtins.type(self).__name__}({self.type.name})"


def _warn_of_literal(literal: float, dtype: ScalarType) -> None:
    if (held := conversions.literal_loss(literal, dtype)) is None:
        return
    wider = ScalarType.float32 if isinstance(literal, float) or dtype.is_float else ScalarType.int32
    if conversions.literal_loss(literal, wider) is not None:
        wider = ScalarType.float64 if wider.is_float else ScalarType.int64
    current_trace().warn(
        f"{literal!r} takes the type {dtype.name} here, and becomes {held!r}; write "
        f"cast(value, ScalarType.{wider.name}) on the value that it meets, or "
        f"cast({literal!r}, ScalarType.{dtype.name}) if that is meant"
    )


def as_scalar(value: Any) -> Scalar:
    match value:
        case Scalar():
            return value
        case DelayedParameter():
            return as_scalar(value.get_value())
        case [Scalar() as only]:  # What get_indices() gives for one loop.
            return only
        case np.generic() | np.ndarray(ndim=0):
            return as_scalar(value.item())
        case int() | float():
            alone = conversions.literal_type(value)
            return Scalar.held_in(
                Untyped(alone, lambda t: conversions.literal(value, t), value), alone
            )
    raise TraceTypeError(f"expected a number or a traced scalar, not {value!r}")


def _is_operand(value: Any) -> bool:
    return isinstance(value, Scalar | DelayedParameter | int | float | np.generic)


def cast(value: Any, type: Any) -> Scalar:
    """Convert as C does. A float that an integer type cannot hold saturates, and NaN gives 0."""
    source, dtype = as_scalar(value), conversions.scalar_type(type)
    if source.untyped:
        made = Scalar.held_in(TypedConstant(lambda: source.read(dtype)), dtype)
    else:
        made = Scalar.computed(traced(source.read)(dtype))
    if (possible := source.range_as(dtype)) and ranges.fits(possible, dtype):
        made._range = possible
    return made


def as_index(value: Any) -> Scalar:
    """A number as a value of type `index`."""
    return cast(value, ScalarType.index)


def common_type(*operands: Scalar) -> ScalarType:
    """The type in which operands meet. Python numbers count only if all are such."""
    typed = [each.type for each in operands if not each.untyped]
    dtype, *others = typed or [each.type for each in operands]
    for other in others:
        dtype = conversions.joined(dtype, other)
    for each in operands:
        if (untyped := each.untyped) and not _adopts(untyped, dtype):
            dtype = conversions.joined(dtype, untyped.alone)
    return dtype


def _adopts(untyped: Untyped, dtype: ScalarType) -> bool:
    if dtype is ScalarType.bool:  # `(x > 0) * 2.5` is meant as a number.
        return untyped.literal in (0, 1) and not untyped.alone.is_float
    return untyped.literal is not None or dtype.is_float or not untyped.alone.is_float


def combine(
    compute: Callable[..., Number],
    *values: Any,
    rule: ranges.Transfer = ranges.unknown,
    on_bits: bool = False,
) -> Scalar:
    """Apply `compute` to operands in their common type, which is also that of its result."""
    operands = [as_scalar(value) for value in values]
    dtype = common_type(*operands)

    def at(working: ScalarType) -> Number:
        return compute(*(each.read(working) for each in operands))

    if dtype is not ScalarType.bool and all(each.untyped for each in operands):
        return Scalar.held_in(Untyped(dtype, lambda t: at(_widest(dtype, t)).cast(t)), dtype)
    result = traced(lambda: compute(*(x.implicitly(dtype, on_bits=on_bits) for x in operands)))()
    return Scalar.computed(result, range_of(rule, dtype, operands))


def range_of(
    rule: ranges.Transfer, dtype: ScalarType, operands: list[Scalar]
) -> ranges.Range | None:
    """The range of a result. Nothing is wider than 64 bits, so those are not followed."""
    if dtype.is_float or dtype is ScalarType.bool or dtype.bytes == 8:
        return None
    return rule(dtype, *(each.range_as(dtype) or conversions.limits(dtype) for each in operands))


def _widest(dtype: ScalarType, wanted: ScalarType) -> ScalarType:
    """The type in which Python numbers of `dtype` lose nothing on their way to `wanted`."""
    if dtype.is_float:
        return ScalarType.float64
    return wanted if wanted is ScalarType.index else ScalarType.int64


@traced
def _compare(relation: str, *operands: Scalar) -> Scalar:
    dtype = common_type(*operands)
    literals = [each.untyped.literal for each in operands if each.untyped]
    overflows = (isinstance(n, int) and not conversions.literal_fits(n, dtype) for n in literals)
    if len(literals) == 2 or (dtype.bytes < 8 and any(overflows)):
        dtype = _widest(dtype, dtype)
    left, right = (each.implicitly(dtype) for each in operands)
    return Scalar.computed(left.compare(relation, right))


def stored_as(value: Any, dtype: ScalarType) -> Number:
    """What a store of `value` puts in a place of type `dtype`, if that needs no cast."""
    source = as_scalar(value)
    allowed, what = conversions.converts(source.type, dtype), f"a {source.type.name} value"
    if untyped := source.untyped:
        allowed = allowed or dtype.is_float
        if untyped.literal is not None:
            allowed, what = allowed or conversions.literal_fits(untyped.literal, dtype), repr(value)
    if not allowed:
        raise TraceError(
            f"{what} cannot be stored as {dtype.name} without cast(value, ScalarType.{dtype.name})"
        )
    return source.implicitly(dtype, on_bits=True)


def integer_of(value: Any) -> Number:
    """A subscript, offset or size."""
    source = as_scalar(value)
    literal = source.untyped.literal if source.untyped else None
    whole = literal is not None and conversions.literal_fits(literal, ScalarType.index)
    if not whole and (source.type.is_float or literal is not None):
        raise TraceTypeError(f"subscripts and sizes are integers; cast this {source.type.name}")
    return source.implicitly(ScalarType.index)


def index_of(value: Any) -> Index:
    return Index.of(integer_of(value).value)


@traced
def _new_local(value: Any, dtype: ScalarType) -> Local:
    return Local(stored_as(value, dtype))
