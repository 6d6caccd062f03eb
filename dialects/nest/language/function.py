"""A function that has been traced, and calls to it."""

from dataclasses import dataclass
from typing import Any

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.index import Index
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.interface import Form, Interface, Parameter
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.parameters import DelayedParameter
from milliner.dialects.nest.language.scalar import Scalar, as_scalar, stored_as
from milliner.dialects.nest.language.sites import TraceTypeError
from milliner.dialects.nest.language.trace import current_trace, traced
from milliner.dialects.nest.language.view import Subview
from milliner.dialects.program import Program
from milliner.dialects.target import Target


@dataclass(eq=False, repr=False)
class Function:
    """What `Package.add` returns. Logic can call it, with an argument for each of `args`."""

    name: str
    base_name: str
    program: Program  # Holds it and all that it calls. Copy this before changing it.
    target: Target
    requested_args: Any
    auxiliary: dict[str, Any]
    param_overrides: dict[DelayedParameter, Any]
    public: bool = True
    no_inline: bool = False
    no_inline_into: bool = False
    high_precision_fp: bool = False

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(self.requested_args)

    def __repr__(self) -> str:
        return f"Function({self.name})"

    @traced
    def __call__(self, *arguments: Any) -> None:
        trace = current_trace()
        interface = Interface.required(self.program.functions()[self.name])
        if interface.is_graph:
            raise UnsupportedError(f"{self} is a graph, and logic can call only nests")
        parameters = interface.parameters
        if len(arguments) != len(parameters):
            raise InputError(f"{self} takes {len(parameters)} arguments, not {len(arguments)}")
        operands = {p.name: self._pass(p, a) for p, a in zip(parameters, arguments, strict=True)}
        for parameter in parameters:
            if parameter.form is Form.array:
                self._check_shape(parameter, operands)
        if self not in trace.callees:
            trace.callees.append(self)
            trace.program.merge(self.program)
        emit.call(self.name, list(operands.values()))  # `calls.retype` reconciles the types.

    def _pass(self, parameter: Parameter, argument: Any) -> ir.Value:
        if parameter.by_value:
            return stored_as(argument, parameter.dtype).value
        view = self._memory_of(argument, parameter)
        if view.dtype is not parameter.dtype or len(view.axes) != len(parameter.shape):
            raise InputError(
                f"{parameter.name} of {self} has type {parameter.dtype.name} and rank "
                f"{len(parameter.shape)}, not {view.dtype.name} and {len(view.axes)}"
            )
        if not parameter.read_only:
            view.mark_written()
        return view.memref()

    def _memory_of(self, argument: Any, parameter: Parameter) -> Subview:
        if isinstance(argument, Array):
            return argument.view
        if parameter.form is not Form.array and isinstance(argument, Scalar):
            return as_scalar(argument).storage.place()
        wanted = "an Array" if parameter.form is Form.array else "a Scalar that can be set"
        raise TraceTypeError(f"{parameter.name} of {self} takes {wanted}, not {argument!r}")

    def _check_shape(self, parameter: Parameter, operands: dict[str, ir.Value]) -> None:
        for axis, given in enumerate(operands[parameter.name].type.shape):
            wanted = parameter.shape[axis]
            if isinstance(wanted, str):  # A dimension may name less than there is, but not more.
                size = Index.of(operands[wanted])
                wanted = max(size.constant, given) if size.is_constant else given
            if given >= 0 and given != wanted:
                raise InputError(
                    f"axis {axis} of {parameter.name} of {self} has size {wanted}, not {given}"
                )
