"""Build and run random scheduled nests, and shrink those that fail.

python test/support/fuzz_nests.py FIRST_SEED COUNT

Batches of seeds take turns: one is scheduled at random, and the next by `autoschedule`.
Of each thousand seeds, the later half are pipelines of several nests.
"""

import argparse
import multiprocessing
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

import milliner as acc
from milliner.lowering.framework.passes import registered_passes

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.guarded import Guarded
from support.random_logic import AutomaticCase
from support.random_nests import Case
from support.random_pipelines import PipelineCase

BATCH = 10  # Cases in a package. They share a target.
TIME_LIMIT = 300
VECTORS = ({}, {}, {"vector_bytes": 16}, {"vector_bytes": 64, "vector_registers": 32})
MACHINES = ({}, {"cache_sizes": [1, 4]}, {"cache_sizes": [2, 16], "num_threads": 3})


def is_automatic(seed):
    return seed // BATCH % 2


def draw(seed, skipped=()):
    turn = seed // BATCH // 2
    vectors = VECTORS[turn % len(VECTORS)]
    if seed % 1000 >= 500:
        target = acc.Target(**vectors, **MACHINES[turn % len(MACHINES)])
        return PipelineCase(seed, target, is_automatic(seed))
    if is_automatic(seed):
        return AutomaticCase(seed, acc.Target(**vectors, **MACHINES[turn % len(MACHINES)]))
    return Case(seed, acc.Target(**vectors), skipped)


def check(seeds, skipped=()):
    # Many random plans would race, but an automatic one must never draw a warning.
    warnings.simplefilter("error" if is_automatic(seeds[0]) else "ignore", acc.ScheduleWarning)
    cases, package = [draw(seed, skipped) for seed in seeds], acc.Package()
    names = [package.add(case.plan, case.args, f"case{case.seed}").name for case in cases]
    with tempfile.TemporaryDirectory() as folder:
        package.build("cases", acc.Package.Format.HAT_DYNAMIC, output_dir=folder)
        library = acc.load(Path(folder, "cases.hat"))
    library.set_num_threads(3)
    for case, name in zip(cases, names, strict=True):
        for flush_with_end in (True, False):
            run(case, library[name], flush_with_end)


def run(case, function, flush_with_end):
    arrays = {
        each: Guarded(case.initial[each], "CF"[each.layout.name == "LAST_MAJOR"], flush_with_end)
        for each in case.args
        if isinstance(each, acc.Array)
    }
    function(*case.sizes.values(), *(each.array for each in arrays.values()))
    for each, guarded in arrays.items():
        assert guarded.is_intact, f"wrote outside {each.name}"
        np.testing.assert_array_equal(guarded.array, case.expected[each], f"in {each.name}")


def failure(seeds, skipped=()):
    """What goes wrong, if anything. The check has a process of its own, as it may crash."""

    def child():
        try:
            check(seeds, skipped)
        except Exception:
            sender.send(traceback.format_exc(limit=-4)[-3000:])

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child)
    process.start()
    process.join(TIME_LIMIT)
    process.kill()
    if receiver.poll():
        return receiver.recv()
    return None if process.exitcode == 0 else f"died or hung, with the status {process.exitcode}"


def shrunk(seed):
    """The case without every call that it fails without."""
    skipped = []
    for call in range(draw(seed).calls, 0, -1):
        if failure([seed], [*skipped, call]):
            skipped.append(call)
    log = "\n".join(draw(seed, skipped).log)
    return f"FAILED check([{seed}], skipped={skipped})\n{log}\n{failure([seed], skipped)}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    seeds, failures = range(options.first_seed, options.first_seed + options.count), 0
    acc.Package().add(lambda: None)  # Loads the compiler once, for all the children.
    registered_passes()
    for number in range(seeds[0] // BATCH, seeds[-1] // BATCH + 1):
        batch = [seed for seed in seeds if seed // BATCH == number]
        if problem := failure(batch):
            failing = [seed for seed in batch if failure([seed])]
            failures += len(failing) or 1
            print(*map(shrunk, failing) if failing else [f"FAILED {batch}\n{problem}"], flush=True)
        print(f"checked up to seed {batch[-1]}", end="\r", file=sys.stderr)
    print(f"{len(seeds)} cases, {failures} failures")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
