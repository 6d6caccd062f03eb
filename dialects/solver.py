"""Questions about sets of integers, in isl's notation. Small ones recur, so answers are kept."""

import math
from functools import lru_cache

import islpy as isl


@lru_cache(maxsize=4096)
def is_empty(text: str) -> bool:
    return bool(isl.Set(text).is_empty())


@lru_cache(maxsize=16384)
def extremes(text: str) -> tuple[float, float]:
    """The least and greatest value of the first variable."""
    points = isl.Set(text)
    if points.is_empty():
        return math.inf, -math.inf
    low, high = points.dim_min_val(0), points.dim_max_val(0)
    return (
        low.to_python() if low.is_int() else -math.inf,
        high.to_python() if high.is_int() else math.inf,
    )
