"""`Plan`: how the loops of a schedule use the processor. No request changes the result."""

from collections.abc import Callable
from typing import Any, NoReturn

from milliner.dialects import emit
from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.navigate import producer
from milliner.dialects.nest import ops
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.cache import Cache
from milliner.dialects.nest.language.deferred import (
    Call,
    Handles,
    one_index,
    order_with,
    some_indices,
)
from milliner.dialects.nest.language.enums import AUTO, CacheIndexing, Role
from milliner.dialects.nest.language.indices import LoopIndex
from milliner.dialects.nest.language.parameters import is_delayed, resolve, whole_number
from milliner.dialects.nest.language.printing import describe_plan
from milliner.dialects.nest.language.protocols import ScheduleLike
from milliner.dialects.nest.language.source import plan_source
from milliner.dialects.nest.language.trace import current_trace
from milliner.dialects.program import PIPELINES_VERSION, require_version
from milliner.dialects.target import Target
from milliner.dialects.target.enums import MemorySpace
from milliner.dialects.target.target import as_target


class NeedsGpuError(UnsupportedError, ValueError):
    """Only a GPU could carry out the request, so it is also invalid for the plan's CPU."""


class Plan:
    """Requests to unroll, vectorize, parallelize and cache the loops of a schedule."""

    def __init__(self, schedule: ScheduleLike, target: Target | str | None = None) -> None:
        self.schedule = schedule
        self.target = as_target(target)
        self.target.machine  # noqa: B018 - Refuses a GPU.
        self.wrappers: dict[str, Array] = {}  # By name, with the constant that each embeds.
        self._vectorizes = False
        self._loop_steps: list[Call] = []
        self._array_steps: list[Call] = []

    def unroll(self, index: Any) -> None:
        """Write a loop out in full."""
        self._loop_steps.append(Call("unroll", [index], self._kernelizer(index, None)))

    def vectorize(self, index: Any) -> None:
        """Run the iterations of a loop in the lanes of vector registers."""
        self._loop_steps.append(Call("vectorize", [index], self._kernelizer(None, index)))

    def kernelize(self, unroll_indices: Any, vectorize_indices: Any = None) -> None:
        """Unroll some loops and vectorize others. Each argument is an index or a tuple of them."""
        build = self._kernelizer(unroll_indices, vectorize_indices)
        options = {"vectorize_indices": vectorize_indices}
        self._loop_steps.append(Call("kernelize", [unroll_indices], build, options))

    def prefetch(self, index: Any) -> None:
        """In a vectorized loop, fetch a little way ahead along each large array."""

        def build(space: Handles) -> None:
            require_version(current_trace().program.operation, PIPELINES_VERSION)
            chosen = resolve(index)
            ops.FetchAhead(space.loops[one_index(chosen, order_with(chosen, space.orders()))])

        if not is_delayed(index):
            one_index(index, order_with(index, self.schedule.orders()))
        self._loop_steps.append(Call("prefetch", [index], build))

    def _kernelizer(self, *indices: Any) -> Callable[[Handles], None]:
        given = [() if each is None else each for each in indices]

        def chosen(orders: list[list[LoopIndex]]) -> list[list[LoopIndex]]:
            order = [index for each in orders for index in each]
            unrolled, vectorized = (some_indices(each, order) for each in resolve(given))
            if both := [index for index in unrolled if index in vectorized]:
                raise InputError(f"{both[0]} cannot be both unrolled and vectorized")
            return [unrolled, vectorized]

        def build(space: Handles) -> None:
            for op, indices in zip(
                (ops.Unroll, ops.Vectorize), chosen(space.orders()), strict=True
            ):
                for index in indices:
                    op(space.loops[index])

        if not is_delayed(given):
            chosen(self.schedule.orders())
        self._vectorizes |= is_delayed(given[1]) or bool(given[1])
        return build

    def parallelize(
        self, indices: Any, pin: Any = None, policy: Any = "static", max_threads: Any = None
    ) -> None:
        """Share a loop, or several adjacent ones, among threads. `pin` is ignored.

        With the policy "dynamic", threads take iterations as they become free.
        """

        def chosen(orders: list[list[LoopIndex]]) -> list[LoopIndex]:
            order = order_with(resolve(indices), orders)
            loops = some_indices(resolve(indices), order)
            if not loops or order[order.index(loops[0]) :][: len(loops)] != loops:
                raise InputError(f"the loops {loops} must be adjacent and in the order of {order}")
            return loops

        def build(space: Handles) -> None:
            limits = [] if self.target == Target.HOST else [self.target.num_threads]
            if (limit := resolve(max_threads)) is not None:
                limits.append(whole_number(limit, "max_threads", 1))
            handles = [space.loops[index] for index in chosen(space.orders())]
            threads = min(filter(None, limits), default=None)
            ops.Parallel(handles, resolve(policy) == "dynamic", threads)

        if self.schedule.order_is_known and not is_delayed(indices):
            chosen(self.schedule.orders())
        options = {"policy": None if policy == "static" else policy, "max_threads": max_threads}
        self._loop_steps.append(Call("parallelize", [indices], build, options))

    def cache(
        self,
        source: Any,
        index: Any = None,
        trigger_index: Any = None,
        layout: Any = None,
        max_elements: int | None = None,
        element_type: Any = None,
        thrifty: Any = None,
        location: MemorySpace = MemorySpace.NONE,
        level: Any = None,
        trigger_level: Any = None,
        double_buffer: Any = False,
        double_buffer_location: Any = AUTO,
        vectorize: Any = AUTO,
        strategy: Any = AUTO,
    ) -> Cache:
        """Work on a dense copy of what one run of a loop touches of an array, or of a cache.

        Name the loop by `index`, by `level` (1 is the innermost), or as the outermost whose copy
        has at most `max_elements`. A trigger makes the copies for all runs at a loop further out.
        """
        if location is MemorySpace.GLOBAL or strategy is not AUTO:
            raise InputError("on a CPU, a cache takes neither a strategy nor the location GLOBAL")
        if double_buffer_location is not AUTO and not double_buffer:
            raise InputError("double_buffer_location needs double_buffer=True")
        made = Cache(
            *(source, index, level, trigger_index, trigger_level, max_elements),
            *(layout, element_type, thrifty, double_buffer, vectorize),
        )
        options = made.options()
        if self.schedule.order_is_known and not made.is_delayed:
            made = made.settled(order_with(index, self.schedule.orders()))
            if level is not None:  # Later changes to the schedule leave it at this loop.
                options |= {"index": made.index, "level": None, "trigger_level": None}
                options["trigger_index"] = None if trigger_level is None else made.trigger_index
        call = Call("cache", [source], lambda x: made.build(x, self._vectorizes), options, made)
        self._array_steps.append(call)
        return made

    def pack_and_embed_buffer(
        self,
        target: Array,
        wrapper_fn_name: str,
        packed_buffer_name: str = "",
        indexing: CacheIndexing = CacheIndexing.GLOBAL_TO_PHYSICAL,
    ) -> None:
        """Store a CONST array in the order in which the loops read it.

        The package gains a function named `wrapper_fn_name`, which does not take that array.
        """
        if not isinstance(target, Array) or target.role is not Role.CONST:
            raise InputError("only a CONST array can be packed and embedded")

        def build(_: Handles) -> None:
            if producer(target.view.buffer, ops.Constant):  # As an argument, it is the caller's.
                ops.Pack(target.view.buffer)

        self.wrappers[wrapper_fn_name] = target
        self._array_steps.append(Call("pack_and_embed_buffer", [target, wrapper_fn_name], build))

    def emit_runtime_init_pack(
        self,
        target: Array,
        packing_func_name: str,
        packed_buf_size_func_name: str,
        indexing: CacheIndexing = CacheIndexing.GLOBAL_TO_PHYSICAL,
    ) -> None:
        """Let the function take an array already in the order in which the loops read it.

        The package gains `packing_func_name(source, packed)`, and a function without arguments
        that gives the number of elements in `packed`.
        """
        if not isinstance(target, Array):
            raise InputError(f"only an array can be packed, not {target!r}")
        names = packing_func_name, packed_buf_size_func_name

        def build(_: Handles) -> None:
            ops.Pack(target.view.buffer, *names)

        self._array_steps.append(Call("emit_runtime_init_pack", [target, *names], build))

    def bind(self, mapping: Any) -> NoReturn:
        raise NeedsGpuError("bind is for GPU targets, which are not supported; use parallelize")

    def tensorize(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NeedsGpuError("tensorize is for GPU targets, which are not supported; use kernelize")

    def print(self) -> None:
        print(self)

    def __str__(self) -> str:
        return describe_plan(self.schedule, self.build)

    def to_python(self) -> str:
        """The calls that make this plan from its nests, to paste and edit.

        Nests, arrays and parameters go by the names of their variables.
        """
        return plan_source(self.schedule, self.target, self._loop_steps + self._array_steps)

    def arrays(self) -> list[Array]:
        """The arrays that are cached, or packed at run time."""
        sources = [x.arguments[0] for x in self._array_steps if x.method != "pack_and_embed_buffer"]
        return [each for each in resolve(sources) if isinstance(each, Array)]

    def build(self, with_logic: bool = True) -> tuple[ops.Schedule, Handles]:
        """Build the `nest.schedule`."""
        made = ops.Schedule()
        with emit.inside(made.body):
            space = self.schedule.build(with_logic)
            for step in (*self._loop_steps, *self._array_steps):
                step(space)
        return made, space
