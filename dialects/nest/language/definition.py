"""Tracing a plan or a Python function into a `Function`."""

import copy
import inspect
import json
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlir import ir

from milliner.dialects.attributes import encode
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.interface import Interface
from milliner.dialects.locations import warn
from milliner.dialects.naming import name_by_hash
from milliner.dialects.navigate import descendants
from milliner.dialects.nest import marks
from milliner.dialects.nest.bounds import check_bounds
from milliner.dialects.nest.language.arguments import Arguments
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.calls import retype
from milliner.dialects.nest.language.function import Function
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.logic import logic_function
from milliner.dialects.nest.language.nest import Nest
from milliner.dialects.nest.language.parameters import DelayedParameter, adding
from milliner.dialects.nest.language.plan import Plan
from milliner.dialects.nest.language.schedule import Schedule
from milliner.dialects.nest.language.sites import Site
from milliner.dialects.nest.language.trace import Trace
from milliner.dialects.program import PIPELINES_VERSION, Program, require_version
from milliner.dialects.target import Target

_OPTIONS = ("public", "no_inline", "no_inline_into", "high_precision_fp")

Values = Mapping[DelayedParameter, Any]


def define(
    source: Any,
    args: Sequence[Any] | None = None,
    base_name: str = "",
    parameters: Values | Sequence[Values] | None = None,
    function_opts: Mapping[str, Any] | None = None,
    auxiliary: Mapping[str, Any] | None = None,
) -> Function | list[Function]:
    """Trace a nest, schedule, plan, function or Python callable: once for each set of values."""
    if isinstance(source, Function):
        if args is None and not (base_name or parameters or function_opts or auxiliary):
            return source
        args, base_name = source.args if args is None else args, base_name or source.base_name
        parameters = parameters or source.param_overrides
    elif isinstance(source, Nest | Schedule):
        source = source.create_plan()
    elif not isinstance(source, Plan) and not callable(source):
        raise InputError(
            f"a function comes from a Nest, Schedule, Plan or callable, not {source!r}"
        )
    if not isinstance(args, Sequence | None):
        raise InputError(f"args is a tuple or list, not {args!r}")
    if unknown := set(function_opts or ()) - set(_OPTIONS):
        raise InputError(f"function_opts takes {', '.join(_OPTIONS)}; not {min(unknown)!r}")

    def variant(values: Values) -> Function:
        notes = copy.deepcopy(dict(auxiliary or {}))
        notes["accera"] = {**notes.get("accera", {}), "parameters": _describe(values)}
        options = {key: bool(value) for key, value in (function_opts or {}).items()}
        function = Function(
            "", base_name or "", Program(), Target.HOST, args or (), notes, dict(values), **options
        )
        with adding(values) as inherited, function.program.active(), Site.here().entered():
            _fill(function, source, inherited)
        return function

    if parameters and isinstance(parameters, Sequence):
        return [variant(values) for values in parameters]
    return variant(parameters or {})  # type: ignore[arg-type]


def _describe(values: Any) -> dict[str, int | str]:
    """The parameters' values as tuning scripts read them from the HAT file."""
    if not isinstance(values, Mapping):
        raise InputError(f"parameters is a dict, or a list of dicts; not {values!r}")
    described: dict[str, int | str] = {}
    for parameter, value in values.items():
        if not isinstance(parameter, DelayedParameter):
            raise InputError(f"the keys of parameters come from create_parameters: {parameter!r}")
        if isinstance(value, list | tuple):
            if not all(isinstance(each, LoopIndex) for each in value):
                raise InputError(
                    f"a sequence given for {parameter} must hold loop indices; to try several "
                    "values, use create_parameter_grid"
                )
            value = [index.name for index in value]
        name = parameter.name or f"parameter{len(described)}"
        described[name] = int(value) if isinstance(value, numbers.Integral) else str(value)
    return described


def _fill(function: Function, source: Plan | Callable[..., Any], inherited: Values) -> None:
    if isinstance(source, Plan):
        function.target = source.target
        names = source.schedule.names()
        made = _trace(function, function.args, names, source.build)
        for name, embedded in source.wrappers.items():
            wrapper = replace(function, base_name="", public=True)
            rest = [each for each in function.args if each is not embedded]
            _trace(wrapper, rest, names, source.build).attributes["sym_name"] = encode(name)
    else:
        made = _trace_callable(function, source)
    if inherited:
        function.param_overrides |= inherited
        function.auxiliary["accera"]["parameters"] = _describe(function.param_overrides)
        replace(Interface.required(made), auxiliary=auxiliary_text(function.auxiliary)).attach(made)
    function.program.machine = function.target.machine
    context = function.target.machine, function.target.name, function.public
    function.name = name_by_hash(made, function.base_name, *context)
    function.program.verify()


def _trace_callable(function: Function, source: Callable[..., Any]) -> ir.Operation:
    if any(isinstance(each, Array) and each.is_open for each in function.args):
        raise UnsupportedError("the size inf needs a nest to take its extent from")
    # The callable names its own arguments, so one object may describe several.
    first = {each: place for place, each in reversed(list(enumerate(function.args)))}
    args = [each if first[each] == n else copy.copy(each) for n, each in enumerate(function.args)]
    logic = logic_function(source)
    names = {**logic.names(), **_parameter_names(logic.func, args)}
    return _trace(function, args, names, lambda: logic(*args), adopt_target=True)


def _parameter_names(source: Callable[..., Any], args: Sequence[Any]) -> dict[Any, str]:
    try:
        bound = inspect.signature(source).bind(*args).arguments
    except TypeError as error:
        raise InputError(f"the callable must take one argument for each of args: {error}") from None
    return {value: name for name, value in bound.items() if not isinstance(value, tuple)}


def _trace(
    function: Function,
    args: Sequence[Any],
    names: dict[Any, str],
    run: Callable[[], object],
    adopt_target: bool = False,
) -> ir.Operation:
    arguments, program = Arguments(args, names), function.program
    if function.public and (views := arguments.lacking_strides()):
        message = f"only other functions can call this one: C cannot pass the strides of {views[0]}"
        warn(ir.Location.current, message)
        function.public = False
    trace = Trace.begin(program, names | arguments.names, arguments.types(), function.public)
    made = trace.function
    unfinished = Interface(arguments.parameters())
    if unfinished.has_formulas:
        require_version(program.operation, PIPELINES_VERSION)
    unfinished.attach(made)  # Gives errors the arguments' names.
    with trace.active():
        arguments.bind(trace)
        run()
    if adopt_target and trace.callees:
        function.target = trace.callees[0].target

    arguments.close_open_sizes(trace)
    written = [value in trace.written for value in trace.entry.arguments]
    auxiliary = auxiliary_text(function.auxiliary)
    Interface(arguments.parameters(written), False, function.base_name, auxiliary).attach(made)
    for check in trace.checks:
        check()
    check_bounds(made)
    retype(made, arguments.types(), program)
    _apply_options(made, function)
    return made


def auxiliary_text(auxiliary: Mapping[str, Any]) -> str:
    """JSON, with NumPy's numbers and arrays as Python's, and any other object as text."""
    return json.dumps(auxiliary, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def _apply_options(made: ir.Operation, function: Function) -> None:
    if function.high_precision_fp:
        made.attributes[marks.PRECISE] = ir.UnitAttr.get()
    kept_apart = descendants(made, "func.call") if function.no_inline_into else []
    for each in [*kept_apart, made] if function.no_inline else kept_apart:
        each.attributes["no_inline"] = ir.UnitAttr.get()
