"""Importing ONNX models."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto

    from milliner.es import Graph

__all__ = ["from_onnx"]


def from_onnx(
    model: str | os.PathLike[str] | ModelProto,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    state: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
) -> Graph:
    """Import a model. The sizes that its inputs leave open stay open until the call.

    `dims` fixes a named size, or gives its least and greatest values. `shapes` gives a number or a
    new name for each axis of an input. The inputs in `constants` take those values, and are no
    longer inputs of the graph. `state` names for some inputs the output that is their value in the
    next call; a `*` stands for the same text in both. `outputs` chooses any values of the model,
    each perhaps with an index, as in `logits[:, -1]`.
    """
    from milliner.onnx.importer import import_model  # onnx is slow to load, and few runs need it.

    return import_model(model, shapes or {}, dims or {}, constants or {}, (), state or {}, outputs)
