"""Casts that change nothing, and casts on the way that lose nothing."""

from milliner.dialects.es import numerics
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.scalar_type import ScalarType
from milliner.lowering.framework.patterns import pattern, shared
from milliner.lowering.framework.scope import es

# Every whole number of this many bits is a value of the type.
_PRECISION = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


@pattern(lambda x, to: es.Cast(x, to))
def redundant_cast(x: Tensor, to: ScalarType) -> Tensor | None:
    """A cast to the type that a tensor already has."""
    return x if x.dtype is to else None


@pattern(lambda x, via, to: es.Cast(shared(es.Cast(x, via)), to))
def lossless_cast(x: Tensor, via: ScalarType, to: ScalarType) -> Tensor | None:
    """A first cast that loses nothing can be skipped."""
    own = x.dtype
    if not (own.is_float or via.is_float) and to is own and _keeps_bits(via, own):
        return x
    saturates = via.is_float and not own.is_float and not to.is_float and not _holds(to, own)
    return x.astype(to) if _holds(via, own) and not saturates else None


def _keeps_bits(via: ScalarType, own: ScalarType) -> bool:
    return via is not ScalarType.bool and via.bytes >= own.bytes


def _holds(wide: ScalarType, narrow: ScalarType) -> bool:
    if narrow.is_float:
        return wide is narrow or (wide.is_float and wide.bytes > narrow.bytes)
    least, greatest = numerics.extremes(narrow)
    if wide.is_float:
        return bool(max(-least, greatest) <= 2 ** _PRECISION[wide.name])
    low, high = numerics.extremes(wide)
    return low <= least and greatest <= high


RULES = redundant_cast, lossless_cast
