"""Which operators PyTorch takes apart before they are converted."""

from collections.abc import Mapping
from typing import Any

import torch
from torch._decomp import get_decompositions

from milliner.pytorch.operators import CONVERTERS

# Core ATen keeps these, but PyTorch has formulas for them that compile well.
_ALSO = (
    "_native_batch_norm_legit_functional", "_upsample_nearest_exact1d", "_upsample_nearest_exact2d",
    "_upsample_nearest_exact3d", "adaptive_max_pool2d", "grid_sampler_2d", "upsample_bicubic2d",
    "upsample_bilinear2d", "upsample_linear1d", "upsample_nearest1d", "upsample_nearest2d",
    "upsample_nearest3d", "upsample_trilinear3d",
)  # fmt: skip


def decompositions(core: Mapping[Any, Any]) -> dict[Any, Any]:
    """Those of a table that leads to Core ATen, but for the operators that have converters."""
    table = dict(core.items()) | get_decompositions([getattr(torch.ops.aten, x) for x in _ALSO])
    return {op: formula for op, formula in table.items() if str(op) not in CONVERTERS}
