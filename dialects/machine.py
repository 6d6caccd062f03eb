"""What passes know of the processor. It travels in the IR, on the module."""

from dataclasses import dataclass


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

    @property
    def has_fma(self) -> bool:
        return self.architecture == "aarch64" or "fma" in self.features

    @property
    def has_masked_memory(self) -> bool:
        return "avx" in self.features

    def lanes(self, element_bytes: int) -> int:
        """How many elements fill a vector register."""
        return max(1, self.vector_bytes // element_bytes)
