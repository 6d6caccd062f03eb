"""Makes Milliner see another host. Python runs this file at start-up when its folder is on the
path, which is how `pytest --as-if` and `--cores` reach the processes that tests start.
"""

import os
import sys
from dataclasses import replace
from functools import cache
from importlib.machinery import PathFinder

# LLVM's name, the bytes in a vector, the vector registers, and the caches in kilobytes.
PROCESSORS = {
    "avx2": ("haswell", 32, 16, (32, 256, 8192)),
    "avx512": ("skylake-avx512", 64, 32, (32, 1024, 32768)),
}
PROCESSOR_VARIABLE, CORES_VARIABLE = "MILLINER_TEST_PROCESSOR", "MILLINER_TEST_CORES"


def disguise(host):
    """Instructions that the real processor lacks stay out, so the code still runs here."""
    real_machine, real_topology, changes = host.host_machine, host.host_topology, {}
    if processor := os.environ.get(PROCESSOR_VARIABLE):
        cpu, width, registers, caches = PROCESSORS[processor]

        @cache
        def machine():
            offered = {*real_machine().features} & {*host.processors.x86_features(cpu)}
            found = host.x86_machine(cpu, offered) if offered else real_machine()
            return replace(found, vector_bytes=width, vector_registers=registers)

        host.host_machine = machine
        changes |= {"cache_kilobytes": caches, "cache_lines": (64,) * len(caches)}
    if cores := int(os.environ.get(CORES_VARIABLE, 0)):
        changes |= {"cores": cores, "threads": cores}
        os.cpu_count = lambda: cores
    host.host_topology = lambda: replace(real_topology(), **changes)


class Finder:
    """Waits for the import, since some tests check which modules a program loads."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name != "milliner.dialects.target.host":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), disguise(module))
        return spec


sys.meta_path.insert(0, Finder)
