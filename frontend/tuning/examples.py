"""The arguments that candidates are run on: the user's, and recipes for the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from milliner.dialects.errors import InputError
from milliner.dialects.interface import Form, Interface, Parameter, Usage
from milliner.dialects.navigate import body, descendants, users
from milliner.dialects.nest.accesses import STORE
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import length_at
from milliner.tuning.subscripts import reach_of

_NEED_POSITIVES = ("math.log", "math.log2", "math.log10", "math.powf", "math.sqrt")


@dataclass(frozen=True)
class Draw:
    """Random values from `low` up to `high`."""

    shape: tuple[int, ...]
    dtype: ScalarType
    low: float
    high: float
    ascending: bool = False

    def values(self, seed: int) -> NDArray[Any]:
        drawn = np.asarray(np.random.default_rng(seed).uniform(self.low, self.high, self.shape))
        drawn = np.sort(drawn, axis=None).reshape(self.shape) if self.ascending else drawn
        return np.asarray(drawn if self.dtype.is_float else np.floor(drawn)).astype(
            self.dtype.numpy
        )


@dataclass(frozen=True)
class Examples:
    values: Mapping[str, Draw | NDArray[Any]]  # For each parameter, in order.
    carried: frozenset[str]  # Those that one call leaves changed for the next to read.
    cold: frozenset[str] = frozenset()  # Weights that are no longer in the caches at the next call.
    cold_bytes: int = 0  # How much passes through the caches meanwhile.
    are_aligned: bool = False

    @property
    def sizes(self) -> list[object]:
        """The shapes, and the whole numbers: all that the time is taken to depend on."""
        return [
            x.item()
            if isinstance(x, np.ndarray) and not x.ndim and x.dtype.kind in "iu"
            else x.shape
            for x in self.values.values()
        ]


def examples_for(program: Program, name: str, given: Mapping[str, Any]) -> Examples:
    """Check the values that are `given` for a function's parameters, and make up the rest."""
    with program.active():
        function = program.functions()[name]
        interface = Interface.required(function)
        parameters = {each.name: each for each in interface.parameters}
        if unknown := given.keys() - parameters.keys():
            raise InputError(f"inputs names '{min(unknown)}', not one of {', '.join(parameters)}")
        arrays = {key: _converted(parameters[key], value) for key, value in given.items()}
        sizes = _sizes(parameters, arrays)
        values: dict[str, Draw | NDArray[Any]] = {}
        carried = set()
        for parameter, argument in zip(interface.parameters, body(function).arguments, strict=True):
            shape = tuple(length_at(size, sizes) for size in parameter.shape)
            if (array := arrays.get(parameter.name)) is not None and array.shape != shape:
                message = f"must have the shape {shape}, not {array.shape}"
                raise InputError(f"the input '{parameter.name}' {message}")
            if array is None and parameter.name in sizes:
                array = np.array(sizes[parameter.name], parameter.dtype.numpy)
            values[parameter.name] = (
                _made_up(parameter, shape, argument, interface, sizes, program)
                if array is None
                else array
            )
            if not parameter.read_only and any(user.name != STORE for user in users(argument)):
                carried.add(parameter.name)
    return Examples(values, frozenset(carried))


def _converted(parameter: Parameter, value: Any) -> NDArray[Any]:
    array, wanted = np.asarray(value), parameter.dtype.numpy
    if array.dtype.kind in "biu" or (parameter.dtype.is_float and array.dtype.kind in "fV"):
        converted = array.astype(wanted)
        if parameter.dtype.is_float or (converted == array).all():
            return converted.reshape(()) if array.size == 1 and not parameter.shape else converted
    message = f"must hold values of type {parameter.dtype.name}, not {value!r:.40}"
    raise InputError(f"the input '{parameter.name}' {message}")


def _sizes(
    parameters: Mapping[str, Parameter], arrays: Mapping[str, NDArray[Any]]
) -> dict[str, int]:
    """Run-time sizes cannot be made up: the best schedule, and what is safe, depend on them."""
    names = [name for name, each in parameters.items() if each.form is Form.dimension]
    sizes: dict[str, int] = {}
    for name, array in arrays.items():
        lengths = zip(parameters[name].shape, array.shape, strict=False)
        sizes |= {
            size: length for size, length in lengths if size in names and isinstance(size, str)
        }
    sizes |= {name: int(x) for name, x in arrays.items() if name in names and not x.ndim}
    in_shapes = {size for each in parameters.values() for size in each.shape}
    needed = [name for name in names if name in in_shapes or parameters[name].by_value]
    if missing := [name for name in needed if name not in sizes]:
        example = ", ".join(f"{name!r}: 256" for name in missing)
        raise InputError(f"say which run-time sizes to tune for, as in inputs={{{example}}}")
    if negative := [name for name, size in sizes.items() if size < 0]:
        raise InputError(f"the size '{negative[0]}' must not be negative")
    return sizes


def _made_up(
    parameter: Parameter,
    shape: tuple[int, ...],
    argument: ir.Value,
    interface: Interface,
    sizes: Mapping[str, int],
    program: Program,
) -> Draw | NDArray[Any]:
    dtype = parameter.dtype
    if dtype.is_float:
        if parameter.form is not Form.array:
            return np.array(0.75, dtype.numpy)
        # With a mean of zero, a sum could cancel to less than its own rounding error.
        low = 0.125 if descendants(program.operation, *_NEED_POSITIVES) else -0.5
        return Draw(shape, dtype, *((-1, 1) if interface.is_graph else (low, 1)))
    reach = reach_of(argument, ir.SymbolTable(program.operation), min(sizes.values(), default=1))
    most = 2 if dtype is ScalarType.bool else int(np.iinfo(dtype.numpy).max)
    if parameter.usage is not Usage.input and (reach.limit or parameter.form is not Form.array):
        return np.zeros(shape, dtype.numpy)  # A counter, which the logic will raise.
    if parameter.form is not Form.array:
        return np.array(1 if reach.limit is None else min(reach.limit, most) // 2, dtype.numpy)
    usual = 2 if interface.is_graph else 16  # A graph's other integers are mostly masks.
    return Draw(shape, dtype, 0, min(reach.limit or usual, most), reach.bounds_loops)
