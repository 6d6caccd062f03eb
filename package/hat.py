"""Writing a HAT file, which is both TOML and a C header."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from milliner.dialects.errors import InputError
from milliner.dialects.interface import Form, Parameter
from milliner.dialects.size import Size, to_text
from milliner.dialects.state import LENGTH_WORD, WORD_BYTES, State
from milliner.lowering.llvm.instructions import used_features
from milliner.package import toml
from milliner.package.exports import Contents, Export
from milliner.package.header import declarations
from milliner.package.manifest import FORMAT_VERSION, dense_strides
from milliner.package.platform import System

# The quote and the comment mark keep C from seeing an unfinished string.
_FILE = '''\
#ifndef {guard}
#define {guard}

#ifdef TOML
{tables}
[declaration]
code = """ "
#endif // TOML

{code}

#ifdef TOML
// """
#endif // TOML
#endif // {guard}
'''


@dataclass
class Description:
    author: str = ""
    version: str = ""
    license_url: str = ""
    auxiliary: dict[str, Any] = field(default_factory=dict)


def hat_text(
    contents: Contents,
    description: Description,
    system: System,
    libraries: Mapping[str, str],
    system_names: Mapping[str, str],
) -> str:
    """`libraries` has the files that were built, as `dynamic`, `import` and `static`."""
    is_open = any(export.interface.conditions is not None for export in contents.exports)
    has_state = any(export.interface.state for export in contents.exports)
    own = {
        "format": FORMAT_VERSION if has_state else 2 if is_open else 1,
        **{key: service.name for key, service in contents.services.items()},
        "triple": system.triple,
        "cpu": contents.machine.cpu,
        "constant_bytes": contents.constant_bytes,
        "weights": contents.weights_file,
        "versions": contents.versions or None,
        "debug_tolerance": contents.debug and contents.debug.tolerance,
    }
    dependencies = {
        "link_target": libraries.get("dynamic") or libraries["static"],
        "deploy_files": [*filter(None, [libraries.get("dynamic"), contents.weights_file])],
        "dynamic": [{"name": x, "version": "", "target_file": f"-l{x}"} for x in system.libraries],
    }
    compiler = f"Milliner {version('milliner')}"
    processor = {"architecture": system.architecture, "extensions": used_features(contents.machine)}
    tables = [
        toml.table(["description"], {**vars(description), "auxiliary": None}),
        toml.table(["description", "auxiliary"], description.auxiliary),
        "[functions]\n",
        *(each for export in contents.exports for each in _function_tables(export)),
        toml.table(["target", "required"], {"os": system.hat_os}),
        toml.table(["target", "required", "CPU"], processor),
        toml.table(["dependencies"], dependencies),
        toml.table(["dependencies", "auxiliary"], {**libraries, "milliner": own}),
        toml.table(
            ["compiled_with"], {"compiler": compiler, "flags": "", "crt": "", "libraries": []}
        ),
    ]
    guard = f"MILLINER_PACKAGE_{contents.name}"
    return _FILE.format(
        guard=guard, tables="\n".join(tables), code=declarations(contents, system_names)
    )


def _function_tables(export: Export) -> list[str]:
    interface, names = export.interface, export.c_names
    parameters = interface.parameters
    result = "void" if export.result == "void" else "element"
    entry = {
        "name": export.name,
        "description": "",
        "calling_convention": "cdecl",
        "arguments": [_parameter(each, export) for each in parameters],
        "return": _typed("", result, export.result, export.result, "output"),
    }
    kind = "graph" if interface.is_graph else "nest"
    # HAT has no place for these. Parameters go by their C names.
    own = {
        "kind": "shapes" if interface.shapes_of else "state" if interface.state_of else kind,
        "base_name": interface.base_name,
        "stable_name": export.stable_name,
        "scratch_bytes": export.scratch_bytes,
        "source_names": {c: source for source, c in names.items() if c != source} or None,
        "written": [names[each.name] for each in parameters if not each.read_only] or None,
        "strides": {names[p.name]: p.strides for p in parameters if p.strides} or None,
        "column_major": [names[each.name] for each in parameters if each.column_major] or None,
        "offsets": {names[p.name]: p.offset for p in parameters if p.offset} or None,
        **(_formulas(export) if interface.conditions is not None else {}),
        **({"shapes": _shapes(export)} if interface.has_formulas else {}),
        "labels": {names[x.output]: x.texts for x in interface.labels or () if x.output in names}
        or None,
        "state": interface.state and _state(interface.state),
    }
    try:
        auxiliary = {**json.loads(interface.auxiliary), "milliner": own}
    except (ValueError, TypeError):
        raise InputError(f"the auxiliary data of '{export.name}' is not a JSON object") from None
    path = ["functions", export.name]
    return [toml.table(path, entry), toml.table([*path, "auxiliary"], auxiliary)]


def _shapes(export: Export) -> dict[str, Any]:
    arrays = (each for each in export.interface.parameters if each.form is Form.array)
    return {export.c_names[each.name]: export.c_shape(each) for each in arrays}


def _formulas(export: Export) -> dict[str, Any]:
    parameters, names = export.interface.parameters, export.c_names
    return {
        "sizes": {names[each.name]: each.size for each in parameters if each.size},
        "shapes": {names[x.name]: x.shape for x in parameters if x.form is not Form.dimension},
        "conditions": [*map(vars, export.interface.conditions or ())],
        "later_conditions": [*map(vars, export.interface.later_conditions or ())],
    }


def _state(state: State) -> dict[str, Any]:
    offsets, _, total = state.layout()
    parts = [
        {
            "name": part.name,
            "type": part.dtype.c_name,
            "shape": part.shape,
            "offset": to_text(offsets[part.name]),
            **({} if part.axis is None else {"axis": part.axis}),
        }
        for part in state.parts
    ]
    growth = state.growth
    return {
        "sizes": [to_text(Size.of(symbol)) for symbol in state.sizes],
        **({"length": growth.length, "next_length": growth.next_length} if growth else {}),
        "rewinds": state.rewinds,
        "length_offset": LENGTH_WORD * WORD_BYTES,
        "bytes": to_text(total),
        "parts": parts,
    }


def _typed(name: str, logical: str, declared: str, element: str, usage: str) -> dict[str, Any]:
    return {
        "name": name,
        "description": "",
        "logical_type": logical,
        "declared_type": declared,
        "element_type": element,
        "usage": usage,
    }


def _parameter(parameter: Parameter, export: Export) -> dict[str, Any]:
    element, name = parameter.dtype.c_name, export.c_names[parameter.name]
    declared = element + "*" * ((not parameter.by_value) + (parameter.form is Form.allocated))
    entry = _typed(name, "element", declared, element, parameter.usage.name)
    if parameter.form in (Form.scalar, Form.dimension, Form.state):  # hatlib knows no `void*`.
        return entry
    if any(isinstance(size, str) for size in parameter.shape):
        axes = map(str, export.c_shape(parameter))
        size = "*".join(
            axis if axis.isidentifier() or axis.isdigit() else f"({axis})" for axis in axes
        )
        return {**entry, "logical_type": "runtime_array", "size": size}
    shape = [int(size) for size in parameter.shape]
    dense = dense_strides(shape, parameter.column_major)
    layout = {"affine_map": parameter.strides or dense, "affine_offset": parameter.offset}
    return {**entry, "logical_type": "affine_array", "shape": shape, **layout}
