"""Each kernel's time, rate and share of what this machine is measured to do at best."""

import timeit
from collections.abc import Callable
from functools import cache, partial
from time import perf_counter
from typing import Any

import numpy as np

import milliner
from milliner.dialects.size import from_text, symbols_in, value_at
from milliner.package.converters import Sizes
from milliner.package.manifest import Signature
from milliner.package.timing_host import default_threads

_MIN_CALLS = 5


def is_profile(signature: Signature) -> bool:
    return signature.name.endswith("_profile") and "profile" in signature.auxiliary


def counted(signature: Signature) -> str | None:
    """The graph whose kernels' runs this function counts."""
    return signature.auxiliary.get("runs_of") if signature.name.endswith("_runs") else None


def report(
    signature: Signature,
    call: Callable[[], Any],
    runs: Any,
    sizes: Sizes,
    seconds: float,
    threads: int,
) -> None:
    """Time a profile twin, and print its kernels in order. `runs` is how often a call runs each."""
    kernels, samples = signature.auxiliary["profile"], list[Any]()
    end = perf_counter() + seconds
    while perf_counter() < end or len(samples) < _MIN_CALLS:
        outputs = call()
        samples.append(outputs[-1] if isinstance(outputs, tuple) else outputs)
    times = np.maximum(np.median(samples, axis=0), 1) * 1e-9
    threads = threads or default_threads()
    peak = threads * _peak_flops()
    print(f"\nKernels of {signature.name.removesuffix('_profile')}, on {threads} thread(s)")
    print(f"The peak is {peak / 1e9:.0f} GFLOP/s, or a plain copy's GB/s where that takes longer.")
    print(
        f"{'ms':>8} {'share':>6} {'GFLOP/s':>8} {'GB/s':>6} {'of peak':>8}  {'kernel':<21} source"
    )
    for kernel, time, count in zip(kernels, times, np.broadcast_to(runs, len(times)), strict=True):
        work = [_amount(kernel[key], sizes) for key in ("flops", "bytes")]
        flops, traffic = (each * int(count) for each in work)
        copying = threads * _copy_rate(min(work[1].bit_length(), 28))
        best = max(flops / peak, traffic / copying)
        repeats = f" ({count} runs)" if count != 1 else ""
        rate = f"{flops / time / 1e9:.1f}" if flops else "-"
        # A user's kernel that is called on whole buffers does not say what it moves.
        flow = f"{traffic / time / 1e9:.1f}" if traffic else "-"
        share = f"{best / time:.0%}" if traffic else "-"
        print(
            f"{time * 1e3:8.3f} {time / times.sum():6.1%} {rate:>8} {flow:>6} "
            f"{share:>8}  {kernel['kernel']:<21} {kernel['source']}{repeats}"
        )
    print(f"{times.sum() * 1e3:8.3f} in all")


def _amount(work: int | str, sizes: Sizes) -> int:
    """A number, or a formula's value. It is 0 if the data decides it."""
    size = from_text(work) if isinstance(work, str) else work
    if any(symbol.name not in sizes for symbol in symbols_in(size)):
        return 0
    return value_at(size, lambda symbol: sizes[symbol.name])


@cache
def _peak_flops() -> float:
    """One core's float32 rate on independent multiply-adds that never leave the registers."""
    host = milliner.Target.HOST
    shape, rounds = (
        (max(host.vector_registers * 3 // 4, 1), max(host.vector_bytes // 4, 1)),
        100_000,
    )
    sums = milliner.Array(role=milliner.Role.INPUT_OUTPUT, shape=shape)
    nest = milliner.Nest((rounds, *shape))
    step, row, lane = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        sums[row, lane] = sums[row, lane] * 0.5 + 0.5

    plan = nest.create_plan()
    plan.cache(sums, step)
    plan.kernelize(unroll_indices=row, vectorize_indices=lane)
    spin = partial(milliner.jit(plan, args=(sums,)), np.zeros(shape, np.float32))
    return 2 * rounds * shape[0] * shape[1] / _fastest(spin)


@cache
def _copy_rate(bits: int) -> float:
    """Bytes read and written a second, by one core, in a copy that touches `2**bits` of them."""
    source, target = np.ones((2, max(2**bits // 2, 2**14)), np.uint8)
    return 2 * len(source) / _fastest(partial(np.copyto, target, source))


def _fastest(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=20))
