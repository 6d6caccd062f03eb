"""The names that the headers of ISO C, POSIX and GNU take, as a compiler finds them in glibc's."""

import json
import re
from importlib.metadata import version
from pathlib import Path

from milliner.package import toolchain
from milliner.package.disk_cache import cache_folder, cached, fingerprint

# Each comes before those that include it.
_HEADERS = """
    alloca strings sys/select sys/time time unistd sched assert complex ctype errno fenv float
    inttypes limits locale math setjmp stdarg stdatomic stddef stdio stdlib string uchar wchar
    wctype signal sys/types sys/stat fcntl sys/socket netinet/in sys/ipc aio arpa/inet dirent dlfcn
    err error execinfo fmtmsg fnmatch ftw getopt glob grp iconv nl_types langinfo libgen libintl
    malloc monetary mqueue net/if netdb netinet/tcp poll pthread pwd regex search semaphore spawn
    sys/epoll sys/file sys/ioctl sys/mman sys/mount sys/msg sys/param sys/random sys/resource
    sys/sem sys/shm sys/statvfs sys/sysinfo sys/times sys/uio sys/un sys/utsname sys/wait syslog
    termios threads ulimit utime utmpx wordexp
"""
_ONLY_IN_CPP = {"lerp": "math.h", "std": ""}
_END = "milliner_end_of_header"
# Lines of the syntax tree, where a name is followed by its type in quotes.
_FUNCTION = re.compile(r"^[|`]-FunctionDecl .* (\w+) '", re.MULTILINE)
_OTHER = re.compile(r"^(?:[|`]-(?:Var|Typedef)|[ |`]*-EnumConstant)Decl .* (\w+) '", re.MULTILINE)
_NAMES = "names.json"


def system_names(scratch: Path) -> dict[str, str]:
    """Each name, with its header if it is a function. They are the same for every platform."""
    digest = fingerprint(version("ziglang"), [Path(__file__)])
    folder = cached(cache_folder(), f"names/{digest[:16]}", _find, scratch / "names")
    return dict(json.loads((folder / _NAMES).read_bytes()))


def _find(folder: Path) -> None:
    headers = [f"{name}.h" for name in _HEADERS.split()]
    (folder / "all.c").write_text("".join(f"#include <{x}>\nextern int {_END};\n" for x in headers))
    options = ["--target=x86_64-linux-gnu", "-D_GNU_SOURCE", "-D__GLIBC_MINOR__=99", "-nostdinc"]
    options += (f"-isystem{each}" for each in (toolchain.zig_headers(), *toolchain.glibc_headers()))
    dump = ("-fsyntax-only", "-Xclang", "-ast-dump", "all.c")
    tree = toolchain.zig("clang", *options, *dump, folder=folder)
    macros = toolchain.zig("clang", *options, "-E", "-dM", "all.c", folder=folder)
    generic = re.findall(r"^#define ([a-z]+)\(", macros, re.MULTILINE)  # Functions in C++.
    names = dict.fromkeys([*_OTHER.findall(tree), *generic], "") | _ONLY_IN_CPP
    for header, part in reversed([*zip(headers, tree.split(_END), strict=False)]):
        names |= dict.fromkeys(_FUNCTION.findall(part), header)
    (folder / _NAMES).write_text(json.dumps(names))
