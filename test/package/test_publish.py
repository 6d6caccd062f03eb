"""A build that fails, is killed or has company leaves a whole package."""

import errno
import itertools
import os
import resource
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from support.packages import affine_graph, build_ir, package_files, run

import milliner
from milliner.package import build
from milliner.package.publish import Symlink, publish
from milliner.package.settle import settled

BUILD = """
import sys
from support.packages import affine_graph, build_ir
for _ in range(int(sys.argv[4])):
    build_ir(affine_graph(f"f{sys.argv[3]}", sys.argv[3]), sys.argv[1], sys.argv[2])
"""


def build_in_child(folder, name, addend, times=1, before="", **options):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return run(
        sys.executable,
        "-c",
        before + BUILD,
        folder,
        name,
        addend,
        times,
        env=environment,
        **options,
    )


def addend_of(hat):
    """The header names the function after its addend, so this fails on a mixed package."""
    library = milliner.load(hat)
    (name,) = library
    assert library[name](np.zeros(1000, np.float32))[0] == int(name[1:])
    return int(name[1:])


def contents(folder):
    return {file.name: file.read_bytes() if file.is_file() else None for file in folder.iterdir()}


def test_a_build_killed_midway(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    hat = build_ir(affine_graph("f1", 1), tmp_path / "out")
    kill_after_the_library = """
import os, pathlib
replace = pathlib.Path.replace
def dying(self, target):
    replace(self, target)
    if target.name == "pack.so": os.kill(os.getpid(), 9)
pathlib.Path.replace = dying
"""
    assert (
        build_in_child(hat.parent, "pack", 2, before=kill_after_the_library, check=False).returncode
        == -9
    )
    assert addend_of(hat) == 1
    assert addend_of(build_ir(affine_graph("f3", 3), hat.parent)) == 3
    assert contents(hat.parent).keys() == package_files("pack", ".so")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("fault", ["killed", "raised"])
def test_a_fault_at_any_step_of_publishing(fault, tmp_path):
    new = [tmp_path / name for name in ("p.so", "p.a", "p.hat")]
    for file in new:
        file.write_text("new")
    outcomes = []
    for step in itertools.count():
        folder = tmp_path / str(step)
        folder.mkdir()
        for name in ("p.so", "p.hat", "p.gone"):
            (folder / name).write_text("old")
        (folder / "p.link").symlink_to("p.gone")
        if not (child := os.fork()):
            _publish_with_a_fault(new, folder, step, fault)
        status = os.waitpid(child, 0)[1]
        with settled(folder, "p"):
            found = {x.name: x.read_text() for x in [*folder.glob("p.*"), *folder.glob("below/*")]}
        assert (folder / "p.link").is_symlink()
        assert found in (
            dict.fromkeys(["p.so", "p.hat", "p.gone", "p.link"], "old"),
            dict.fromkeys(["p.so", "p.a", "p.hat", "p.link", "p.copy"], "new"),
        )
        outcomes.append(found["p.hat"])
        if status == 0:
            break
    assert outcomes.count("old") > 10 and outcomes[-1] == "new"


def _publish_with_a_fault(files, folder, step, fault):
    """Every operation on a file raises an audit event. Ends with 0 only if there was no fault."""
    steps = itertools.count()

    def strike(event, _arguments):
        if event.startswith(("open", "os.", "shutil.")) and next(steps) == step:
            if fault == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(strike)
    try:
        others = {"p.gone": None, "p.link": Symlink("p.a"), "below/p.copy": files[0]}
        publish(files, folder, "p", {}, others)
    finally:
        os._exit(int(next(steps) > step))


def test_a_full_disk(tmp_path, monkeypatch):
    """Files may grow to 1,000 bytes: first for the whole build, then only for its last step."""
    hat = build_ir(affine_graph("f1", 1), tmp_path)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)

    def on_a_full_disk(function):
        def limited(*arguments):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            try:
                return function(*arguments)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

        return limited

    with pytest.raises(milliner.BuildError, match="cannot write in this folder: File too large"):
        on_a_full_disk(build_ir)(affine_graph("f2", 2), tmp_path)
    monkeypatch.setattr(build, "publish", on_a_full_disk(publish))
    with pytest.raises(milliner.BuildError, match=f"{tmp_path}: cannot write in this folder"):
        build_ir(affine_graph("f2", 2), tmp_path)
    assert contents(tmp_path) == before and addend_of(hat) == 1


def test_builds_into_one_folder_from_a_cold_cache(tmp_path, monkeypatch):
    hat = build_ir(affine_graph("f0", 0), tmp_path / "out")
    monkeypatch.setenv("MILLINER_CACHE_DIR", str(tmp_path / "cache"))
    with ThreadPoolExecutor() as pool:
        jobs = [("pack", 1), ("pack", 2), ("other", 3)]
        builds = [pool.submit(build_in_child, hat.parent, name, addend, 4) for name, addend in jobs]
        while not all(each.done() for each in builds):
            assert addend_of(hat) in (0, 1, 2)
            wait(builds, timeout=0.02)
        for each in builds:
            each.result()
    assert addend_of(hat) in (1, 2) and addend_of(hat.with_stem("other")) == 3
    assert contents(hat.parent).keys() == package_files("pack", ".so") | package_files(
        "other", ".so"
    )


def test_a_damaged_or_impossible_cache_is_no_obstacle(tmp_path, monkeypatch):
    monkeypatch.setenv("MILLINER_CACHE_DIR", str(tmp_path / "cache"))
    build_ir(affine_graph("f1", 1), tmp_path)
    next((tmp_path / "cache").rglob("runtime.o")).write_bytes(b"damaged")
    assert addend_of(build_ir(affine_graph("f2", 2), tmp_path)) == 2
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert addend_of(build_ir(affine_graph("f3", 3), tmp_path)) == 3
