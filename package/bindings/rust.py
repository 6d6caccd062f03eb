"""A crate with no dependencies, which links the static library into its user's program."""

from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from milliner.package.bindings.built import Built
from milliner.package.bindings.language import Language, named_functions, render, usable
from milliner.package.c_names import parameter_names
from milliner.package.formula import Formula, symbols_in
from milliner.package.manifest import Argument, Signature, dense_strides
from milliner.package.publish import Entry

_KEYWORDS = """
    _ Self abstract as async await become box break const continue crate do dyn else enum extern
    false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return
    self static struct super trait true try type typeof unsafe unsized use virtual where while yield
"""
# A parameter named like a constant would be a pattern.
_PATTERNS = {*_KEYWORDS.split(), "Err", "None", "Ok", "Some", "WEIGHTS"}
_LOCALS = {*_PATTERNS, "outputs", "shapes", "sizes", "state"}
_RESERVED = {*_PATTERNS, "load_weights", "set_num_threads", "set_seed", "target", "use_weights"}
_TYPES = {
    "void": "std::ffi::c_void",
    "bool": "bool",
    "float": "f32",
    "double": "f64",
    "float16_t": "u16",
    "bfloat16_t": "u16",
    **{f"{u}int{bits}_t": f"{u or 'i'}{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}


class _Tensor(NamedTuple):
    name: str
    element: str
    shape: list[str]  # An output's has 0 where the library will say, and -1 where the data will.
    described: str


class _State(NamedTuple):
    name: str
    sizes: list[str]
    grows: bool


class _Graph(NamedTuple):
    symbol: str
    is_open: bool
    state: _State | None
    sizes: list[str]
    inputs: list[_Tensor]
    outputs: list[_Tensor]


def _files(package: Built) -> dict[str, Entry]:
    scratch, system = package.header.parent, package.system
    functions, graphs = named_functions(package, _RESERVED), dict[str, _Graph]()
    for name, function in functions.items():
        states = {each.state.name for each in graphs.values() if each.state}
        if graph := _graph(name, function, states):
            graphs[name] = graph
    prototypes = {name: _prototype(each) for name, each in functions.items()}
    values = {"functions": functions, "graphs": graphs, "prototypes": prototypes}
    library = f"milliner_{package.name}"  # With the name alone, it could hide one of the system's.
    archive = "lib" * (system.os != "windows") + library + system.static_suffix
    return {
        "Cargo.toml": render("Cargo.toml", package),
        "build.rs": render("build.rs", package, library=library),
        "src/lib.rs": render("lib.rs", package, services=package.manifest.build, **values),
        "src/support.rs": Path(__file__).with_name("support.rs").read_bytes(),
        f"lib/{archive}": scratch / package.libraries["static"],
        f"lib/{package.name}.weights": scratch / package.weights if package.weights else None,
    }


def _graph(name: str, function: Signature, states: set[str]) -> _Graph | None:
    """None unless a test of each input's length makes it safe, as it does for any model."""
    own, is_open = function.own, "conditions" in function.own
    tensors = [each for each in function.arguments if each.is_array or not is_open]
    if not function.is_graph or not all(map(_is_plain, tensors)):
        return None
    names = usable((each.name for each in function.arguments["state" in own :]), _LOCALS)
    sizes = [each.name for each in function.arguments if not each.pointers]
    known, state = {symbols_in(own["sizes"][x])[0].name: names[x] for x in sizes}, None
    if described := own.get("state"):
        held = [symbol.name for symbol in symbols_in(*described["sizes"])]
        known |= {size: f"state.sizes[{n}]" for n, size in enumerate(held)}
        known |= {x.name: "state.length()" for x in symbols_in(described.get("length", 0))}
        kind = name.title().replace("_", "").lstrip("0123456789") + "State"
        listed = usable(parameter_names(held).values(), _LOCALS).values()
        state = _State(usable([kind], states)[kind], [*listed], "length" in described)
    inputs, outputs = list[_Tensor](), list[_Tensor]()
    for each in tensors:
        if each.usage == "input":
            shape = [known[size] if isinstance(size, str) else str(size) for size in each.shape]
        else:
            axes = own["shapes"][each.name] if is_open else each.shape
            shape = [_initial(axis, known) for axis in axes]
        tensor = _Tensor(names[each.name], _TYPES[each.element], shape, ascii(str(each))[1:-1])
        (inputs if each.usage == "input" else outputs).append(tensor)
    return _Graph(function.name, is_open, state, [names[x] for x in sizes], inputs, outputs)


def _initial(axis: Formula, known: Container[str]) -> str:
    if isinstance(axis, int):
        return str(axis)
    return "0" if all(symbol.name in known for symbol in symbols_in(axis)) else "-1"


def _is_plain(tensor: Argument) -> bool:
    fixed = [size for size in tensor.shape if isinstance(size, int)]
    is_dense = tensor.strides in (None, tuple(dense_strides(fixed, column_major=False)))
    is_one_way = tensor.usage == "output" or not tensor.written
    return (
        tensor.is_array and is_dense and is_one_way and not (tensor.offset or tensor.column_major)
    )


def _prototype(function: Signature) -> str:
    names, listed = usable((each.name for each in function.arguments), _PATTERNS), []
    for each in function.arguments:
        pointer = "*mut " if each.written else "*const "
        listed.append(f"{names[each.name]}: {pointer * each.pointers}{_TYPES[each.element]}")
    result = f" -> {_TYPES[function.result]}" * (function.result != "void")
    return f"({', '.join(listed)}){result}"


_TAKEN = {*_KEYWORDS.split(), "alloc", "core", "proc_macro", "std"}
RUST = Language("rust", "static", "Cargo.toml", _TAKEN, _files)
