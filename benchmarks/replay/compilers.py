"""The compiler of a commit or of the working tree, and the results that are kept for it."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from replay.jobs import Job

ROOT = Path(__file__).absolute().parents[2]
HOME = ROOT / "build" / "replay"

_RECIPES = (Path(__file__).with_name("jobs.py"), ROOT / "test" / "support" / "random_nests.py")


@dataclass(frozen=True)
class Result:
    assembly: str = ""
    seconds: float = 0
    error: str = ""


@dataclass(frozen=True)
class Compiler:
    results: Path
    installed: Path | None = None  # Takes the place of the environment's own Milliner.

    @staticmethod
    def of_working_tree() -> Compiler:
        shutil.rmtree(results := HOME / "working-tree", ignore_errors=True)
        return Compiler(results)

    @staticmethod
    def at(revision: str) -> Compiler:
        """Installed by pip, since only a commit itself knows where its files go."""
        commit = _git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        folder = HOME / commit.decode().strip()
        if not (installed := folder / "installed").exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                archive, staged = _git("archive", folder.name), Path(scratch, "staged")
                subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
                pip = [sys.executable, "-m", "pip", "install", "--quiet", "--quiet", "--no-deps"]
                subprocess.run([*pip, "--target", staged, scratch], check=True)
                staged.rename(installed)
        return Compiler(folder / "results", installed)

    def compile(self, jobs: Sequence[Job]) -> list[Result]:
        self.results.mkdir(parents=True, exist_ok=True)
        files = [self.results / f"{_key(job)}.json" for job in jobs]
        pairs = zip(jobs, files, strict=True)
        if missing := [(job, str(file)) for job, file in pairs if _read(file).error]:
            path = filter(None, [self.installed, ROOT / "benchmarks", ROOT / "test"])
            subprocess.run(
                [sys.executable, "-P", "-m", "replay.jobs"],
                input=json.dumps(missing).encode(),
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))},
                check=False,  # After a crash, the results so far are still worth seeing.
            )
        return list(map(_read, files))


def _read(file: Path) -> Result:
    if not file.exists():
        return Result(error="the compiler's process ended before it had a result")
    return Result(**json.loads(file.read_text()))


def _key(job: Job) -> str:
    sources = [*_RECIPES, *([Path(job.recipe["file"])] if "file" in job.recipe else [])]
    return hashlib.sha256(repr((job, [*map(_digest, sources)])).encode()).hexdigest()[:32]


@cache
def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
