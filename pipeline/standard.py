"""The standard pipeline. A name that is not one of Milliner's passes is an upstream one."""

from collections.abc import Sequence

GRAPH: Sequence[str] = (
    "es-dce",
    "es-fold-constants",
    "es-cse",
    "es-recognise-layer-norm",
    "es-simplify",
    "es-recognise-gelu",
    "es-recognise-attention",
    "es-simplify",
    "es-fold-constants",
    "es-merge-matmuls",
    "es-cse",
)

KERNELS: Sequence[str] = ()

LOOPS: Sequence[str] = ()

TASKS: Sequence[str] = ()

LLVM: Sequence[str] = (
    "debug-compare",
    "llvm-add-entries",
    "llvm-find-overlaps",
    "llvm-outline-parallel",
    "llvm-place-temps",
    "llvm-place-constants",
    "llvm-record-failures",
    "llvm-call-libm",
    "symbol-dce",
    "llvm-describe-functions",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-vector-to-llvm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
    "llvm-mark-noalias",
)

STANDARD = ("debug-clone", *GRAPH, *KERNELS, *LOOPS, *TASKS, *LLVM)
