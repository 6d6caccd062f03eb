"""Small things to tune, and an executor that makes timings up."""

import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

import milliner as acc
from milliner.tuning import worker
from milliner.tuning.record import Heat


def tiled_scale(size=1000):
    """`B = 2 * A`, in tiles of a parameter's size."""
    A = acc.Array(role=acc.Role.INPUT, shape=(size,))
    B = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(size,))
    tile = acc.create_parameters()
    nest = acc.Nest((size,))
    (i,) = nest.get_indices()

    @nest.iteration_logic
    def _():
        B[i] = 2 * A[i]

    schedule = nest.create_schedule()
    ii = schedule.split(i, tile)
    plan = schedule.create_plan()
    plan.vectorize(ii)
    return plan, (A, B), tile


def check_scale(result, args):
    a = np.arange(args[0].shape[0], dtype=np.float32)
    acc.jit(result.best, args, result.parameters)(a, b := np.zeros_like(a))
    np.testing.assert_array_equal(b, 2 * a)


def statuses(result, name="tile"):
    return {trial.choices[name]: trial.status for trial in result.trials}


class Rigged(ThreadPoolExecutor):
    """Really runs each task, but passes its answer through `change`, with the task's number.

    All its searches share one helper, which saves starting another.
    """

    def __init__(self, change):
        super().__init__(1)
        self.change, self._numbers, self._search = change, itertools.count(), uuid.uuid4().hex

    def submit(self, function, _search, *arguments):
        def run():
            answer, seconds = function(self._search, *arguments)
            return answer and self.change(answer, next(self._numbers)), seconds

        return super().submit(run)

    def shutdown(self, **options):
        super().shutdown(**options)
        worker.dismiss(self._search)


def retimed(answer, seconds_of):
    """The answer to a tryout or a race, with the time that `seconds_of` gives for each code."""

    def change(value):
        if isinstance(value, Heat):
            return replace(value, seconds={c: seconds_of(c) for c in value.seconds}, error=0.001)
        return tuple(map(change, value)) if type(value) is tuple else value

    return replace(answer, value=change(answer.value))
