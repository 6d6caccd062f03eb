"""What all `es` ops have in common."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from mlir.ir import Type, Value

from milliner.dialects.errors import InputError
from milliner.dialects.es.shapes import Shape, broadcast
from milliner.dialects.es.types import (
    ANY,
    ANY_TENSOR,
    TENSOR,
    Array,
    DTypes,
    dtype_of,
    is_unshaped,
    shape_of,
    tensor_type,
    unshaped_type,
)
from milliner.dialects.kit import Field, Kind, Op, operand, result
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Dim, evaluate

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(eq_default=False, field_specifiers=(operand, result))
def family(cls: _Class) -> _Class:
    """Declare a base class whose fields its ops inherit."""
    dataclasses.dataclass(eq=False, repr=False)(cls)
    return cls


@family
class TensorOp(Op):
    """A pure function of tensors, with one result.

    Until shapes are inferred, its result may be unranked. It is then checked no further.
    """

    TAKES: ClassVar[DTypes] = ANY

    y: Value = result()

    def result_shape(self) -> Shape:
        """Raises `InputError` if the shapes and attributes do not fit together."""
        raise NotImplementedError

    def result_dtype(self) -> ScalarType:
        return dtype_of(self.data()[0])

    def evaluate(self, *operands: Any, **named: Any) -> Any:
        """The result, from an array for each operand. `run` rounds it to the result's type."""
        raise NotImplementedError

    def normalise(self) -> None:
        """Rewrite shorthand in the attributes of an op that is being built."""

    def data(self) -> list[Value]:
        """The operands that share an element type: all but conditions and indices."""
        values: list[Value] = []
        for field in self.FIELDS:
            if field.constraint is TENSOR and (given := getattr(self, field.name)) is not None:
                values += given if field.kind is Kind.PACKED else [given]
        return values

    def check(self) -> None:
        dtypes = list(dict.fromkeys(map(dtype_of, self.data())))
        if len(dtypes) > 1:
            names = " and ".join(dtype.name for dtype in dtypes)
            raise InputError(f"the element types {names} differ: cast one of them")
        if dtypes and dtypes[0] not in self.TAKES.members:
            raise InputError(f"takes {self.TAKES.description}, not {dtypes[0].name}")

    def infer(self) -> list[Type]:
        if self._lacks_shapes:
            return [unshaped_type()]
        return [tensor_type(self.result_shape(), self.result_dtype())]

    def verify(self) -> None:
        if is_unshaped(self.y.type) and not self.fields(Kind.RESULT_TYPE):
            self._require_tensors()
        else:
            super().verify()

    def run(
        self, array_of: Callable[[Value], Array], sizes: Mapping[str, int] | None = None
    ) -> Array:
        """Evaluate with NumPy, at these named `sizes`. The result may be a view of an operand."""
        if sizes and self.size_fields():
            return self.with_sizes(lambda x: evaluate(x, lambda y: sizes[y.name])).run(array_of)
        arrays: list[Any] = []
        for field in self.fields(Kind.OPERAND, Kind.PACKED):
            given = getattr(self, field.name)
            if field.kind is Kind.PACKED:
                arrays.append([array_of(value) for value in given])
            else:
                arrays.append(None if given is None else array_of(given))
        with np.errstate(all="ignore"):
            return np.asarray(self.evaluate(*arrays)).astype(dtype_of(self.y).numpy, copy=False)

    @classmethod
    @cache
    def size_fields(cls) -> list[Field]:
        """The attributes that may hold open sizes."""
        return [field for field in cls.FIELDS if field.hint in (Dim, Sequence[Dim])]

    def attribute_sizes(self) -> list[Dim]:
        given = (getattr(self, field.name) for field in self.size_fields())
        return [size for x in given for size in (x if isinstance(x, Sequence) else [x])]

    def with_sizes(self, change: Callable[[Dim], Dim]) -> Self:
        """A view in which each size among the attributes is changed. The operation is not."""
        changed = copy.copy(self)
        for field in self.size_fields():
            given = getattr(self, field.name)
            new = tuple(map(change, given)) if isinstance(given, Sequence) else change(given)
            setattr(changed, field.name, new)
        return changed

    def __post_init__(self) -> None:
        if not self._lacks_shapes:
            self.normalise()
        super().__post_init__()

    @cached_property
    def _lacks_shapes(self) -> bool:
        return any(is_unshaped(value.type) for value in self.inputs())

    def _check_arguments(self) -> None:
        if self._lacks_shapes:
            self._require_tensors()
        else:
            super()._check_arguments()

    def _require_tensors(self) -> None:
        for value in self.inputs():
            if not ANY_TENSOR.accepts(value.type):
                raise InputError(f"takes tensors, not {value.type}")


class Elementwise(TensorOp):
    """Computes each element of the result from one element of each operand, broadcast."""

    def result_shape(self) -> Shape:
        return broadcast(*map(shape_of, self.inputs()))
