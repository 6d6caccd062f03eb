"""Reads a .pt2 file as data. `torch.export.load` would unpickle parts of it, and so run code."""

import ast
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import sympy
import torch
from torch._export.serde import serialize

from milliner.dialects.errors import InputError, MillinerError, UnsupportedError

# PyTorch evaluates formulas, looks targets up by name, and writes names into Python source.
_NAME = re.compile(r"\w*", re.ASCII)
_TARGET = re.compile(
    r"torch\.ops\.\w+\.\w+(\.\w+)?|torch\._?sym_\w+|math\.(ceil|floor|trunc)|_operator\."
    r"(add|and_|eq|floordiv|ge|getitem|gt|le|[lr]shift|lt|mod|mul|ne|neg|or_|pos|pow|sub|truediv)",
    re.ASCII,
)
_WEIGHT = re.compile(r"[\w.:/ -]*")
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


def read_archive(file: Path) -> torch.export.ExportedProgram:
    try:
        with zipfile.ZipFile(file) as archive:
            return _program(archive)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    except MillinerError:
        raise
    except Exception as error:  # PyTorch's reader raises whatever a damaged file leads to.
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.300}"
        raise InputError(f"this is not a program that torch.export.save wrote ({cause})") from None


def _program(archive: zipfile.ZipFile) -> torch.export.ExportedProgram:
    models = [x for x in archive.namelist() if re.fullmatch(r"[^/]*/models/[^/]*\.json", x)]
    if len(models) != 1:
        raise InputError(
            f"it holds {len(models)} exported programs, not one: write it with torch.export.save"
        )
    root, name = models[0].partition("/")[0], Path(models[0]).stem
    if (order := f"{root}/byteorder") in archive.namelist() and archive.read(order) != b"little":
        raise UnsupportedError("its weights are big-endian")
    model = json.loads(archive.read(models[0]), object_hook=_checked)
    weights, constants = (
        _tensors(archive, f"{root}/data/{kind}", f"{name}_{kind}_config.json")
        for kind in ("weights", "constants")
    )
    text = json.dumps(model).encode()
    return serialize.deserialize(serialize.SerializedArtifact(text, weights, constants, b""))


def _checked(entry: dict[str, Any]) -> dict[str, Any]:
    """One object of the file's JSON, if its text cannot pass for code."""
    for key, value in entry.items():
        match key, value:
            case (("in_spec" | "out_spec"), str()):
                version, tree = json.loads(value)
                entry[key] = json.dumps([version, _plain_tree(tree)])
            case "forward_arg_names", list():
                _require(key, value, all(map(_NAME.fullmatch, value)))
            case (("name" | "as_name" | "user_input_name"), str()):
                _require(key, value, _NAME.fullmatch(value))
            case (("parameter_name" | "buffer_name" | "tensor_constant_name" | "fqn"), str()):
                _require(key, value, _WEIGHT.fullmatch(value))
            case (("target" | "as_operator"), str()):
                _require(key, value, _TARGET.fullmatch(value))
            case "expr_str", str():
                _require(key, value, _is_formula(ast.parse(value, mode="eval").body))
    return entry


def _require(key: str, value: Any, holds: Any) -> None:
    if not holds:
        raise InputError(f"its {key!r} is {value!r:.100}, which could be code, and is not loaded")


def _is_formula(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name("Symbol" | "Float" as kind), [ast.Constant(str(text))], facts):
            is_plain = (_NAME if kind == "Symbol" else _NUMBER).fullmatch(text)
            return bool(is_plain) and all(_is_formula(each.value) for each in facts)
        case ast.Call(ast.Name() as function, operands, []):
            return all(map(_is_formula, [function, *operands]))
        case ast.Name(name):
            found = getattr(torch.utils._sympy.functions, name, getattr(sympy, name, None))
            return isinstance(found, sympy.Basic) or (
                isinstance(found, type) and issubclass(found, sympy.Basic)
            )
        case ast.UnaryOp(ast.USub(), operand):
            return _is_formula(operand)
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _plain_tree(tree: dict[str, Any]) -> dict[str, Any]:
    """Tuples and dicts in place of the model's own classes, which would have to be imported."""
    if tree["type"] is None:
        return {"type": None, "context": None, "children_spec": []}
    children = [*map(_plain_tree, tree["children_spec"])]
    try:
        keys = json.loads(tree["context"])
    except (TypeError, ValueError):
        keys = None
    is_keyed = isinstance(keys, list) and len(keys) == len(children)
    if is_keyed and all(isinstance(key, str | int) for key in keys):
        return {"type": "builtins.dict", "context": json.dumps(keys), "children_spec": children}
    return {"type": "builtins.tuple", "context": "null", "children_spec": children}


def _tensors(archive: zipfile.ZipFile, folder: str, index: str) -> dict[str, torch.Tensor]:
    tensors = {}
    for name, entry in json.loads(archive.read(f"{folder}/{index}"))["config"].items():
        if entry["use_pickle"]:
            raise UnsupportedError(
                f"{name!r} is a pickle, which could run code. If you trust the file, give "
                "milliner.from_torch the result of torch.export.load"
            )
        meta, data = entry["tensor_meta"], archive.read(f"{folder}/{entry['path_name']}")
        dtype = serialize.deserialize_scalar_type(meta["dtype"])
        shape, strides = ([each["as_int"] for each in meta[key]] for key in ("sizes", "strides"))
        flat = (
            torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)
        )
        tensor = flat.as_strided(shape, strides, meta["storage_offset"]["as_int"])
        tensors[name] = torch.nn.Parameter(tensor, False) if entry["is_param"] else tensor
    return tensors
