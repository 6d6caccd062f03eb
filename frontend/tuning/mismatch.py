"""Whether a candidate's result is that of the plain nest, but for the order of its sums."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milliner.dialects.es.numerics import is_float

TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
_ROUNDOFF = {"float64": 2**-53, "float32": 2**-24, "float16": 2**-11, "bfloat16": 2**-8}
_LOOSEST = 0.05


def first_mismatch(
    arguments: Mapping[str, Any], wanted: Mapping[str, NDArray[Any]], tolerance: float | None
) -> str:
    """Describes the first wrong element among the arguments of a call; empty if there is none."""
    for name, array in wanted.items():
        allowed = _usual_tolerance(array, arguments.values()) if tolerance is None else tolerance
        if fault := _mismatch(name, arguments[name], array, allowed):
            return fault
    return ""


def _usual_tolerance(result: NDArray[Any], arguments: Collection[Any]) -> float:
    """The plain nest's own error grows with the terms of a sum, which the sizes hint at."""
    if not is_float(result):
        return 0
    longest = max((length for each in arguments for length in np.shape(each)), default=1)
    terms = max(max(map(np.size, arguments)) / max(result.size, 1), math.sqrt(longest))
    return max(TOLERANCES[result.dtype.name], min(terms * _ROUNDOFF[result.dtype.name], _LOOSEST))


def _mismatch(name: str, found: NDArray[Any], wanted: NDArray[Any], tolerance: float) -> str:
    if (found == wanted).all():
        return ""
    if is_float(wanted):
        exact = wanted.astype(np.float64)
        finite = abs(exact[np.isfinite(exact)])
        with np.errstate(all="ignore"):
            typical = float((finite / max(finite.size, 1)).sum())
            right = np.isclose(
                found.astype(np.float64), exact, tolerance, tolerance * typical, equal_nan=True
            )
    else:
        right = found == wanted
    if np.all(right):
        return ""
    at = [int(each) for each in np.unravel_index(np.argmin(right), wanted.shape)]
    count = f"{np.size(right) - np.count_nonzero(right)} of {wanted.size} elements differ"
    return f"{name}{at or ''} is {found[*at]!s}, not {wanted[*at]!s}; {count}"
