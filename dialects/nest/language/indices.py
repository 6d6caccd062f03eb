"""The scalars of type `index` that users declare: run-time sizes and loop indices."""

import operator
from collections.abc import Callable
from typing import Any

from milliner.dialects.nest.language.enums import Role
from milliner.dialects.nest.language.parameters import delay, whole_number
from milliner.dialects.nest.language.scalar import Scalar, as_index, index_of
from milliner.dialects.nest.language.sites import assignment_targets, one_for_each_target
from milliner.dialects.nest.language.storage import Computed, Storage
from milliner.dialects.nest.language.trace import active_trace, current_trace, latest_point_in
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//"}


def _size_operator(name: str, *, reflected: bool = False) -> Any:
    in_logic = getattr(Scalar, f"__{'r' * reflected}{name}__")

    def apply(size: Scalar, other: Any) -> Any:
        if active_trace():
            return in_logic(size, other)
        operands = (other, size) if reflected else (size, other)
        return delay(Formula, name, *operands)

    return apply


class _Size(Scalar):
    """Outside logic, its operators give other sizes."""

    __add__, __radd__ = _size_operator("add"), _size_operator("add", reflected=True)
    __sub__, __rsub__ = _size_operator("sub"), _size_operator("sub", reflected=True)
    __mul__, __rmul__ = _size_operator("mul"), _size_operator("mul", reflected=True)
    __floordiv__ = _size_operator("floordiv")


class Formula(_Size):
    """Arithmetic on dimensions, such as `H - 2`. As a size, one that is negative counts as 0."""

    def __init__(self, function: str, left: Any, right: Any) -> None:
        sign = _SIGNS[function]
        if function == "floordiv":
            right = whole_number(right, "what a size is divided by", 1)
        what = f"outside logic, what meets a dimension in `{sign}`, if it is not another,"
        self._operands = [
            each if isinstance(each, _Size) else whole_number(each, what) for each in (left, right)
        ]
        self._function = getattr(operator, function)
        texts = (f"({each})" if isinstance(each, Formula) else str(each) for each in self._operands)
        super().__init__(ScalarType.index, name=f" {sign} ".join(texts))

    def in_terms_of(self, value_of: Callable[[Scalar], Dim]) -> Dim:
        """The formula, given one for each dimension."""
        size: Dim = self._function(
            *(each if isinstance(each, int) else value_of(each) for each in self._operands)
        )
        return size

    @property
    def _is_constant(self) -> bool:
        """Whether it has one value throughout a call."""
        return all(
            each._is_constant if isinstance(each, Formula) else each.role is Role.INPUT
            for each in self._operands
            if isinstance(each, Scalar)
        )

    @property
    def storage(self) -> Storage:
        if not self._is_constant:
            return self._compute()
        trace = current_trace()
        if self not in trace.bindings:
            with latest_point_in(trace.entry):
                trace.bindings[self] = self._compute()
        found: Storage = trace.bindings[self]
        return found

    def _compute(self) -> Storage:
        left, right = self._operands
        if self._function is operator.floordiv:  # In logic, `//` would round towards zero.
            return Computed(Number(self._function(index_of(left), right).emit(), ScalarType.index))
        return Computed(self._function(as_index(left), as_index(right)).read())


class Dimension(_Size):
    """A size that is known only at run time."""

    def __init__(self, name: str | Role = "", role: Role = Role.INPUT, value: Any = None) -> None:
        if isinstance(name, Role):
            role, name = name, ""
        if not isinstance(name, str):
            name, value = "", name
        super().__init__(ScalarType.index, role, name, value=value)


class LoopIndex(Scalar):
    """Names a loop. In the logic of its nest, it is that loop's counter."""

    def __init__(self, name: str = "") -> None:
        super().__init__(ScalarType.index, name=name)

    @property
    def is_live(self) -> bool:
        return (trace := active_trace()) is not None and self in trace.bindings

    def _why_unbound(self, name: str) -> str:
        return f"the index {name} does not come from get_indices() of the nest with this logic"


def create_dimensions(role: Role = Role.INPUT) -> Any:
    """One dimension for each variable that the result is assigned to, named after it."""
    return one_for_each_target(lambda name: Dimension(name, role), "M, N = create_dimensions()")


def named_by_caller(indices: list[LoopIndex]) -> list[LoopIndex]:
    """Name indices after the variables that the calling method's result is assigned to."""
    if (targets := assignment_targets(depth=3)) and len(targets.names) == len(indices):
        for index, name in zip(indices, targets.names, strict=True):
            index.name = index.name if name in ("", "_") else name
    return list(indices)
