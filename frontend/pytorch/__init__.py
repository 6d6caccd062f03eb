"""Importing PyTorch models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from milliner.dialects.errors import MillinerError

if TYPE_CHECKING:
    from milliner.es import Graph

__all__ = ["from_torch"]


def from_torch(
    module: Any,
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    *,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    state: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
) -> Graph:
    """Import a module, an `ExportedProgram` or a .pt2 file. Its weights are copied.

    A module is traced by `torch.export.export`, which takes `args`, `kwargs` and `dynamic_shapes`.
    The dynamic sizes stay open until the call. The other arguments are those of `from_onnx`.
    """
    if find_spec("torch") is None:
        raise MillinerError(
            "this needs PyTorch, which is the extra milliner[torch]: "
            "run `pip install '.[torch]'` in Milliner's folder"
        )
    from milliner.pytorch.importer import import_model

    return import_model(module, args, kwargs, dynamic_shapes, dims or {}, state or {}, outputs)
