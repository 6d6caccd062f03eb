"""A project that pip installs. It carries a copy of the modules behind `milliner.load`."""

import keyword
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from milliner.package.bindings.built import Built
from milliner.package.bindings.language import Language, named_functions, render, usable
from milliner.package.formula import symbols_in
from milliner.package.manifest import Argument, Signature
from milliner.package.publish import Entry
from milliner.package.shortcut.extension import extension
from milliner.package.shortcut.plan import EXTENSION

_KEYWORDS = {*keyword.kwlist, "__debug__"}
_CLASSES = "CallError", "InputError", "MillinerError", "State"
_SERVICES = "set_num_threads", "set_seed", "load_weights", "target"
# The last are those that the type hints use.
_RESERVED = {*_KEYWORDS, *_CLASSES, *_SERVICES, "_milliner", "_library", "_native", "_np", "_os"}
_RESERVED |= {"_t", "_Array", "float", "int", "str", "tuple"}
_IMPORT = re.compile(r"^from (milliner(?:\.\w+)*(\.\w+)) import", re.MULTILINE)
_WHEEL_PLATFORMS = {
    ("linux", "x86_64"): "manylinux_2_28_x86_64",
    ("linux", "aarch64"): "manylinux_2_28_aarch64",
    ("linux", "arm"): "linux_armv7l",
    ("macos", "x86_64"): "macosx_11_0_x86_64",
    ("macos", "aarch64"): "macosx_11_0_arm64",
    ("windows", "x86_64"): "win_amd64",
}


class _Hints(NamedTuple):
    forms: list[str]  # The lists of parameters that it takes.
    result: str
    summary: str
    state_sizes: str | None  # The parameters of `new_state`.


def _files(package: Built) -> dict[str, Entry]:
    name, scratch, system = package.name, package.header.parent, package.system
    functions = named_functions(package, _RESERVED)
    values = {
        "functions": functions,
        "hints": {key: _hints(each) for key, each in functions.items()},
        "classes": _CLASSES,
        "services": [each for each in _SERVICES if each in package.manifest.build],
    }
    project = {
        "distribution": name.strip("_") or "unnamed",
        "platform": _WHEEL_PLATFORMS[system.os, system.architecture],
        "has_bfloat16": any("bfloat16_t" in _elements(each) for each in functions.values()),
    }
    native = {
        package.libraries["dynamic"]: scratch / package.libraries["dynamic"],
        f"{name}.weights": scratch / package.weights if package.weights else None,
        EXTENSION: extension(system, scratch),
    }
    return {
        "pyproject.toml": render("pyproject.toml", package, **project),
        f"{name}/__init__.py": render("module.py", package, **values),
        f"{name}/__init__.pyi": render("module.pyi", package, **values),
        f"{name}/py.typed": b"",
        f"{name}/_milliner/__init__.py": b"",
        f"{name}/_milliner/installed.py": render("installed.py", package),
        **{f"{name}/_milliner/{file}": text.encode() for file, text in _loader().items()},
        **{f"{name}/_native/{file}": source for file, source in native.items()},
    }


def _loader() -> dict[str, str]:
    """The source of `Library` and of all that it imports, by file, in one flat package."""
    sources, pending = dict[str, str](), ["milliner.package.library"]
    while pending:
        spec = find_spec(pending.pop())
        assert spec and spec.origin
        if (file := Path(spec.origin)).name not in sources:
            text = file.read_text(encoding="utf-8")
            pending += (module for module, _ in _IMPORT.findall(text))
            sources[file.name] = _IMPORT.sub(r"from \2 import", text)
    return sources


def _elements(function: Signature) -> Iterator[str]:
    yield from (each.element for each in function.arguments)
    yield from (part["type"] for part in function.own.get("state", {}).get("parts", ()))


def _hints(function: Signature) -> _Hints:
    state, arguments = function.own.get("state"), function.arguments
    if not function.is_graph:
        forms = dict.fromkeys(map(_parameters, (arguments, function.required)))
        result = {"void": "None", "float": "float", "double": "float"}.get(function.result, "int")
        return _Hints([*forms], result, _summary(arguments), None)
    tensors = [each for each in arguments if each.is_array or "conditions" not in function.own]
    inputs = [each for each in tensors if each.usage == "input"]
    outputs = [each for each in tensors if each.usage != "input"]
    arrays = [f"_Array[{_element(each)}]" for each in outputs]
    result = arrays[0] if len(arrays) == 1 else f"tuple[{', '.join(arrays) or '()'}]"
    summary = f"{_summary(inputs)} -> {_summary(outputs)}"
    if not state:
        return _Hints([_parameters(inputs)], result, summary, None)
    sizes = [symbol.name for symbol in symbols_in(*state["sizes"])]
    if all(x.isascii() and x.isidentifier() and x not in _KEYWORDS for x in sizes):
        listed = ", ".join(f"{name}: int" for name in sizes)
    else:
        listed = "*sizes: int, **named: int"
    return _Hints([_parameters(inputs)], result, summary, listed)


def _parameters(arguments: Sequence[Argument]) -> str:
    """One whose name is Python's own can go only by position, as must all before it."""
    names = usable((each.name for each in arguments), _KEYWORDS)
    listed = [f"{names[each.name]}: {_type(each)}" for each in arguments]
    if renamed := [n for n, (name, other) in enumerate(names.items(), 1) if name != other]:
        listed.insert(renamed[-1], "/")
    return ", ".join(listed)


def _type(argument: Argument) -> str:
    if not argument.pointers:
        return "float" if "float" in argument.element or argument.element == "double" else "int"
    element = _element(argument)
    takes_an_element = not argument.shape and not argument.written
    return f"_Array[{element}]" + f" | {element}" * takes_an_element


def _element(argument: Argument) -> str:
    return "_t.Any" if argument.element == "bfloat16_t" else f"_np.{argument.dtype.name}"


def _summary(arguments: Sequence[Argument]) -> str:
    return f"({', '.join(map(str, arguments))})"


_TAKEN = {*_KEYWORDS, *sys.stdlib_module_names, "ml_dtypes", "numpy"}
PYTHON = Language("python", "dynamic", "pyproject.toml", _TAKEN, _files)
