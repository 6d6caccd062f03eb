"""Reading a model, and its tensors, from files that may be damaged."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from milliner.dialects.errors import InputError, UnsupportedError
from milliner.dialects.es import shapes
from milliner.dialects.es.types import Array
from milliner.dialects.scalar_type import ScalarType
from milliner.onnx.narrow import NARROW_TYPES, ElementType, bits_of

_DTYPES: dict[int, ScalarType] = {
    onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy): dtype
    for dtype in ScalarType
    if dtype not in (ScalarType.index, ScalarType.void, ScalarType.undefined)
}


def read_model(path: Path) -> onnx.ModelProto:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    if not data:
        raise InputError("the file is empty, so it is not an ONNX model")
    if data.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, not the model: run 'git lfs pull'")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except DecodeError as error:
        if "MaxDepth" in str(error):
            raise InputError("its graphs nest past protobuf's limit, about 30 deep") from None
        raise InputError("the file is truncated, or is not an ONNX model") from None
    return model


def check_complete(model: onnx.ModelProto) -> None:
    """A file that was cut between two fields parses without complaint."""
    parts = {"graph": model.HasField("graph"), "opset version": model.opset_import}
    for part, present in parts.items():
        if not present:
            raise InputError(f"it has no {part}: the file is truncated, or is not an ONNX model")
    if not model.graph.output:
        raise InputError("the model has no outputs")
    for each in model.graph.input:
        check_text(each.name)


def check_text(*fields: str | bytes) -> None:
    """Protobuf hands back bytes for a text field that is not UTF-8."""
    for field in fields:
        if not isinstance(field, str):
            raise InputError(f"the name {field!r} is not UTF-8: the file is damaged")


def dtype_from_onnx(code: int) -> ScalarType:
    if code in _DTYPES:
        return _DTYPES[code]
    if code and code in onnx.TensorProto.DataType.values():
        name = onnx.TensorProto.DataType.Name(code).lower()
        raise UnsupportedError(f"elements of type {name} are not supported")
    raise InputError(f"{code} is not an ONNX element type")


def element_type(code: int) -> ElementType:
    """As `dtype_from_onnx`, where a narrow type will do."""
    names = onnx.TensorProto.DataType
    narrow = NARROW_TYPES.get(names.Name(code).lower()) if code in names.values() else None
    return narrow or dtype_from_onnx(code)


def dtype_to_onnx(dtype: ElementType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy)


def read_tensor(tensor: onnx.TensorProto, origin: Path | None) -> Array:
    """A tensor of the model at `origin`. Raw data stays in `bytes`, which need no copy."""
    dtype, shape = element_type(tensor.data_type), shapes.fixed(shapes.checked(tensor.dims))
    size = -(-math.prod(shape) * bits_of(dtype) // 8)
    try:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = _external_data(tensor, origin, size)
        elif tensor.HasField("raw_data"):
            data = tensor.raw_data
        else:
            return onnx.numpy_helper.to_array(tensor)
        if bits_of(dtype) < 8:
            if len(data) != size:
                raise ValueError
            loaded = onnx.TensorProto(data_type=tensor.data_type, dims=shape, raw_data=data)
            return onnx.numpy_helper.to_array(loaded)
        if dtype is ScalarType.bool:  # Compiled code counts on each byte being 0 or 1.
            return np.frombuffer(data, np.uint8).astype(bool).reshape(shape)
        return np.frombuffer(data, dtype.numpy).reshape(shape)
    except InputError:
        raise
    except ValueError:
        wanted = f"{dtype.name} {list(shape)}"
        raise InputError(f"the data of tensor {tensor.name!r} is not a {wanted}") from None


def _external_data(tensor: onnx.TensorProto, origin: Path | None, size: int) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = entries.get("location", ""), int(entries.get("offset", 0))
    subject = f"the data of tensor {tensor.name!r}, in {location!r},"
    if origin is None:
        raise InputError(f"{subject} is not loaded: pass the model's path instead")
    if not (path := _beside(origin, location)):
        raise InputError(f"{subject} lies outside the model's folder")
    if not path.is_file():
        raise InputError(f"{subject} is missing: keep that file beside the model")
    if offset < 0 or int(entries.get("length", size)) != size:
        raise InputError(f"{subject} has the wrong offset or length")
    if offset + size > path.stat().st_size:
        raise InputError(f"{subject} is truncated")
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(size)
    except OSError as error:
        raise InputError(f"{subject} cannot be read: {error.strerror}") from None


def _beside(origin: Path, location: str) -> Path | None:
    """The file at `location`, unless the name, or a link, leads out of the model's folder.

    A download cache links the model and its data into one store, so that folder counts too.
    """
    if Path(location).is_absolute() or ".." in Path(location).parts:
        return None
    path = Path(os.path.realpath(origin.parent / location))
    folders = origin.parent.resolve(), origin.resolve().parent
    return path if any(map(path.is_relative_to, folders)) else None
