import os
import runpy
import sys
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--as-if", choices=["avx2", "avx512"], help="pretend to be on this processor")
    parser.addoption("--cores", type=int, help="pretend to have this many cores")


def pytest_configure(config):
    processor, cores = config.getoption("--as-if"), config.getoption("--cores")
    folder = str(Path(__file__).parent / "support" / "other_host")
    if not (processor or cores) or folder in sys.path:  # A worker of `-n` has inherited it.
        return
    assert "milliner.dialects.target.host" not in sys.modules
    names = runpy.run_path(f"{folder}/sitecustomize.py")
    os.environ[names["PROCESSOR_VARIABLE"]] = processor or ""
    if cores:
        os.environ[names["CORES_VARIABLE"]] = os.environ["MILLINER_NUM_THREADS"] = str(cores)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.getenv("PYTHONPATH")]))
    sys.path.append(folder)


@pytest.fixture(autouse=True)
def _forget_operators():
    """A script's operators are known by name to the whole process, so each test's go with it."""
    from milliner.dialects.es.custom import declarations

    unclaimed, alive = list(declarations._unclaimed), set(declarations.LIVE)
    yield
    declarations._unclaimed[:] = unclaimed
    declarations.LIVE.intersection_update(alive)
