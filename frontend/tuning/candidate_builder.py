"""Building, loading and calling candidates. This runs in a child of the helper."""

import itertools
import shutil
import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter, thread_time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliner.dialects.errors import ScheduleWarning
from milliner.dialects.machine import CACHE_LINE
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.enums import Role
from milliner.dialects.nest.language.nest import Nest
from milliner.lowering.framework.passes import registered_passes
from milliner.package.array_layout import laid_out
from milliner.package.build import Build, Format
from milliner.package.call import CallError, NativeFunction, prepared
from milliner.package.loader import Library, load
from milliner.package.manifest import Argument
from milliner.package.package import Package
from milliner.package.platform import Platform
from milliner.package.timing_host import can_run, cpu_name
from milliner.tuning.examples import Draw, Examples
from milliner.tuning.helper import Child, Failure
from milliner.tuning.portable import Source
from milliner.tuning.record import Outcome

_NAME = "tuned"
_MAX_COPIES = 512
_PAGE, _MALLOC = 4096, 16  # Alignments.
_HAS_FINE_CLOCK = len({thread_time() for _ in range(100)}) > 10  # Some sandboxes count ticks.


class Built(NamedTuple):
    library: Library
    threads: int
    warning: str  # The first.


def warm_up() -> None:
    """Run one build in the helper, so that its children start with everything loaded."""
    array, nest = Array(role=Role.INPUT_OUTPUT, shape=(9,)), Nest((9,))
    (index,) = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        array[index] += 1

    plan, package = nest.create_plan(), Package()
    plan.vectorize(index)
    package.add(plan, (array,))
    with tempfile.TemporaryDirectory() as folder:
        package.build(_NAME, Format.HAT_DYNAMIC, output_dir=folder)
    registered_passes()
    cpu_name()


def build(child: Child, source: Source, threads: int, profile: bool = False) -> Built:
    """Load a program, which is compiled unless it was before."""
    if not can_run(source.machine):
        raise Failure(Outcome.NOT_TRIED, f"{cpu_name()} cannot run code for {source.machine.cpu}")
    folder = child.folder / source.digest
    header, note = folder / f"{_NAME}.hat", folder / "note.txt"
    if not note.exists():
        with warnings.catch_warnings(record=True, action="always") as caught:
            Build(_NAME, folder, Format.HAT_DYNAMIC, Platform.HOST, profile=profile).run(
                source.program()
            )
        said = (str(each.message) for each in caught if each.category is ScheduleWarning)
        note.write_text(next(said, ""), "utf-8", "backslashreplace")
    library = load(header)
    library.set_num_threads(threads)
    return Built(library, threads, note.read_text("utf-8"))


def discard(child: Child, source: Source) -> None:
    """A library holds its constants, so a long search could fill the disk."""
    shutil.rmtree(child.folder / source.digest, ignore_errors=True)


class Buffers:
    """The arguments of a function. Cold ones have many copies, which the calls take in turn."""

    def __init__(self, examples: Examples, arguments: Mapping[str, Argument]) -> None:
        def placed(name: str) -> Any:
            value = laid_out(arguments[name], self._initial[name])
            if examples.are_aligned:
                return _moved(value, 0, CACHE_LINE)
            is_dense = isinstance(value, np.ndarray) and value.ndim and value.flags.c_contiguous
            return (
                _moved(value, _MALLOC * int(chance.integers(_PAGE // _MALLOC)), _PAGE)
                if is_dense
                else value
            )

        chance = np.random.default_rng()  # A winner must not depend on where a user's arrays lie.
        self._carried = examples.carried
        self._initial = {
            name: each.values(seed) if isinstance(each, Draw) else each
            for seed, (name, each) in enumerate(examples.values.items())
        }
        self.values = {name: placed(name) for name in examples.values}
        self.written = {name: x for name, x in self.values.items() if arguments[name].written}
        cold = sum(self.values[name].nbytes for name in examples.cold)
        count = min(examples.cold_bytes // cold, _MAX_COPIES) if cold else 1
        more = ({name: placed(name) for name in examples.cold} for _ in range(count - 1))
        self.copies = [self.values, *(self.values | each for each in more)]
        self.upcoming = itertools.cycle(range(len(self.copies)))

    def reset(self, everything: bool = False) -> None:
        for name in self.written if everything else self._carried:
            self.values[name][...] = self._initial[name]


def _moved(array: NDArray[Any], offset: int, alignment: int) -> NDArray[Any]:
    """A copy that starts `offset` bytes past a multiple of `alignment`."""
    room = np.empty(array.nbytes + alignment, np.uint8)
    start = (offset - room.ctypes.data) % alignment
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def arguments_of(function: NativeFunction) -> dict[str, Argument]:
    return {each.source_name: each for each in function.signature.arguments}


@dataclass
class Runner:
    """Times single calls of a function. Each starts from the same values."""

    function: NativeFunction
    buffers: Buffers
    own: Mapping[str, NDArray[Any]]  # Arguments that only this function takes, or takes so.
    threads: int

    def __post_init__(self) -> None:
        self._calls: list[Callable[[], Any]] = [
            prepared(self.function, list({**values, **self.own}.values()))
            for values in self.buffers.copies
        ]

    def __call__(self) -> float:
        """On one thread, the time for which another process had the core does not count."""
        self.buffers.reset()
        call = self._calls[next(self.buffers.upcoming)]
        used, start = thread_time(), perf_counter()
        call()
        seconds, used = perf_counter() - start, thread_time() - used
        return min(seconds, used) if self.threads == 1 and _HAS_FINE_CLOCK else seconds

    def check(self) -> float:
        """Time a call on fresh arguments, and raise if its status is not OK."""
        self.buffers.reset(everything=True)
        start = perf_counter()
        if status := self._calls[0]():
            raise CallError("", status)
        return perf_counter() - start
