"""The ops of the `nest` dialect.

A `nest.schedule` holds the logic, as `nest.nest` ops, and then the transformations, which name
loops by handle. The logic is never touched: with the transformations left out, the nests run one
after another in their plain order, and that is the meaning that a schedule must keep.

Logic is `arith`, `math`, `scf.if`, `scf.for`, `func.call`, `affine.apply` and `memref` loads,
stores and views. Every loop counts from zero in steps of one.
"""

from collections.abc import Sequence
from functools import cache

from mlir import ir
from mlir.ir import Attribute, Block, Type, Value

from milliner.dialects.constants import constant_array
from milliner.dialects.errors import InputError
from milliner.dialects.interface import Status
from milliner.dialects.kit import Constraint, Op, op, operand, region, result, result_type, view
from milliner.dialects.navigate import operations, producer, users
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.size import Size, Symbol


def _exactly(name: str) -> Constraint:
    return Constraint(name, cache(lambda found: str(found) == name))


INDEX = _exactly("index")
BOOL = _exactly("i1")
LOOP = _exactly("!nest.loop")
SPACE = _exactly("!nest.space")
BUFFER = Constraint("a ranked memref", lambda found: isinstance(found, ir.MemRefType))


def _handles(*names: str) -> list[Type]:
    return [ir.Type.parse(f"!nest.{name}") for name in names]


def _at_least(least: int, **attributes: int | None) -> None:
    for name, number in attributes.items():
        if number is not None and number < least:
            raise InputError(f"'{name}' must be at least {least}, not {number}")


# Buffers and failure.


@op("nest")
class Constant(Op):
    """A read-only, dense buffer. `value` holds its elements, or names them by digest."""

    value: Attribute
    type: Type = result_type()
    buffer: Value = result()

    def check(self) -> None:
        if not BUFFER.accepts(self.type) or not self.type.has_static_shape:
            raise InputError(f"a constant is a memref of fixed shape, not {self.type}")
        constant_array(self.value, self.type.shape, ScalarType.from_mlir(self.type.element_type))


@op("nest")
class Window(Op):
    """The elements of a flat buffer from `start` on, as a buffer of their own."""

    buffer: Value = operand(BUFFER)
    start: int
    type: Type = result_type()
    part: Value = result()

    def check(self) -> None:
        whole = self.buffer.type
        lengths = [x.shape[0] for x in (whole, self.type) if BUFFER.accepts(x) and x.rank == 1]
        flat = [ir.MemRefType.get([max(length, 0)], whole.element_type) for length in lengths]
        if flat != [whole, self.type] or not 0 <= self.start <= lengths[0] - lengths[1]:
            raise InputError(f"{whole} holds no {self.type} at {self.start}")


@op("nest")
class Temp(Op):
    """A dense scratch buffer that lives to the end of its block, private to each run of it."""

    type: Type = result_type()
    sizes: Sequence[Value] = operand(INDEX, default=())
    zeroed: bool = False
    buffer: Value = result()

    def check(self) -> None:
        if not BUFFER.accepts(self.type):
            raise InputError(f"a temporary is a memref, not {self.type}")
        if sum(size < 0 for size in self.type.shape) != len(self.sizes):
            raise InputError(f"needs one size for each '?' in {self.type}")


@op("nest")
class OpenSize(Op):
    """The value of a formula over the named sizes of the function around it."""

    size: int | Size
    value: Value = result()

    def infer(self) -> list[Type]:
        return [ir.IndexType.get()]


@op("nest")
class BindSize(Op):
    """Give the named `size` a value, for the rest of the block. One out of its bounds fails."""

    value: Value = operand(_exactly("i64"))
    size: Size

    @property
    def symbol(self) -> Symbol:
        assert isinstance(self.size.atom, Symbol)
        return self.size.atom

    def check(self) -> None:
        if not isinstance(self.size, Size) or not isinstance(self.size.atom, Symbol):
            raise InputError(f"binds one named size, not {self.size}")


@op("nest")
class RequireSize(Op):
    """If `size` is negative, nothing more runs, and the call from C ends with `BAD_SIZE`."""

    size: int | Size
    message: str


@op("nest")
class HandOver(Op):
    """Copy a flat `buffer` into memory that the caller frees, and put its address in `slot`."""

    buffer: Value = operand(BUFFER)
    slot: Value = operand(BUFFER)


@op("nest")
class Commit(Op):
    """Unless the call has failed, copy a flat `buffer` into a flat `part` of its state.

    Both are cut into so many `rows`, and each goes to the start of its like.
    """

    buffer: Value = operand(BUFFER)
    part: Value = operand(BUFFER)
    rows: Value = operand(INDEX)


@op("nest")
class Restore(Op):
    """If the call has failed, undo a scatter at `indices` into a `part` of its state."""

    indices: Value = operand(BUFFER)
    old: Value = operand(BUFFER)
    part: Value = operand(BUFFER)


@op("nest")
class Require(Op):
    """Unless `condition` holds, the call from C ends with `status`.

    Execution goes on, so the code that follows must be harmless either way.
    """

    condition: Value = operand(BOOL)
    status: Status

    def check(self) -> None:
        if self.status is Status.OK:
            raise InputError("OK is not a failure")


@op("nest")
class IsWell(Op):
    """Whether no requirement has failed so far in the call from C."""

    value: Value = result()

    def infer(self) -> list[Type]:
        return [ir.IntegerType.get_signless(1)]


@op("nest", "next_random_state")
class NextRandomState(Op):
    """Writes the package's seed, and the number of calls before this one that have read it."""

    buffer: Value = operand(BUFFER)

    def check(self) -> None:
        if str(self.buffer.type) != "memref<2xi64>":
            raise InputError(f"fills a memref<2xi64>, not {self.buffer.type}")


# Logic and schedule.


@op("nest")
class Schedule(Op):
    """Run the nests in `body`, as the transformations there say."""

    body: Block = region()

    def drop_transformations(self) -> None:
        """Leave the nests to run in turn, in their plain order or in one that was accepted."""
        for operation in reversed(operations(self.body)):
            if isinstance(step := view(operation), Accept):
                return
            if isinstance(step, Step) and not isinstance(step, Nest):
                operation.erase()


class Step(Op):
    """An op that belongs directly in a `nest.schedule`."""

    def check_in_place(self) -> None:
        if self.operation.parent.name != Schedule.NAME:
            raise InputError(f"belongs directly in a {Schedule.NAME}")


@op("nest")
class Nest(Step):
    """Run `body` at each point of a box. `space` names its loops as a whole."""

    extents: Sequence[Value] = operand(INDEX)
    space: Value = result()
    loops: Sequence[Value] = result()
    body: Block = region()

    def infer(self) -> list[Type]:
        return _handles("space", *["loop"] * len(self.extents))

    def block_arguments(self) -> list[Type]:
        return [extent.type for extent in self.extents]


@op("nest")
class Split(Step):
    """Replace `loop` with `outer * by + inner`. Iterations past its end do nothing."""

    loop: Value = operand(LOOP)
    by: int
    outer: Value = result()
    inner: Value = result()

    def check(self) -> None:
        _at_least(1, by=self.by)

    def infer(self) -> list[Type]:
        return _handles("loop", "loop")


@op("nest")
class Pad(Step):
    """Replace `loop` with one that starts with `by` empty iterations."""

    loop: Value = operand(LOOP)
    by: int
    padded: Value = result()

    def check(self) -> None:
        _at_least(0, by=self.by)

    def infer(self) -> list[Type]:
        return _handles("loop")


@op("nest")
class Skew(Step):
    """Replace `loop` with one over `loop + reference`.

    The triangular edges that have fewer than `unroll_below` trips are unrolled.
    """

    loop: Value = operand(LOOP)
    reference: Value = operand(LOOP)
    unroll_below: int = 0
    skewed: Value = result()

    def check(self) -> None:
        _at_least(0, unroll_below=self.unroll_below)
        if self.loop == self.reference:
            raise InputError("a loop cannot be skewed by itself")

    def infer(self) -> list[Type]:
        return _handles("loop")


@op("nest")
class Order(Step):
    """Give all the loops of one space their order, outermost first."""

    loops: Sequence[Value] = operand(LOOP)


@op("nest")
class Fuse(Step):
    """Merge the first `depth` loops of several spaces, position by position, into `loops`.

    Next comes `selector`, whose n-th iteration runs the n-th space over its remaining loops.
    Those keep their handles. A shorter loop ends with empty iterations.
    """

    spaces: Sequence[Value] = operand(SPACE)
    depth: int
    space: Value = result()
    selector: Value = result()
    loops: Sequence[Value] = result()

    def check(self) -> None:
        _at_least(0, depth=self.depth)
        if not self.spaces or len(set(self.spaces)) != len(self.spaces):
            raise InputError("needs one or more spaces, each once")

    def infer(self) -> list[Type]:
        return _handles("space", "loop", *["loop"] * self.depth)


@op("nest")
class Inline(Step):
    """Compute each element that the nest of `space` stores where a later nest loads it."""

    space: Value = operand(SPACE)

    def check_in_place(self) -> None:
        super().check_in_place()
        nest = producer(self.space, Nest)
        if not nest or len(users(self.space)) > 1 or any(map(users, nest.loops)):
            raise InputError("takes the space of one nest, which no other step may name")


@op("nest")
class ComputeAt(Step):
    """Run the nest of `space` at the start of each iteration of `loop`, for what that one reads.

    The temporaries that it writes then hold only so much. If it `slides`, they keep what earlier
    iterations computed, and each adds what is new. From here on, the nest's loops cover that part,
    and `loop` and those around it stay as they are. Place the last producer first.
    """

    space: Value = operand(SPACE)
    loop: Value = operand(LOOP)
    slides: bool = False


@op("nest")
class Accept(Step):
    """Assert that the order which `space` has by now is meant, whatever its plain one computes."""

    space: Value = operand(SPACE)


@op("nest")
class Auto(Step):
    """Leave the transformations and the plan of some spaces to `nest-autoschedule`.

    It asserts that the first `shared` loops of all the spaces have the same lengths and may be
    fused, and that their iterations are then independent. A space is a nest's or another auto's.
    With none shared, they are a pipeline. No more than `threads` will run.
    """

    spaces: Sequence[Value] = operand(SPACE)
    shared: int = 0
    threads: int | None = None
    space: Value = result()

    def check(self) -> None:
        _at_least(0, shared=self.shared)
        _at_least(1, spaces=len(self.spaces), threads=self.threads)

    def check_in_place(self) -> None:
        super().check_in_place()
        for space in self.spaces:
            nest, inner = producer(space, Nest), producer(space, Auto)
            handles = [*nest.loops] if nest else []
            if not (nest or inner) or len(users(space)) > 1 or any(map(users, handles)):
                raise InputError("takes nests and other autos, which no other step may name")
            if (inner.shared if inner else len(handles)) < self.shared:
                raise InputError(f"each space needs at least {self.shared} shared loops")

    def infer(self) -> list[Type]:
        return _handles("space")


# Plan. None of these changes the result: a request that would is dropped, with a warning.


@op("nest")
class Unroll(Step):
    """Unroll `loop` fully."""

    loop: Value = operand(LOOP)


@op("nest")
class Vectorize(Step):
    """Run the iterations of `loop` in the lanes of vector registers."""

    loop: Value = operand(LOOP)


@op("nest")
class FetchAhead(Step):
    """If `loop` is vectorized, prefetch along each large array that it steps through."""

    loop: Value = operand(LOOP)


@op("nest")
class Parallel(Step):
    """Share the iterations of adjacent `loops` among threads; `dynamic` ones go on demand."""

    loops: Sequence[Value] = operand(LOOP)
    dynamic: bool = False
    max_threads: int | None = None

    def check(self) -> None:
        _at_least(1, loops=len(self.loops), max_threads=self.max_threads)


@op("nest")
class Independent(Step):
    """Assert that no iteration of `loop` touches what another writes, where no analysis can."""

    loop: Value = operand(LOOP)


@op("nest")
class Cache(Step):
    """Work on a dense copy of the part of `array` that one run of `loop` touches.

    - `trigger`, a loop further out, is where the copy is made, for all the runs beneath it.
    - With `max_elements`, the cache sinks from `loop` to the first loop where it fits.
    - `axes` is the physical order, slowest first. Without it the compiler chooses.
    - `element` is the type in the copy, and must hold every value of `source`, the array's own.
    - A `thrifty` cache is skipped when the part is contiguous already.
    - With `double_buffer`, the copy is made one iteration ahead.

    A second cache of the same array, further in, copies from the first.
    """

    array: Value = operand(BUFFER)
    loop: Value = operand(LOOP)
    trigger: Value | None = operand(LOOP, default=None)
    max_elements: int | None = None
    axes: Sequence[int] | None = None
    source: ScalarType | None = None
    element: ScalarType | None = None
    thrifty: bool = False
    double_buffer: bool = False
    vectorize: bool = True

    def check(self) -> None:
        _at_least(1, max_elements=self.max_elements)
        if self.axes is not None and sorted(self.axes) != list(range(self.array.type.rank)):
            raise InputError(f"'axes' must name each of the array's {self.array.type.rank} once")
        if (self.source is None) != (self.element is None):
            raise InputError("'source' and 'element' go together")


@op("nest")
class Prefetch(Step):
    """After each run of the logic of `space`, start an element of `array` on its way to the cache.

    The affine map `at` gives its subscripts, from the logic's counters and then `values`.
    """

    space: Value = operand(SPACE)
    array: Value = operand(BUFFER)
    at: Attribute
    values: Sequence[Value] = operand(INDEX, default=())

    def check(self) -> None:
        if (nest := producer(self.space, Nest)) is None:
            raise InputError("takes the space of one nest")
        wanted = len(nest.loops) + len(self.values), self.array.type.rank
        at = self.at.value if isinstance(self.at, ir.AffineMapAttr) else None
        if at is None or (at.n_inputs, len(at.results)) != wanted:
            raise InputError("'at' must map {} indices to {}".format(*wanted))


@op("nest")
class Pack(Step):
    """Keep all of `array`, which is only read, in the order in which the loops read it.

    A constant is repacked at compile time. An argument arrives packed: the caller sizes it with
    the new function `size_function` and fills it with `pack_function(source, packed)`.
    """

    array: Value = operand(BUFFER)
    pack_function: str | None = None
    size_function: str | None = None

    def check(self) -> None:
        if (self.pack_function is None) != (self.size_function is None):
            raise InputError("'pack_function' and 'size_function' go together")


# Between the passes that carry out a plan.


@op("nest")
class Cached(Op):
    """A `nest.cache` or `nest.pack` whose loops exist.

    `request` has the attributes of the original. `body` holds the trigger, and `depth` counts
    the loops from there in to the cache's own.
    """

    array: Value = operand(BUFFER)
    request: Attribute
    depth: int = 0
    packed: bool = False
    body: Block = region()
