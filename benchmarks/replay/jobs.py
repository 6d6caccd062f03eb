"""Compiles programs to assembly with whichever Milliner is on the path.

That may be any commit's, so this file uses only what the first release made public.
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import milliner

# Nothing here comes from the host, so every machine sees the same code. Caches are in kilobytes.
TARGETS = {
    "avx2": ("znver3", [32, 512]),
    "avx512": ("znver4", [32, 1024]),
    "neon": ("neoverse-n1", [64, 1024]),
}
TUTORIAL = ("naive", "vectorized", "register-tile", "packed", "automatic")


class Job(NamedTuple):
    program: str
    recipe: dict[str, Any]
    target: str


def add_program(package: Any, recipe: dict[str, Any], target: Any) -> None:
    match recipe:
        case {"tutorial": step}:
            package.add(*_tutorial(step, target), base_name="matmul")
        case {"seeds": seeds, "automatic": automatic}:
            from support.random_nests import Case

            for seed in seeds:
                case = Case(seed, target)
                plans = [case.plan]
                if automatic:
                    plans = [milliner.autoschedule(x, target) for x in case.plan.schedule.nests]
                for number, plan in enumerate(plans):
                    package.add(plan, case.args, f"case{seed}_{number}")
        case {"file": file, "dims": dims}:
            package.add(milliner.from_onnx(file, dims=dims), base_name="model", target=target)
        case {"file": file}:
            package.add(milliner.es.Graph.read(file), base_name="graph", target=target)


def _tutorial(step: str, target: Any) -> tuple[Any, tuple[Any, ...]]:
    A = milliner.Array(milliner.Role.INPUT, shape=(300, 400))
    B = milliner.Array(milliner.Role.INPUT, shape=(400, 500))
    C = milliner.Array(milliner.Role.INPUT_OUTPUT, shape=(300, 500))
    nest = milliner.Nest((300, 500, 400))
    i, j, k = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        C[i, j] += A[i, k] * B[k, j]

    schedule, width = nest.create_schedule(), 2 * target.vector_bytes // 4
    plan = schedule.create_plan(target)
    if step == "vectorized":
        schedule.reorder(i, k, j)
        plan.vectorize(j)
    elif step == "register-tile":
        ii, jj = schedule.tile({i: 6, j: width})
        schedule.reorder(j, i, k, ii, jj)
        plan.cache(C, k)
        plan.kernelize(ii, jj)
    elif step == "packed":
        jj, kk = schedule.tile({j: 128, k: 256})
        ii, jjj = schedule.tile({i: 6, jj: width})
        schedule.reorder(j, k, i, jj, kk, ii, jjj)
        plan.cache(B, i)
        plan.cache(C, kk)
        plan.kernelize(ii, jjj)
        plan.parallelize(j)
    elif step == "automatic":
        plan = milliner.autoschedule(nest, target)
    return plan, (A, B, C)


def _compile(job: Job) -> dict[str, Any]:
    cpu, caches = TARGETS[job.target]
    package, start = milliner.Package(), _processor_seconds()
    try:
        add_program(package, job.recipe, milliner.Target(cpu, cache_sizes=caches))
        with tempfile.TemporaryDirectory() as folder:
            (built,) = package.build(
                "replay",
                milliner.Package.Format.MLIR_STATIC,
                platform=milliner.Package.Platform.LINUX,
                output_dir=folder,
            )
            seconds = _processor_seconds() - start
            return {"assembly": built.asm_filepath.read_text(), "seconds": seconds}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0]}


def _processor_seconds() -> float:
    """With those of LLVM's tools. Other work on the machine disturbs this less than the clock."""
    return sum(os.times()[:4])


def main() -> None:
    """Takes a list of jobs, each with the file for its result, as JSON on standard input."""
    warnings.simplefilter("ignore", milliner.ScheduleWarning)
    work = [(Job(*job), Path(file)) for job, file in json.load(sys.stdin)]
    for target in {job.target for job, _ in work}:  # So that no job pays for the first use.
        _compile(Job("", {"tutorial": "naive"}, target))
    for number, (job, file) in enumerate(work, 1):
        if sys.stderr.isatty():
            print(f"{number} of {len(work)}: {job.program}\033[K", end="\r", file=sys.stderr)
        file.with_suffix(".part").write_text(json.dumps(_compile(job)))
        file.with_suffix(".part").replace(file)


if __name__ == "__main__":
    main()
