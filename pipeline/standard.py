"""The standard pipeline. A name that is not one of Milliner's passes is an upstream one."""

from collections.abc import Sequence

GRAPH: Sequence[str] = ()

KERNELS: Sequence[str] = ()

LOOPS: Sequence[str] = ()

TASKS: Sequence[str] = ()

LLVM: Sequence[str] = ()

STANDARD = (*GRAPH, *KERNELS, *LOOPS, *TASKS, *LLVM)
