"""`tune`: measure candidate schedules, and return the best."""

import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from milliner.dialects.errors import InputError
from milliner.dialects.es.graph import Graph
from milliner.dialects.nest.language.nest import Nest
from milliner.dialects.nest.language.plan import Plan
from milliner.dialects.nest.language.schedule import Schedule
from milliner.dialects.target import Target
from milliner.package.timing_host import default_threads
from milliner.pipeline import Pipeline
from milliner.pipeline.pipeline import default_pipeline
from milliner.tuning.function_tuner import Subject, points_of, tune_function
from milliner.tuning.graph_tuner import tune_graph
from milliner.tuning.record import Record
from milliner.tuning.result import Tuning
from milliner.tuning.session import TIME_LIMIT, Session, Settings


def tune(
    source: Any,
    args: Sequence[Any] | None = None,
    budget: float = 60,
    *,
    parameters: Any = None,
    function_opts: Mapping[str, Any] | None = None,
    target: Target | None = None,
    inputs: Mapping[str, Any] | None = None,
    threads: int | None = None,
    record: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    time_limit: float = TIME_LIMIT,
    tolerance: float | None = None,
    progress: bool = True,
    pipeline: Pipeline | None = None,
) -> Tuning:
    """Search for about `budget` seconds. Ctrl-C ends the search, and gives the best so far.

    The candidates for a `Nest`, a list of them or a graph are variations of its automatic schedule.
    For a plan, a schedule or a callable they are the `parameters`: a dict of choices, or a list
    of dicts.

    `inputs` gives arguments and run-time sizes by name; the others are made up. The search resumes
    from the file `record`, which a budget of 0 only reads. A candidate gets `time_limit` seconds to
    compile, and as many more than the plain nest to run.
    """
    for name, value, kind in (
        ("target", target, Target),
        ("inputs", inputs, Mapping),
        ("executor", executor, Executor),
        ("pipeline", pipeline, Pipeline),
    ):
        if not isinstance(value, kind | None):
            hint = "; for Dask, give client.get_executor()" * hasattr(value, "get_executor")
            raise InputError(f"{name} must be of type {kind.__name__}, not {value!r:.60}{hint}")
    if threads is not None and not (isinstance(threads, Integral) and 0 < threads < 2**31):
        raise InputError(f"threads must be a whole number, 1 or more, not {threads!r}")
    if not _amount(time_limit, "time_limit"):
        raise InputError("time_limit must be more than 0")
    own_target = source.target if isinstance(source, Plan) else target
    settings = Settings(
        _amount(budget, "budget"),
        int(threads or default_threads(own_target)),
        threads is not None,
        float(time_limit),
        None if tolerance is None else _amount(tolerance, "tolerance"),
        executor,
        progress,
    )
    if isinstance(source, Graph):
        if args or parameters or function_opts:
            raise InputError("a graph takes no args, parameters or function_opts")
        session = Session(settings, Record(record, writable=bool(budget)))
        machine = (target or Target.HOST).machine
        result = tune_graph(
            source.program, machine, pipeline or default_pipeline(), inputs or {}, session
        )
        return replace(result, best=Graph(source.name, result.best))
    if pipeline is not None:
        raise InputError("only a graph takes a pipeline here")
    if target is not None and not isinstance(source, Nest | Schedule | list | tuple):
        raise InputError("a plan has its own target: use create_plan(target)")
    subject = Subject(source, args, points_of(parameters), function_opts, target, inputs or {})
    return tune_function(subject, Session(settings, Record(record, writable=bool(budget))))


def _amount(value: object, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a number, 0 or more, not {value!r}")
    return float(value)
