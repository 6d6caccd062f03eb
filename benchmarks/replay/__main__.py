"""Compile the same programs at two commits, and list each kernel whose assembly differs.

make replay BASE=main ONLY=quick
make replay ONLY='small tutorial/packed exported/resnet-18' TARGETS=neon
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from replay import assembly, programs
from replay.compilers import HOME, Compiler, Result
from replay.jobs import TARGETS, Job


def report(job: Job, old: Result, new: Result, folder: Path) -> Iterator[str]:
    """A line for each difference. The two listings and their diff go in `folder`."""
    for side, result in (("the base", old), ("the working tree", new)):
        if result.error:
            yield f"fails in {side}: {result.error}"
    if not old.error and not new.error:
        for change in assembly.changes(old.assembly, new.assembly):
            change.write(folder / job.target / job.program)
            yield str(change)


def times(old: float, new: float) -> str:
    return f"{old:6.1f} s -> {new:6.1f} s ({new / old - 1:+4.0%})" if old and new else ""


def main() -> int:
    parser = argparse.ArgumentParser("replay", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--base", default="HEAD", help="the commit to compare the working tree with")
    add("--only", nargs="*", default=[], help=f"quick, or GROUP[/PATTERN] of {[*programs.GROUPS]}")
    add("--targets", nargs="*", default=[], choices=[*TARGETS])
    add("--models", type=Path, default=HOME.parent / "models", help="holds PyTorch's exports")
    options = parser.parse_args()
    chosen = programs.chosen(options.only, options.models.absolute())
    jobs = [Job(*each, target) for each in chosen for target in options.targets or TARGETS]

    base, differences = Compiler.at(options.base), HOME / "differences"
    shutil.rmtree(differences, ignore_errors=True)
    olds, news = base.compile(jobs), Compiler.of_working_tree().compile(jobs)
    changed = 0
    for job, old, new in zip(jobs, olds, news, strict=True):
        lines = list(report(job, old, new, differences))
        changed += bool(lines)
        verdict = "DIFFERS" if lines else "same"
        print(f"{job.program:40} {job.target:7} {verdict:8}{times(old.seconds, new.seconds)}")
        print(*(f"    {line}\n" for line in lines), sep="", end="")
    both = [
        (a.seconds, b.seconds) for a, b in zip(olds, news, strict=True) if a.seconds * b.seconds
    ]
    total = times(sum(old for old, _ in both), sum(new for _, new in both))
    print(f"{changed} of {len(jobs)} builds differ from {options.base}. Processor time: {total}")
    if differences.exists():
        print(f"The assembly is in {differences}")
    return int(changed > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:  # It has said why.
        sys.exit(f"replay: {' '.join(map(str, error.cmd[:3]))} failed")
    except KeyboardInterrupt:
        sys.exit(130)
