"""The standard pipeline. A name that is not one of Milliner's passes is an upstream one."""

from collections.abc import Sequence

UPSTREAM: Sequence[str] = (
    "upstream-to-linalg",
    "upstream-to-es",
    "upstream-to-loops",
    "upstream-to-nest",
)

GRAPH: Sequence[str] = (
    "es-infer-shapes",
    "es-dce",
    "es-fold-constants",
    "es-cse",
    "es-expand-operators",
    "es-recognise-norms",
    "es-simplify",
    "es-recognise-gelu",
    "es-recognise-silu",
    "es-recognise-softmax",
    "es-recognise-attention",
    "es-push-slices",
    "es-simplify",
    "es-fold-constants",
    "es-fold-into-weights",
    "es-merge-matmuls",
    "es-cse",
)

KERNELS: Sequence[str] = (
    "es-expand-operators",
    "es-define-kernels",
    "es-choose-codes",
    "es-move-codes",
    "es-multiply-codes",
    "es-move-codes",
    "es-cse",
    "es-place-state",
    "es-use-winograd",
    "es-separate-padding",
    "es-pack-weights",
    "es-share-tables",
    "es-halve-weights",
    "es-fuse",
    "es-choose-layouts",
    "es-to-nest",
    "nest-gather-size-checks",
    "nest-apply-tuning",
    "nest-autoschedule",
)

LOOPS: Sequence[str] = (
    "fold-memref-alias-ops",
    "nest-inline",
    "nest-check-order",
    "nest-apply-schedule",
    "nest-sink-temporaries",
    "nest-place-caches",
    "nest-fill-caches",
    "nest-pack-arrays",
    "nest-check-plan",
    "nest-block-sums",
    "nest-collapse-loops",
    "nest-specialize",
    "nest-shrink-temporaries",
    "nest-pad-tiles",
    "nest-split-borders",
    "nest-split-loops",
    "nest-transpose-loads",
    "nest-expand-math",
    "nest-vectorize",
    "nest-divide-unsigned",
    "nest-fuse-multiply-add",
    "nest-unroll",
    "cse",
    "canonicalize",
    "cse",
)

TASKS: Sequence[str] = ("nest-group-phases", "nest-plan-arena", "nest-profile", "nest-merge-phases")

LLVM: Sequence[str] = (
    "llvm-compute-sizes",
    "debug-compare",
    "llvm-hand-over",
    "llvm-commit-state",
    "llvm-add-entries",
    "llvm-find-overlaps",
    "llvm-outline-parallel",
    "llvm-read-random-state",
    "llvm-place-temps",
    "llvm-place-constants",
    "llvm-open-windows",
    "llvm-record-failures",
    "llvm-call-libm",
    "llvm-round-bfloat16",
    "llvm-clamp-masks",
    "llvm-expand-extrema",
    "symbol-dce",
    "llvm-describe-functions",
    "expand-strided-metadata",
    "lower-affine",
    "convert-vector-to-llvm",
    "convert-scf-to-cf",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
    "llvm-mark-noalias",
)

STAGES = {
    "upstream": UPSTREAM,
    "debug": ("debug-clone",),
    "graph": GRAPH,
    "kernels": KERNELS,
    "loops": LOOPS,
    "tasks": TASKS,
    "llvm": LLVM,
}

STANDARD = tuple(name for stage in STAGES.values() for name in stage)

# From here on, a pass looks at one kernel at a time, or at its declaration.
FROM_KERNELS = STANDARD[STANDARD.index("nest-autoschedule") :]

FOR_ANY_MACHINE = (*UPSTREAM, *STAGES["debug"], *GRAPH)

# Here a graph is as it was written, less its dead code, repeats and constant arithmetic.
PLUGINS_GO_BEFORE = "es-expand-operators"

# The lowering passes that a program can do without. `milliner verify` adds them back one by one.
OPTIONAL = (
    "nest-specialize",
    "nest-pad-tiles",
    "nest-split-borders",
    "nest-split-loops",
    "nest-transpose-loads",
    "nest-vectorize",
    "nest-expand-math",
    "nest-divide-unsigned",
    "nest-fuse-multiply-add",
    "nest-unroll",
    *TASKS,
)
