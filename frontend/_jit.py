"""Build one function, keep it on disk, and load it.

A module called `jit` would take the place of the function in `milliner` once it was imported.
"""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.nest.language.function import Function
from milliner.dialects.program import Program
from milliner.dialects.target import Target
from milliner.package import disk_cache
from milliner.package.call import NativeFunction
from milliner.package.disk_cache import cache_folder, cached, compiler_digest
from milliner.package.loader import load
from milliner.package.package import Package
from milliner.package.platform import Platform
from milliner.pipeline.pipeline import default_pipeline

_NAME = "jit"


def jit(
    source: Any,
    args: Sequence[Any] | None = None,
    parameters: Mapping[Any, Any] | None = None,
    function_opts: Mapping[str, Any] | None = None,
    *,
    target: Target | str | None = None,
) -> NativeFunction:
    """Compile a graph, or anything else that `Package.add` takes, and return it ready to call.

    The library is kept in the cache folder, so later processes trace it but do not compile it.
    """
    if not isinstance(parameters, Mapping | None):
        raise InputError("jit builds one function, so parameters must be one dict")
    package = Package()
    function = package.add(source, args, _NAME, parameters, function_opts, target=target)
    if not function.public:
        raise InputError("a function that is not public cannot be called from Python")

    def build(folder: Path) -> None:
        package.build(_NAME, Package.Format.HAT_DYNAMIC, output_dir=folder, weights="auto")
        for link in filter(Path.is_symlink, folder.iterdir()):
            link.unlink()  # The cache would keep a second copy of the library.

    with tempfile.TemporaryDirectory(prefix="milliner-") as scratch:
        folder = cached(cache_folder(), f"{disk_cache.JIT}/{_key(function)}", build, Path(scratch))
        loaded = load(folder / f"{_NAME}.hat")[function.name]
    disk_cache.trim(disk_cache.size_limit())
    return loaded


def _key(function: Function) -> str:
    """The IR holds the machine, and the digests of large constants."""
    text = function.program.text()
    if ops.Custom.NAME in text:  # A user's operator may have a new body under its old name.
        expanded = Program()
        expanded.merge(function.program)
        pipeline = default_pipeline().with_passes("es-expand-operators,es-define-kernels")
        text += pipeline.run(expanded).text()
    facts = text, Platform.HOST.os, compiler_digest()
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
