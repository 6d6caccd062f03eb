"""An import path that programs written for Accera use."""

from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.indices import Dimension
from milliner.dialects.nest.language.scalar import Scalar, as_index
from milliner.dialects.nest.language.statements import ForRange, If
from milliner.dialects.target.enums import MemorySpace

_If = If
_MemorySpace = MemorySpace

__all__ = ["Array", "Dimension", "ForRange", "If", "Scalar", "_If", "_MemorySpace", "as_index"]
