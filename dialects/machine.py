"""What passes know of the processor. It travels in the IR, on the module."""

from __future__ import annotations

from dataclasses import dataclass, field

CACHE_LINE = 64


@dataclass(frozen=True)
class Costs:
    """What things take, very roughly, in cycles. The defaults suit cores of the last decade."""

    ports: int = 2  # The multiply-adds, and the loads, that start in each cycle.
    latency: int = 4  # From one term of a sum to the next.
    loop_step: float = 2.0  # Spent waiting for memory, in each step of a plain loop.
    l2_vector: float = 1.75  # To load a vector from the L2 cache.
    memory_byte: float = 1 / 6
    reduce_lanes: float = 4.0
    transpose_element: float = 0.4  # To pack it by shuffles.
    gather_element: float = 1.5  # To pack it on its own.
    winograd_vector: float = 8.0  # To transform a vector of a tile, there or back.
    wake_pool: int = 20_000  # Less work than this is not worth the threads.
    task: int = 8_000  # Nor is a piece of it much smaller than this.


@dataclass(frozen=True)
class Machine:
    """A processor, in LLVM's names. The defaults describe any x86-64."""

    architecture: str = "x86_64"  # Or "aarch64" or "arm".
    cpu: str = "x86-64"
    features: tuple[str, ...] = ()  # Such as "avx2"; all that the code may use.
    vector_bytes: int = 16  # Zero without vector instructions.
    vector_registers: int = 16
    l1_bytes: int = 32 * 1024
    l2_bytes: int = 256 * 1024
    costs: Costs = field(default=Costs(), repr=False)
    # The versions of a portable library, the least first. They all read one copy of the weights.
    family: tuple[Machine, ...] | None = field(default=None, repr=False)
    name: str | None = field(default=None, repr=False)  # Of one version. The whole family has none.

    @property
    def is_family(self) -> bool:
        return self.family is not None and self.name is None

    @property
    def readers(self) -> tuple[Machine, ...]:
        """The machines that the layout of its weights must suit."""
        return self.family or (self,)

    @property
    def has_fma(self) -> bool:
        return self.architecture == "aarch64" or "fma" in self.features

    @property
    def has_masked_memory(self) -> bool:
        return "avx" in self.features

    @property
    def stalls_on_split_lines(self) -> bool:
        """Intel's cores read a vector across two lines at half speed, unless both are in L1."""
        return self.vector_bytes == CACHE_LINE and not self.cpu.startswith("znver")

    def near_bytes(self, is_aligned: bool) -> int:
        """An array up to this size gains nothing from prefetching."""
        return self.l1_bytes if self.stalls_on_split_lines and not is_aligned else self.l2_bytes

    def lanes(self, element_bytes: int) -> int:
        """How many elements fill a vector register."""
        return max(1, self.vector_bytes // element_bytes)
