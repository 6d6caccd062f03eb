"""Importing TensorFlow and Keras models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milliner.dialects.errors import MillinerError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from milliner.es import Graph

__all__ = ["from_tensorflow"]

_ONNX_START = b"\x08"  # The tag of `ir_version`. A GraphDef has no such field.


def from_tensorflow(
    source: Any,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    state: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: Any = None,
) -> Graph:
    """Import a SavedModel folder, a frozen .pb, a .keras file, a Keras model or a `tf.function`.

    `signature` is the name of one of a SavedModel's, or a list of `tf.TensorSpec` for the arguments
    of a function or a Keras model. The other arguments are those of `from_onnx`.
    """
    if find_spec("tensorflow") is None or find_spec("tf2onnx") is None:
        raise MillinerError(
            "this needs TensorFlow and tf2onnx, which are the extra milliner[tensorflow]: "
            "run `pip install '.[tensorflow]'` in Milliner's folder"
        )
    from milliner.tensorflow.importer import import_model

    return import_model(source, shapes, dims, constants, state, outputs, signature)


def is_tensorflow(path: Path) -> bool:
    """An ONNX model may have the suffix .pb too."""
    if path.suffix.lower() == ".keras" or path.name == "saved_model.pb":
        return True
    try:
        if path.suffix.lower() != ".pb" or path.is_dir():
            return (path / "saved_model.pb").is_file()
        with path.open("rb") as file:
            return file.read(1) != _ONNX_START
    except OSError:
        return False
