"""The attributes that carry a plan on `scf.for` loops, and facts about functions and calls."""

from dataclasses import dataclass

from mlir import ir

from milliner.dialects.navigate import enclosing

UNROLL = "nest.unroll"
UNROLL_BELOW = "nest.unroll_below"  # Unroll where the loop has fewer trips than this.
LLVM_UNROLLS = "loop_annotation"  # What `nest-unroll` puts in the place of those two.
VECTORIZE = "nest.vectorize"
FETCH_AHEAD = "nest.fetch_ahead"
INDEPENDENT = "nest.independent"
PARALLEL = "nest.parallel"  # Holds a `Sharing`.
COLLAPSE = "nest.collapse"  # Joins the parallel loop directly around it.
IN_TURN = "nest.in_turn"  # On the store of a reduction: the lanes of a vector take turns at it.

NAME = "nest.name"  # On a temporary or constant: what messages call it.
PADDED = "nest.padded"  # On a temporary: the lanes past the end of a vector loop hold nothing.
MOST_BYTES = "nest.most_bytes"  # On a temporary of a run-time size: its bound, perhaps infinite.
DISJOINT = "nest.disjoint"  # On a view of an arena: no other in use overlaps it.

BOUNDS = "nest.bounds"  # On an op that gives a factor of a product: its `Integers`.

KEEPS_ORDER = "nest.keeps_order"  # On a schedule: its maker has proved that it changes no result.

PRECISE = "nest.precise"  # On a function: neither reorder sums nor fuse multiply-adds.
CHOSEN = "nest.chosen"  # On a function: values for the knobs of its automatic schedules.
ESTIMATE = "nest.estimate"  # On a function that was scheduled automatically: an `Estimate`.
REPEATED = "nest.repeated"  # On a kernel: a loop calls it, so the pool is likely to be awake.
SEPARATE = "nest.separate"  # On a kernel that is compiled apart, and on its declaration.
THREADED = "nest.threaded"  # On such a kernel: it has a parallel loop.
TASKS = "nest.tasks"  # On a kernel that is one parallel loop with bounds as arguments: its trips.
STEPS = "milliner.steps"  # On a graph whose state grows, and its kernels: most calls add one row.
PLAIN = "milliner.plain"  # On a function: compile it as written, to check the optimised one by.
OVERWRITES = (
    "milliner.overwrites"  # On an `es.scatter` or a kernel: it writes straight into its operand.
)
OUTPUTS = "nest.outputs"  # On a kernel call: its last so many operands are written, others read.
WORK = "nest.work"  # On a kernel call: a `Work`.
PHASE = "nest.phase"  # On a kernel call: calls with the same number may run side by side.
CHAIN = "nest.chain"  # On a kernel call: those of a phase with the same number run in turn.


@dataclass(frozen=True)
class Sharing:
    """How threads share a loop."""

    dynamic: bool = False
    max_threads: int | None = None


@dataclass(frozen=True)
class Work:
    """What a kernel must do at the least: arithmetic in its products, and traffic."""

    flops: int
    bytes: int
    formulas: tuple[str, ...] | None = None  # For both, if they are those of typical sizes.


@dataclass(frozen=True)
class Estimate:
    strategies: tuple[str, ...] = ()
    cycles: float = 0.0


def is_precise(operation: ir.Operation) -> bool:
    """Whether the floating-point operations around here must happen as written."""
    function = enclosing(operation, "func.func")
    return function is not None and PRECISE in function.attributes
