"""Names that C and C++ accept."""

import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from milliner.dialects.errors import InputError

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# Of both languages, but for those like `_Bool`, whose form is reserved.
KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while
    xor xor_eq
"""
# The other names that their compilers and usual headers take.
_RESERVED = f"""
    {KEYWORDS} complex errno far imaginary linux main near stderr stdin stdout unix
    EOF I INFINITY NAN NULL TOML
"""
_MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor fma
    fmax fmin fmod log log10 log1p log2 nearbyint pow remainder rint round sin sinh sqrt tan tanh
    trunc
"""
# What generated code and the runtime may call on every system.
C_FUNCTIONS = (
    *("abort", "free", "getenv", "malloc", "memcpy", "memmove", "memset", "strtol"),
    *(name + suffix for name in _MATH.split() for suffix in ("", "f")),
)
_OTHER_FUNCTIONS = re.compile(
    r"abs|atexit|clock_gettime|close|exit|getpid|open|read|roundevenf?|sigfillset|sysconf|write"
    r"|getauxval|sysctlbyname|vsnprintf|pthread_\w+|sched_(yield|getaffinity)"
    r"|milliner_(abort|acquire|compare|copy|cpu_has|nanoseconds|parallel|release|use_threads)"
    r"|milliner_(free|hand_over|next_random_state|take_back|use_seed)"
    r"|milliner_(clear|copy_rows|restore_rows|on_unload|complain|target|versions?)"
    r"|milliner_((load|use|hold|drop)_weights|weights_(at|header|name))"
)
# LLVM makes these calls out of others: `ldexp` of a power of two, `sincos` of a sine and a cosine.
_DERIVED_CALLS = ("bzero", "ldexp", "ldexpf", "sincos", "sincosf")
_MAPPING_CALLS = ("dl_iterate_phdr", "dladdr", "lseek", "mmap", "munmap", "realpath")
_RESERVED_PATTERN = re.compile(r"\w+_t|__\w+|_[A-Z]\w*|(U?INT\w*|SIZE)_(MAX|MIN)")


def require_identifier(name: object, what: str) -> None:
    if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
        raise InputError(
            f"{what} must be a C identifier (letters, digits and underscores, with no digit "
            f"first), such as {to_identifier(str(name))!r}, and {name!r} is not"
        )


def to_identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]+", "_", text) or "unnamed"
    return f"_{name}" if name[0].isdigit() else name


def name_after(file: Path) -> str:
    """For a package. A stem with too few Latin letters to keep it apart gets a checksum."""
    name = to_identifier(file.stem)
    if re.match("_?[A-Za-z]", name) or (file.stem.isascii() and name.strip("_")):
        return name
    return f"model_{zlib.crc32(os.fsencode(file.stem)) & 0xFFFFFF:06x}"


def is_reserved(name: str) -> bool:
    return name in _RESERVED.split() or bool(_RESERVED_PATTERN.fullmatch(name))


def can_name_a_function(name: str) -> bool:
    """A function named like one of the C library's would take the calls that are meant for that."""
    return can_be_an_alias(name) and name not in (
        *_DERIVED_CALLS,
        *_MAPPING_CALLS,
        "sched_setaffinity",
    )


def can_be_an_alias(name: str) -> bool:
    if re.fullmatch(r"\w*_[0-9a-f]{8}", name):
        return True
    return not (is_reserved(name) or name in C_FUNCTIONS or _OTHER_FUNCTIONS.fullmatch(name))


def parameter_names(texts: Iterable[str]) -> dict[str, str]:
    """A different, usable identifier for each text."""
    names: dict[str, str] = {}
    for text in texts:
        name = to_identifier(text)
        if is_reserved(name):
            name = name.lstrip("_") + "_"
        while name in names.values() or name[0].isdigit():
            name = f"arg_{name}"
        names[text] = name
    return names
