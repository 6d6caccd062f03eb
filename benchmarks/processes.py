"""What must be measured in a process of its own: builds, first results and peak memory."""

import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cases import Case
from peers import PEERS

from milliner.package import disk_cache

_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # In the units of `ru_maxrss`.

# A child inherits its parent's peak, so the command starts from a small process.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_FIRST_RESULT = """
import os, pickle, sys, time
from milliner import load
from peers import PEERS
name, model, inputs = sys.argv[1], sys.argv[2], pickle.load(open(sys.argv[3], "rb"))
start = time.perf_counter()
if name == "Milliner":
    load(model).model(**inputs)
elif name in PEERS:
    PEERS[name](model, inputs, os.cpu_count())()
print(time.perf_counter() - start)
"""


def measure(*command: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command."""
    seconds, peak = _python(_METER, *command).split()
    return float(seconds), int(peak) / _MEGABYTE


def compile_case(
    case: Case, folder: Path, name: str = "model", flags: Sequence[str] = ()
) -> tuple[float, float]:
    dims = (f"--dim={dim}={size}" for dim, size in case.dims.items())
    milliner = Path(sys.executable).with_name("milliner")
    with tempfile.TemporaryDirectory() as cache:  # It has the runtime, and no kernels.
        for kept in disk_cache.cache_folder().glob("*/"):
            if kept.name != disk_cache.KERNELS:
                Path(cache, kept.name).symlink_to(kept)
        cold = "env", f"MILLINER_CACHE_DIR={cache}", milliner, "compile"
        return measure(*cold, case.model, "-o", folder, f"--name={name}", *dims, *flags)


def first_results(case: Case, folder: Path) -> dict[str, float]:
    """Seconds from opening the model to its first result, with the imports already done."""
    compile_case(case, folder)
    inputs = _saved_inputs(case, folder)
    models = {"Milliner": folder / "model.hat", **dict.fromkeys(PEERS, case.model)}
    runs = [
        {n: float(_python(_FIRST_RESULT, n, m, inputs)) for n, m in models.items()}
        for _ in range(5)
    ]
    return {name: statistics.median(run[name] for run in runs) for name in models}


def peak_memories(case: Case, folder: Path) -> tuple[float, float]:
    """The megabytes of the whole C example, and those that ONNX Runtime adds to a process."""
    compile_case(replace(case, dims={}), folder, "minilm")
    source = Path(__file__).parent.parent / "examples" / "minilm" / "embed.c"
    link = [f"-I{folder}", folder / "minilm.so", f"-Wl,-rpath,{folder}", "-lm"]
    subprocess.run(["cc", source, *link, "-o", folder / "embed"], check=True)
    inputs = _saved_inputs(case, folder)
    idle, running = (
        measure(sys.executable, "-c", _FIRST_RESULT, name, case.model, inputs)[1]
        for name in ("nothing", "ONNX Runtime")
    )
    tokens = [7592] * case.dims["sequence_length"]
    return measure(folder / "embed", *tokens)[1], running - idle


def _saved_inputs(case: Case, folder: Path) -> Path:
    (path := folder / "inputs.pickle").write_bytes(pickle.dumps(case.inputs()))
    return path


def _python(script: str, *arguments: object) -> str:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
