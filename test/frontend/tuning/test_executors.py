"""Searches on other executors, and searches that are cut short."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from support import tuning
from support.tuning import Rigged, check_scale, retimed, statuses, tiled_scale

import milliner as acc

ENOUGH = 600
TILES = range(4, 52, 4)

# It has no guard for `__main__`, as users' scripts do not.
SCRIPT = """
import milliner as acc
from support.tuning import check_scale, tiled_scale
plan, args, tile = tiled_scale()
result = acc.tune(plan, args, 600, parameters={tile: range(1, 999)}, record="record.json")
check_scale(result, args)
print(result.interrupted, sum(trial.status == "ok" for trial in result.trials))
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def candidates_in(record):
    entries = json.loads(record.read_text())["entries"] if record.exists() else []
    return sum(len(entry["candidates"]) for entry in entries)


def test_a_dask_worker_is_killed_midway(tmp_path):
    (plan, args, tile), record = tiled_scale(20_000), tmp_path / "record.json"
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        local_directory=str(tmp_path),
    )
    with cluster, Client(cluster) as client:
        processes, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            wait_until(lambda: candidates_in(record))
            wait_until(
                lambda: killed.extend(w for w, n in client.processing().items() if n) or killed
            )
            os.kill(processes[killed[0]], signal.SIGKILL)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        options = {"parameters": {tile: TILES}, "record": record, "threads": 1}
        result = acc.tune(plan, args, ENOUGH, executor=client.get_executor(), **options)
        assert killed
        killer.join()
        assert killed[0] not in client.nthreads()
        with pytest.raises(acc.InputError, match=r"client\.get_executor\(\)"):
            acc.tune(plan, args, executor=client, **options)
    assert statuses(result) == dict.fromkeys(TILES, "ok")
    check_scale(result, args)


def test_a_pool_that_breaks_leaves_the_best_so_far(tmp_path):
    (plan, args, tile), record = tiled_scale(), tmp_path / "record.json"
    options = {"parameters": {tile: range(1, 999)}, "record": record}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        worker = pool.submit(os.getpid).result()

        def kill():
            wait_until(lambda: candidates_in(record))
            os.kill(worker, signal.SIGKILL)

        threading.Thread(target=kill).start()
        with pytest.warns(RuntimeWarning, match="tuning ended early"):
            check_scale(acc.tune(plan, args, ENOUGH, executor=pool, **options), args)
        with pytest.raises(acc.TuningError, match="the executor takes no more tasks"):
            acc.tune(plan, args, ENOUGH, executor=pool, **options)


def test_timings_from_different_cpus_are_never_compared(tmp_path):
    """The second CPU is far faster, and ranks the candidates the other way round."""
    ranks = defaultdict(lambda: len(ranks))
    seconds = {
        "first": lambda code: 1e-3 * (1 + ranks[code]),
        "second": lambda c: 1e-6 / (1 + ranks[c]),
    }

    def on_two_cpus(answer, number):
        cpu = "second" if number > 2 and number % 2 else "first"
        return retimed(replace(answer, cpu=cpu), seconds[cpu])

    (plan, args, tile), record = tiled_scale(), tmp_path / "record.json"
    with Rigged(on_two_cpus) as executor:
        options = {"parameters": {tile: TILES[:4]}, "record": record, "executor": executor}
        result = acc.tune(plan, args, ENOUGH, **options)
    assert result.seconds == pytest.approx(1e-3, rel=0.01)
    assert {(t.cpu, t.seconds > 1e-4) for t in result.trials} == {
        ("first", True),
        ("second", False),
    }
    for entry in json.loads(record.read_text())["entries"]:
        timings = [pair for heat in entry["heats"] for pair in heat["seconds"].items()]
        assert timings and all(time == seconds[entry["cpu"]](code) for code, time in timings)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_search_that_is_ended_keeps_its_record_and_leaves_nothing_else(ending, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (scratch := tmp_path / "scratch").mkdir()
    paths = filter(None, [str(Path(tuning.__file__).parents[1]), os.getenv("PYTHONPATH")])
    settings = {"TMPDIR": str(scratch), "PYTHONPATH": os.pathsep.join(paths)}
    with subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:
        try:
            wait_until(lambda: candidates_in(tmp_path / "record.json"))
        finally:
            os.killpg(script.pid, ending)
        printed = script.communicate()[0]
    if ending == signal.SIGINT:
        assert printed == f"True {candidates_in(tmp_path / 'record.json')}\n"
    wait_until(lambda: not any(scratch.iterdir()))  # The helpers delete it as they end.
    plan, args, tile = tiled_scale()
    grid = {tile: range(1, 999)}
    check_scale(acc.tune(plan, args, 0, parameters=grid, record=tmp_path / "record.json"), args)
