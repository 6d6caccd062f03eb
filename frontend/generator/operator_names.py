"""What each language calls an operator. A name that is taken there gains an underscore."""

import errno
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from milliner.dialects.es.prototypes.model import Prototype, distinct, is_python_word
from milliner.package.c_names import KEYWORDS

_KEYWORDS = f"""
    {KEYWORDS}
    _Alignas _Alignof _Atomic _BitInt _Bool _Complex _Generic _Imaginary _Noreturn _Pragma
    _Static_assert _Thread_local
"""
_MACROS = """
    BIG_ENDIAN BUFSIZ BYTE_ORDER EOF I INFINITY LITTLE_ENDIAN NAN NDEBUG NULL WEOF alloca assert
    complex errno i386 linux major minor noreturn offsetof setjmp stderr stdin stdout strdupa unix
"""
_OURS = """
    Array DType Error GraphBuilder Shape Subgraph Tensor TensorLike TensorList Text builtin detail
    es std
"""
_C_WORDS = {*_KEYWORDS.split(), *_MACROS.split(), *_OURS.split(), *errno.errorcode.values()}
_C_PATTERN = re.compile(
    r"ES_\w*[^_]|EsBuilder(\w*[^_])?|\w+_t|[A-Z0-9_]+_(MAX|MIN|WIDTH)|(LC|SEEK|EXIT|M|FP)_[A-Z0-9]+"
    r"|_[A-Z0-9_]+[A-Z0-9]|__\w*[^_]|__\w*[^_]__"
)
_PYTHON_WORDS = {
    *("ArrayLike", "DType", "GraphBuilder", "NamedTuple", "REQUIRED", "Sequence", "Subgraph"),
    *("Tensor", "TensorLike", "_declared", "_require_format", "annotations"),
    *("bool", "float", "int", "list", "object", "str"),
}


@dataclass(frozen=True)
class Names:
    """Each `outputs` is the name of the type that holds several."""

    c: str
    c_outputs: str
    symbol: str  # What the linker sees: `c`, unless a built-in operator has that name.
    cpp: str
    cpp_outputs: str
    python: str
    python_outputs: str
    header: str
    source: str


def is_c_word(name: str) -> bool:
    return name in _C_WORDS or bool(_C_PATTERN.fullmatch(name))


def names_for(
    prototypes: Sequence[Prototype], module: str, built_in: Collection[str]
) -> list[Names]:
    own = [each.name for each in prototypes]
    both = [*own, *(f"{name}Outputs" for name in own)]  # Functions choose first.
    c = distinct((f"Es{name}" for name in both), is_c_word)
    cpp = distinct(both, is_c_word)
    python = distinct(both, lambda name: name in _PYTHON_WORDS or is_python_word(name))
    umbrellas = {f"{module}_ops".lower(), f"{module}_ops_c".lower()}
    stems = distinct(own, lambda name: name.lower() in umbrellas)
    symbols = distinct(
        (
            f"{x}_in_{module}" if each.name in built_in and not each.is_built_in else x
            for x, each in zip(c, prototypes, strict=False)
        ),
        is_c_word,
    )
    return [
        Names(
            *(c[n], c[n + len(own)], symbols[n]),
            *(cpp[n], cpp[n + len(own)], python[n], python[n + len(own)]),
            *(f"es_{stems[n]}.h", f"es_{source}.cpp"),
        )
        for n, source in enumerate(_distinct_in_any_case(stems))
    ]


def _distinct_in_any_case(stems: Sequence[str]) -> list[str]:
    """Some file systems take `Foo` and `FOO` for one name."""
    seen: dict[str, int] = {}
    found = []
    for stem in stems:
        seen[stem.lower()] = number = seen.get(stem.lower(), 0) + 1
        found.append(stem if number == 1 else f"{stem}-{number}")
    return found
