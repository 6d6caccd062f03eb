"""Time the functions of a package."""

import argparse
import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from milliner._units import duration
from milliner.dialects.errors import InputError
from milliner.package.manifest import Argument
from milliner.package.stateful import StatefulFunction
from milliner.tools.call_inputs import (
    call_arguments,
    call_sizes,
    chosen_functions,
    declare_call,
    open_library,
)
from milliner.tools.kernel_report import counted, is_profile, report
from milliner.tools.states import with_state

_MIN_CALLS = 3


def declare(parser: argparse.ArgumentParser) -> None:
    declare_call(parser)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each function (default: 1)")


def run(options: argparse.Namespace) -> None:
    if not 0 <= options.seconds < math.inf:
        raise InputError(f"--seconds must be 0 or more, not {options.seconds}")
    library = open_library(options)
    functions = chosen_functions(library, options)
    graphs = {name: counted(library[name].signature) for name in library}
    counters = {f"{graph}_profile": library[name] for name, graph in graphs.items() if graph}
    profiled = [each for each in functions if is_profile(each.signature)]
    functions = [each for each in functions if each not in (*profiled, *counters.values())]
    width = max(len(name) for name in ("function", *(each.name for each in functions)))
    print(f"{'function':<{width}}  {'median':>10}  {'fastest':>10}  {'calls':>8}")
    for function in functions:
        arguments = call_arguments(function.signature, options, _example)
        ready = with_state(function, call_sizes(function.signature, arguments, options))
        times = _time(partial(ready, *arguments.values()), options.seconds)
        median, fastest = duration(statistics.median(times)), duration(min(times))
        print(f"{function.name:<{width}}  {median:>10}  {fastest:>10}  {len(times):>8}")
    for function in profiled:
        arguments = call_arguments(function.signature, options, _example)
        values, sizes = arguments.values(), call_sizes(function.signature, arguments, options)
        counter = counters.get(function.name)
        runs = with_state(counter, sizes)(*values)[-1] if counter else 1
        call = partial(with_state(function, sizes), *values)
        if isinstance(function, StatefulFunction) and function.length_name:
            sizes = {function.length_name: 0, **sizes}
        report(function.signature, call, runs, sizes, options.seconds, options.threads)


def _example(argument: Argument, shape: Sequence[int]) -> Any:
    """Integers are 1, which suits a mask, a divisor and nearly any index."""
    if argument.dtype.kind in "biu":
        return np.ones(shape, argument.dtype)
    return np.random.default_rng(0).random(shape).astype(argument.dtype)


def _time(call: Callable[[], object], seconds: float) -> list[float]:
    call()  # The first call starts threads and brings the weights in.
    times: list[float] = []
    end = perf_counter() + seconds
    while (start := perf_counter()) < end or len(times) < _MIN_CALLS:
        call()
        times.append(perf_counter() - start)
    return times
