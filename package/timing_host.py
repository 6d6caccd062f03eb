"""What timings taken on this machine depend on."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from milliner.dialects.machine import Machine
from milliner.dialects.target import Target
from milliner.dialects.target.host import host_cpu, host_machine, host_topology

_MAX_THREADS = 256  # As in the runtime.


@cache
def cpu_name() -> str:
    """A virtual machine may hide the model, so LLVM's name and the caches count too."""
    caches = "/".join(map(str, host_topology().cache_kilobytes))
    return f"{_brand()} ({host_cpu()}{f', {caches} KB' * bool(caches)})".strip()


def _brand() -> str:
    with suppress(OSError):
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.run(command, capture_output=True, text=True).stdout.strip()
        if found := re.search(r"model name\s*:(.*)", Path("/proc/cpuinfo").read_text()):
            return " ".join(found[1].split())
    return ""


def can_run(machine: Machine) -> bool:
    host = host_machine()
    return machine.architecture == host.architecture and {*machine.features} <= {*host.features}


def default_threads(target: Target | None = None) -> int:
    """As many as a library would use here, or as `target` has."""
    asked = os.environ.get("MILLINER_NUM_THREADS", "").strip()
    own = target.num_threads if target else 0
    return min(
        (int(asked) if asked.isdecimal() else 0) or own or Target.HOST.num_threads, _MAX_THREADS
    )
