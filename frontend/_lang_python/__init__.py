"""An import path that programs written for Accera use."""

from milliner.dialects.nest.language.enums import AllocateFlags, Role
from milliner.dialects.nest.language.scalar import cast
from milliner.dialects.scalar_type import ScalarType

__all__ = ["AllocateFlags", "Role", "ScalarType", "cast"]
