"""Every name that `import milliner` offers."""

from milliner.dialects.errors import InputError, MillinerError, ScheduleWarning, UnsupportedError
from milliner.dialects.scalar_type import ScalarType

__all__ = [
    "InputError",
    "MillinerError",
    "ScalarType",
    "ScheduleWarning",
    "UnsupportedError",
]
